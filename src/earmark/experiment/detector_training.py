"""Train each target's detector on sets of mixing folds."""

from collections.abc import Collection, Sequence
from pathlib import Path

from earmark.experiment.detector_data import DetectorData, load_embedding_model
from earmark.experiment.stores.arrays import read_training_results
from earmark.experiment.stores.records import WeightsRecord
from earmark.features.embedding import get_embedding_model_class
from earmark.features.extractor import FeatureSpec
from earmark.training.detectors.detector import Detector
from earmark.training.detectors.trainer import DetectorTrainer


def train_detectors(
    detector_data: DetectorData,
    fold_sets: Sequence[Collection[int]],
    feature: FeatureSpec,
    weights: WeightsRecord,
    *,
    seed: int,
    use_mixes: bool,
    fixed_extents: bool,
) -> list[Detector]:
    """Return the first target's detector for each of `fold_sets`, then the next target's.

    The embedding model of `feature` is opened only for a target with weakly labeled files.
    """
    detectors = []
    for target in detector_data.folds.targets:
        dataset = detector_data.build_dataset(target)
        tag_logits = None
        if dataset.weak_positives:
            tag_logits = load_embedding_model(feature, weights).tag_logits
        trainer = DetectorTrainer(
            dataset,
            seed=seed,
            tag_logits=tag_logits,
            use_mixes=use_mixes,
            pooling=detector_data.folds.pooling,
            envelope_size=get_embedding_model_class(feature).get_envelope_size(feature),
            fixed_extents=fixed_extents,
        )
        detectors += [trainer.train_on_folds(folds) for folds in fold_sets]
    return detectors


def read_detectors(path: Path) -> list[Detector]:
    """Return the stored results of `train_detectors`."""
    results = read_training_results(path)
    return [Detector.from_arrays(arrays) for arrays in results if not isinstance(arrays, str)]
