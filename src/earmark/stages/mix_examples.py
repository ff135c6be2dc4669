"""The stage of the rule `mix_examples`."""

from pathlib import Path

from earmark.corpus.targets import ABSENT
from earmark.experiment.detector_data import load_embedding_model
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.stores.examples import write_examples
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import read_weights
from earmark.features.extractor import FeatureSpec
from earmark.training.detectors.mixes import (
    generate_negative_examples,
    generate_positive_examples,
    generate_weak_examples,
    match_negative_levels,
)


def run(
    *,
    output: Path,
    listing: Path,
    folds: Path,
    excerpts: Path,
    weights: Path | None,
    feature: FeatureSpec,
    cutoff_hz: int | None,
    match_levels: bool,
    beds: str,
    label: int,
    seed: int,
) -> None:
    """Mix and embed the examples of class `label`. Class 0 has no target.

    The wildcard `beds` selects what events are mixed into: the negative `clips`, those and the
    `background`, or background minutes that become weakly labeled `files`.
    """
    mixing_folds, store = MixingFolds.load(listing, folds), RaggedArrayStore([excerpts])
    model = load_embedding_model(feature, read_weights(weights), cutoff_hz)
    sampler = mixing_folds.make_background_sampler(store, use_background=beds != "clips")
    if label == 0:
        fold_count = mixing_folds.fold_count
        examples = generate_negative_examples(sampler, model, fold_count=fold_count, seed=seed)
        write_examples(output, examples)
        return
    target = mixing_folds.targets[label - 1]
    clips = mixing_folds.load_events(store, target)
    if match_levels:
        clips = match_negative_levels(sampler.negatives, clips, seed)
    # Targets may overlap in time, so each is also mixed into the clips of the others.
    other_clips = [
        audio
        for other_target in mixing_folds.targets
        for audio in mixing_folds.load_events(store, other_target)
        if mixing_folds.presence[target][audio.clip_index] == ABSENT
    ]
    sampler = sampler._replace(negatives=[*sampler.negatives, *other_clips])
    generate_examples = generate_weak_examples if beds == "files" else generate_positive_examples
    write_examples(output, generate_examples(clips, sampler, model, seed=seed))
