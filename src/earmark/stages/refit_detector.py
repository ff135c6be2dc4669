"""The stage of the rule `refit_detector`."""

from dataclasses import replace
from pathlib import Path

from earmark.experiment.detector_data import DetectorData, ExamplePaths, FramePaths
from earmark.experiment.detector_training import read_detectors, train_detectors
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.stores.records import read_weights
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec
from earmark.inference.artifact import truncate_hashes
from earmark.inference.card import build_card
from earmark.inference.detector_artifact import DetectorArtifact, EmbeddingSource
from earmark.inference.model_file import save_model
from earmark.training.detectors.detector import Detector
from earmark.training.task import Task


def run(
    *,
    output: Path,
    trained_detectors: Path | None,
    listing: Path,
    folds: Path,
    frames: FramePaths,
    examples: ExamplePaths,
    weights: Path | None,
    feature: FeatureSpec,
    cutoff_hz: int | None,
    use_mixes: bool,
    use_recordings: bool,
    fixed_extents: bool,
    seed: int,
    name: str,
) -> None:
    """Train each target's detector on all training folds, and save them as one model."""
    mixing_folds, record = MixingFolds.load(listing, folds), read_weights(weights)
    detector_data = DetectorData.load(
        mixing_folds, frames, examples, get_frame_geometry(feature), use_recordings=use_recordings
    )
    if trained_detectors:  # The only partition trains on the final folds.
        detectors = read_detectors(trained_detectors)
    else:
        detectors = train_detectors(
            detector_data,
            [mixing_folds.final_folds],
            feature,
            record,
            seed=seed,
            use_mixes=use_mixes,
            fixed_extents=fixed_extents,
        )
    task = Task("detection", mixing_folds.pooling, tuple(mixing_folds.assignment.classes.tolist()))
    card = build_card(name, task, thresholds=[detector.threshold for detector in detectors])
    if "background" in frames:
        card = replace(card, provenance=_count_background_positives(detector_data, detectors))
    training_clips = [
        clip
        for index, clip in enumerate(mixing_folds.clips)
        if mixing_folds.clip_folds[index] in mixing_folds.final_folds
        and (index in detector_data.clip_examples or mixing_folds.is_annotation(index))
    ]
    training_clips += [
        mixing_folds.clips[index]
        for index in mixing_folds.background_indices
        if mixing_folds.clip_folds[index] in mixing_folds.final_folds
    ]
    content_hashes = {clip.content_hash for clip in (*training_clips, *mixing_folds.verdicts)}
    source = EmbeddingSource.from_feature(feature, record.sha256, cutoff_hz)
    hashes = truncate_hashes(sorted(content_hashes))
    save_model(output, DetectorArtifact(card, source, detectors, training_recordings=hashes))


def _count_background_positives(
    detector_data: DetectorData, detectors: list[Detector]
) -> dict[str, object]:
    """Return, by target, the background's events that were kept out of the threshold."""
    targets = detector_data.folds.targets
    probable_counts = (detector.probable_positive_count for detector in detectors)
    return {
        "probable_positives": dict(zip(targets, probable_counts, strict=True)),
        "confirmed_positives": {
            target: detector_data.count_confirmed_positives(target) for target in targets
        },
    }
