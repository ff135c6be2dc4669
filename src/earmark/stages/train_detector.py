"""The stage of the rule `train_detector`."""

from pathlib import Path

from earmark.experiment.detector_data import DetectorData, ExamplePaths, FramePaths
from earmark.experiment.detector_training import train_detectors
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.stores.arrays import write_training_results
from earmark.experiment.stores.records import read_weights
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec


def run(
    *,
    output: Path,
    listing: Path,
    folds: Path,
    frames: FramePaths,
    examples: ExamplePaths,
    weights: Path | None,
    feature: FeatureSpec,
    use_mixes: bool,
    use_recordings: bool,
    fixed_extents: bool,
    seed: int,
) -> None:
    """Train the first target's detector on each outer partition, then the next target's."""
    mixing_folds = MixingFolds.load(listing, folds)
    detector_data = DetectorData.load(
        mixing_folds, frames, examples, get_frame_geometry(feature), use_recordings=use_recordings
    )
    detectors = train_detectors(
        detector_data,
        mixing_folds.train_folds,
        feature,
        read_weights(weights),
        seed=seed,
        use_mixes=use_mixes,
        fixed_extents=fixed_extents,
    )
    write_training_results(output, [detector.to_arrays() for detector in detectors])
