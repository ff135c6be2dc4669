"""The stage of the rules `scan_soundtracks` and `scan_recordings`."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.experiment.annotated_excerpts import iter_labeled_excerpts
from earmark.experiment.fold_models import FoldModels
from earmark.experiment.held_out import FittedFusion
from earmark.experiment.job_arguments import PathsByFeature, PathsBySystem
from earmark.experiment.recordings import iter_blocks, iter_clip_readers
from earmark.experiment.stores.arrays import write_arrays
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.records import read_record
from earmark.features.extractor import FrontEnd
from earmark.inference.fusion_scoring import FusionEnsemble
from earmark.training.system import SystemSpec

_BLOCK_SECONDS = 60


def run(
    *,
    output: Path,
    listing: Path,
    composed_listing: Path | None = None,
    folds: Path,
    fusions: Path,
    trained_systems: PathsBySystem,
    weights: PathsByFeature,
    specs: list[SystemSpec],
    front_end: FrontEnd,
    shard: int | None = None,
) -> None:
    """Scan a shard's soundtracks as `earmark scan` does, each with its partition's fusion.

    Without a `shard`, the held-out annotated recordings are scanned instead. The output has, by
    clip id, each window's start, end and log-likelihoods.
    """
    assignment = FoldAssignment.load(folds)
    if shard is None:
        soundtracks, read_audio = _list_held_out_recordings(listing, assignment), _seek_audio
    else:
        soundtracks = read_listing(composed_listing or listing, "soundtracks", shard)
        read_audio = _iter_audio
    partitions = assignment.assign_soundtracks(soundtracks).tolist()
    models = FoldModels(front_end, specs, trained_systems, weights)
    fits = read_record(fusions, list[FittedFusion | str])

    @cache
    def load_ensemble(partition: int) -> FusionEnsemble | None:
        fit = fits[partition]
        return None if isinstance(fit, str) else models.load_ensemble(partition, fit.fusion)

    arrays = {}
    for soundtrack, partition in zip(soundtracks, partitions, strict=True):
        if ensemble := load_ensemble(partition):
            windows = ensemble.score_windows(partial(read_audio, soundtrack))
            times = windows.times + soundtrack.start
            arrays[soundtrack.id] = np.hstack([times, windows.log_likelihoods])
    write_arrays(output, arrays)


def _list_held_out_recordings(listing: Path, assignment: FoldAssignment) -> list[Clip]:
    clips, excerpts = read_listing(listing, "clips"), read_listing(listing, "recordings")
    targets, partitions_by_group = assignment.classes.tolist()[1:], assignment.partitions_by_group
    return [
        excerpt.clip
        for excerpt in iter_labeled_excerpts(clips, excerpts, targets[0], targets)
        if partitions_by_group[excerpt.clip.group] >= 0
    ]


def _seek_audio(soundtrack: Clip, sample_rate: int) -> Iterator[np.ndarray]:
    """Read an excerpt without decoding the audio before it."""
    if not soundtrack.start:
        return _iter_audio(soundtrack, sample_rate)
    interval = soundtrack.start, soundtrack.start + soundtrack.seconds
    return read_intervals(soundtrack.path, [interval], sample_rate)


def _iter_audio(soundtrack: Clip, sample_rate: int) -> Iterator[np.ndarray]:
    for _, reader in iter_clip_readers([soundtrack], sample_rate):
        yield from iter_blocks(soundtrack, reader, sample_rate, _BLOCK_SECONDS * sample_rate)
