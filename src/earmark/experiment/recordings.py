"""Read the recordings that an inventory lists, each in one pass."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from earmark.audio.chunking import BufferedAudioReader, iter_chunks
from earmark.audio.decode import AudioError, stream
from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.errors import EarmarkError
from earmark.features.cepstra import MfccSettings
from earmark.files import get_stat_signature, hash_file

_FRAMES_PER_BLOCK = 60_000
# An interval that is read by seeking is in memory whole, and a shorter file is quick to decode.
_MAX_SEEK_SECONDS = 200
CORRUPT_REASON = "partly corrupt"
"""The value of `problem` in the inventory table for a file that fails during decoding."""


def iter_clip_readers(
    clips: Sequence[Clip], sample_rate: int
) -> Iterator[tuple[Clip, BufferedAudioReader]]:
    """Yield each clip with a reader of its file at `sample_rate`, by file and then by start time.

    Raises:
        EarmarkError: If a file has changed, because results are stored under its validated hash.
    """
    sorted_clips = sorted(clips, key=lambda clip: (clip.content_hash, clip.start, clip.id))
    for _, group in groupby(sorted_clips, key=lambda clip: clip.content_hash):
        file_clips = list(group)
        path = file_clips[0].path
        signature = get_stat_signature(path)
        if is_unchanged := signature and hash_file(path) == file_clips[0].sha256:
            reader = BufferedAudioReader(partial(stream, path, sample_rate))
            yield from ((clip, reader) for clip in file_clips)
        if not is_unchanged or get_stat_signature(path) != signature:
            raise EarmarkError(f"{path} has changed since it was validated. Run the command again.")


def iter_clip_chunks(
    clips: Sequence[Clip], sample_rate: int
) -> Iterator[tuple[Clip, Iterator[tuple[int, np.ndarray]]]]:
    """Yield each clip with its result of `iter_chunks`, which must be consumed before the next.

    Short clips that cover less than half of a long file are read by seeking. The chunks raise
    `AudioError` if the file is corrupt.
    """
    clips_by_hash: dict[str, list[Clip]] = {}
    for clip in sorted(clips, key=lambda clip: (clip.start, clip.id)):
        clips_by_hash.setdefault(clip.content_hash, []).append(clip)
    for _, file_clips in sorted(clips_by_hash.items()):
        path, durations = file_clips[0].path, [clip.seconds for clip in file_clips]
        min_file_seconds = max(2 * sum(durations), _MAX_SEEK_SECONDS)
        seeks = (
            max(durations) <= _MAX_SEEK_SECONDS and file_clips[0].file_seconds > min_file_seconds
        )
        intervals = [(clip.start, clip.start + clip.seconds) for clip in file_clips]
        excerpts = read_intervals(path, intervals, sample_rate)
        for clip, reader in iter_clip_readers(file_clips, sample_rate):
            if seeks:
                yield clip, _iter_next_chunks(excerpts, path, sample_rate)
            else:
                yield clip, iter_chunks(reader, sample_rate, clip.start, clip.end)


def _iter_next_chunks(
    excerpts: Iterator[np.ndarray], path: str, sample_rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    if (samples := next(excerpts, None)) is None:
        raise AudioError(f"{path}: an earlier interval could not be decoded")
    yield from iter_chunks(BufferedAudioReader(lambda: [samples]), sample_rate)


def iter_blocks(
    clip: Clip,
    reader: BufferedAudioReader,
    sample_rate: int,
    hop_samples: int,
    overlap_samples: int = 0,
) -> Iterator[np.ndarray]:
    """Yield a clip in blocks of `hop_samples + overlap_samples`. The last may be short or empty."""
    block_samples = hop_samples + overlap_samples
    start = round(clip.start * sample_rate)
    end = np.inf if clip.end is None else round(clip.end * sample_rate)
    while True:
        samples = reader.read(start, int(min(start + block_samples, end)))
        yield samples
        if len(samples) < block_samples:
            return
        start += hop_samples


def iter_mfcc_blocks(
    clip: Clip, reader: BufferedAudioReader, sample_rate: int, settings: MfccSettings
) -> Iterator[np.ndarray]:
    """Yield a clip in blocks of about ten minutes that overlap just enough to lose no frame."""
    shift_samples = settings.get_shift_samples(sample_rate)
    overlap_samples = settings.get_window_samples(sample_rate) - shift_samples
    hop_samples = _FRAMES_PER_BLOCK * shift_samples
    return iter_blocks(clip, reader, sample_rate, hop_samples, overlap_samples)
