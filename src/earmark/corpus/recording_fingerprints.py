"""Fingerprints of the parts of recordings by which a re-encoded copy is recognized."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from multiprocessing.pool import ThreadPool

import numpy as np

from earmark.audio.fingerprinting import FINGERPRINT_SAMPLE_RATE, AudioFingerprint
from earmark.audio.limits import AudioError
from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip, get_clip_id

WINDOW_SECONDS = 120
# Two manifests may use disjoint parts of one recording, so its start is fingerprinted too.
_HEAD_SECONDS = 20


def list_windows(clip: Clip, start: float, end: float) -> list[Clip]:
    """Return consecutive clips of up to 120 s, from `start` to `end` seconds of `clip`'s file."""
    boundaries = np.linspace(start, end, 1 + math.ceil((end - start) / WINDOW_SECONDS)).tolist()
    return [
        replace(
            clip,
            start=first,
            end=last,
            seconds=last - first,
            id=get_clip_id(clip.content_hash, first, last),
        )
        for first, last in pairwise(boundaries)
    ]


def list_heads(clips: Iterable[Clip]) -> list[Clip]:
    """Return the first 20 s of each file of `clips`."""
    clips_by_hash = {clip.content_hash: clip for clip in clips}
    return [
        window
        for clip in clips_by_hash.values()
        for window in list_windows(clip, 0.0, min(clip.file_seconds, _HEAD_SECONDS))
    ]


def list_missing_heads(clips: Sequence[Clip]) -> list[Clip]:
    """Return the first 20 s of each file of `clips`, unless one of them covers half of that."""
    covered_hashes = {
        clip.content_hash
        for clip in clips
        if not clip.start and 2 * clip.seconds >= min(clip.file_seconds, _HEAD_SECONDS)
    }
    return list_heads(clip for clip in clips if clip.content_hash not in covered_hashes)


def group_by_file(clips: Iterable[Clip]) -> list[list[Clip]]:
    """Return the `clips` of each file, in order of start time."""
    clips_by_hash = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.start):
        clips_by_hash[clip.content_hash].append(clip)
    return list(clips_by_hash.values())


def iter_samples(clips: Sequence[Clip]) -> Iterator[np.ndarray]:
    """Yield the audio to fingerprint of `clips` of one file. It is empty if decoding fails."""
    intervals = [(clip.start, clip.start + clip.seconds) for clip in clips]
    remaining_count = len(clips)
    with suppress(AudioError):  # Whatever scores or trains on the file reports that.
        for samples in read_intervals(clips[0].path, intervals, FINGERPRINT_SAMPLE_RATE):
            remaining_count -= 1
            yield samples
    yield from [np.zeros(0, np.float32)] * remaining_count


def fingerprint_clips(clips: Iterable[Clip], threads: int) -> dict[str, AudioFingerprint]:
    """Return the fingerprints of `clips` by id, decoding `threads` files at a time."""

    def fingerprint_file(file_clips: Sequence[Clip]) -> list[tuple[str, AudioFingerprint]]:
        pairs = zip(file_clips, iter_samples(file_clips), strict=True)
        return [(clip.id, AudioFingerprint.from_samples(samples)) for clip, samples in pairs]

    with ThreadPool(threads) as pool:
        return dict(chain.from_iterable(pool.imap(fingerprint_file, group_by_file(clips))))
