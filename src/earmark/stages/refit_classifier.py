"""The stage of the rule `refit_classifier`."""

from pathlib import Path
from typing import Annotated

from earmark.experiment.job_arguments import KeyedBy, PathsByFeature, PathsBySystem
from earmark.experiment.refitting import refit_classifier
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import read_weights
from earmark.experiment.stores.scores import SystemScores
from earmark.features.extractor import FrontEnd
from earmark.inference.model_file import save_model
from earmark.training.system import SystemSpec
from earmark.training.task import Task

_FeaturePaths = Annotated[
    dict[str, dict[str, dict[str, list[Path]]]], KeyedBy("feature", "source", "condition")
]
_ScorePaths = Annotated[dict[str, list[Path]], KeyedBy("system")]


def run(
    *,
    output: Path,
    folds: Path,
    features: _FeaturePaths,
    weights: PathsByFeature,
    outer_scores: _ScorePaths,
    dev_scores: _ScorePaths,
    open_set_scores: PathsBySystem,
    name: str,
    candidates: list[list[str]],
    specs: list[SystemSpec],
    task: Task,
    front_end: FrontEnd,
    unseen_fraction: float,
) -> None:
    """Save a classifier for export. It is calibrated on `dev_scores`, or else `outer_scores`."""

    def load_vectors(spec: SystemSpec) -> RaggedArrayStore:
        sources = features[spec.feature.key]
        # Where no confound is normalized, a `uniform` system shares the other systems' vectors.
        source = "uniform" if spec.uniform and "uniform" in sources else spec.feature.source
        return RaggedArrayStore(
            path for condition in spec.conditions for path in sources[source][condition]
        )

    held_out_paths = dev_scores or outer_scores
    artifact = refit_classifier(
        name=name,
        task=task,
        front_end=front_end,
        folds=FoldAssignment.load(folds),
        candidates=candidates,
        specs=specs,
        load_vectors=load_vectors,
        weights={feature: read_weights(path) for feature, path in weights.items()},
        held_out_scores={key: SystemScores.load(*paths) for key, paths in held_out_paths.items()},
        open_set_scores={key: SystemScores.load(path) for key, path in open_set_scores.items()},
        unseen_fraction=unseen_fraction,
    )
    save_model(output, artifact)
