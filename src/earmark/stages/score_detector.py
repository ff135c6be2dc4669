"""The stage of the rule `score_detector`."""

from pathlib import Path

from earmark.experiment.detector_data import DetectorData, ExamplePaths, FramePaths
from earmark.experiment.detector_scoring import score_held_out, score_recordings, score_soundtracks
from earmark.experiment.detector_training import read_detectors
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.stores.arrays import write_arrays
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.features.geometry import FrameGeometry
from earmark.training.examples import Arrays


def run(
    *,
    output: Path,
    detectors: Path,
    listing: Path,
    composed_listing: Path | None,
    folds: Path,
    frames: FramePaths,
    examples: ExamplePaths,
    geometry: FrameGeometry,
    use_recordings: bool,
) -> None:
    """Score each partition's held-out audio. Array names start with the target's index."""
    mixing_folds = MixingFolds.load(listing, folds)
    detector_data = DetectorData.load(
        mixing_folds, frames, examples, geometry, use_recordings=use_recordings
    )
    all_detectors = iter(read_detectors(detectors))
    soundtracks = read_listing(composed_listing or listing, "soundtracks")
    soundtrack_frames = RaggedArrayStore(frames.get("soundtracks", []))
    arrays: Arrays = {}
    for target_index, target in enumerate(mixing_folds.targets):
        target_detectors = [next(all_detectors) for _ in mixing_folds.test_folds]
        scores = score_held_out(detector_data, target, target_detectors)
        scores |= score_recordings(detector_data, target, target_detectors)
        scores |= score_soundtracks(detector_data, soundtracks, soundtrack_frames, target_detectors)
        arrays |= {f"{target_index}.{name}": array for name, array in scores.items()}
    write_arrays(output, arrays)
