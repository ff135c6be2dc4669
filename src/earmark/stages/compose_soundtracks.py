"""The stage of the rule `compose_soundtracks`."""

from pathlib import Path

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.compose import compose_soundtracks
from earmark.experiment.composed_soundtracks import write_soundtrack_listing
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import RaggedArrayStore

_MAX_BACKGROUNDS = 200


def run(
    *,
    composed_listing: Path,
    soundtrack_directory: Path,
    listing: Path,
    folds: Path,
    audio: list[Path],
    noise: list[Path],
    shard_count: int,
    tracks_per_fold: int,
    seconds: float,
    sample_rate: int,
    seed: int,
) -> None:
    """Concatenate each fold's held-out clips into soundtracks of `seconds` each."""
    assignment, store = FoldAssignment.load(folds), RaggedArrayStore(audio)
    clips = read_listing(listing, "clips")
    noise_items = [item for _, item in RaggedArrayStore(noise)]
    backgrounds = [item.read() for item in noise_items[:: len(noise_items) // _MAX_BACKGROUNDS + 1]]

    def read_first_chunk(clip: Clip) -> np.ndarray:
        return next((item.read() for item in store.get_items(clip.id)), np.empty(0, np.float32))

    rows = []
    fold_names = assignment.manifest_fold_names.tolist()
    for fold_name, (_, test_mask) in zip(fold_names, assignment.outer, strict=True):
        rows += compose_soundtracks(
            [clips[index] for index in np.flatnonzero(test_mask)],
            read_first_chunk,
            soundtrack_directory.resolve(),
            positive=str(assignment.classes[1]),
            fold=fold_name,
            count=tracks_per_fold,
            seconds=seconds,
            rate=sample_rate,
            backgrounds=backgrounds,
            seed=seed,
        )
    write_soundtrack_listing(composed_listing, soundtrack_directory, rows, shard_count)
