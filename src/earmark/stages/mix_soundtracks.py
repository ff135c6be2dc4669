"""The stage of the rule `mix_soundtracks`."""

from collections.abc import Collection, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from earmark.audio.mixing import iter_test_backgrounds, mix_soundtrack
from earmark.corpus.clip import Clip
from earmark.corpus.datasets.synthesis import write_wav
from earmark.corpus.times import format_events
from earmark.errors import EarmarkError
from earmark.experiment.composed_soundtracks import write_soundtrack_listing
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.recordings import iter_clip_readers
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import RaggedArrayStore

_MAX_EVENTS_PER_TRACK = 3


def run(
    *,
    composed_listing: Path,
    soundtrack_directory: Path,
    listing: Path,
    folds: Path,
    excerpts: Path,
    sample_rate: int,
    shard_count: int,
    tracks_per_fold: int,
    seconds: float,
    seed: int,
) -> None:
    """Mix each fold's held-out events into the `over` audio, in soundtracks of `seconds` each.

    Soundtracks come in pairs on one background: with one to three events of a target, and without.
    """
    mixing_folds, store = MixingFolds.load(listing, folds), RaggedArrayStore([excerpts])
    rng = np.random.default_rng(seed)
    fold_names = mixing_folds.assignment.manifest_fold_names.tolist()
    negative_label = str(mixing_folds.assignment.classes[0])
    pair_count = -(-tracks_per_fold // 2)
    recordings = (
        reader.read_interval(clip.start, clip.start + clip.seconds, sample_rate)
        for clip, reader in iter_clip_readers(read_listing(listing, "beds"), sample_rate)
    )
    all_backgrounds = iter_test_backgrounds(recordings, round(seconds * sample_rate), rng)
    backgrounds = list(islice(all_backgrounds, pair_count * len(fold_names)))
    if not backgrounds:
        raise EarmarkError(f"soundtracks: `over` contains less than {seconds:g} s of audio")

    rows: list[Clip] = []
    for partition, fold_name in enumerate(fold_names):
        event_cycles = _shuffle_events(mixing_folds, store, mixing_folds.test_folds[partition], rng)
        for pair, (target, events) in zip(range(pair_count), cycle(event_cycles.items())):
            index = (partition + pair * len(fold_names)) % len(backgrounds)
            event_counts = ((target, 1 + pair % _MAX_EVENTS_PER_TRACK), (negative_label, 0))
            for label, event_count in event_counts:
                track_events = list(islice(events, event_count))
                mix = mix_soundtrack(backgrounds[index], track_events, sample_rate, rng)
                path = (soundtrack_directory / f"laid-{len(rows) + 1:04d}.wav").resolve()
                write_wav(path, mix.samples, sample_rate)
                group, extra = (
                    f"bed-{index + 1:04d}",
                    {"events": format_events(mix.events.tolist())},
                )
                rows.append(Clip(str(path), label, group, fold=fold_name, extra=extra))
    if not rows:
        raise EarmarkError("soundtracks: no held-out clip of a target is available for mixing")
    write_soundtrack_listing(composed_listing, soundtrack_directory, rows, shard_count)


def _shuffle_events(
    mixing_folds: MixingFolds,
    excerpts: RaggedArrayStore,
    test_folds: Collection[int],
    rng: np.random.Generator,
) -> dict[str, Iterator[np.ndarray]]:
    """Return, for each target that has any, an endless cycle of its clips in `test_folds`."""
    event_cycles: dict[str, Iterator[np.ndarray]] = {}
    for target in mixing_folds.targets:
        events = mixing_folds.load_events(excerpts, target)
        if clips := [event for event in events if event.fold in test_folds]:
            order = rng.permutation(len(clips))
            event_cycles[target] = cycle([clips[index].samples for index in order])
    return event_cycles
