"""Divide the voice of a recording into utterances, which are short enough to be in one language."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from earmark.audio.mixing import compute_frame_powers
from earmark.inference.ready.voice import (
    CLEAR_SINGING_SCORE,
    INSTRUMENTAL,
    SPEECH,
    VOCAL,
    VoiceChunk,
    analyze_chunk,
    estimate_sung_probability,
    score_frames,
    score_recording,
)
from earmark.inference.ready.voice_heads import SAMPLE_RATE, VoiceHeads

NO_VOICE_NOTE = "no voice was found"
MAX_CLIP_SECONDS = 11.0
"""A recording of up to this duration is one utterance."""
SPOKEN_SECONDS, SUNG_SECONDS = (1.5, 4.0), (4.0, MAX_CLIP_SECONDS)
"""A longer run of voice than the maximum is split, into parts of at least the minimum."""
MIN_CLEAR_CHUNKS, MAX_SKIPPED_CHUNKS = 3, 5
_MAX_PAUSE_FRAMES = 2
_POWER_FRAME_SAMPLES, _PAUSE_POWER_FRAMES = 320, 21  # a pause is the quietest 0.42 s


@dataclass(frozen=True)
class Utterance:
    """An interval of a recording, in seconds. One with a `skip_reason` has no voice."""

    start: float
    end: float
    samples: np.ndarray = field(default_factory=lambda: np.empty(0))
    is_sung: bool = False
    sung_probability: float = 0.0
    """Unlike `is_sung`, it is high for a chant that barely counts as speech."""
    skip_reason: str | None = None
    cached_scores: list[np.ndarray] = field(default_factory=list)
    """The language scores after each Whisper that has run on it."""

    @property
    def seconds(self) -> float:
        """The duration."""
        return self.end - self.start


def split_chunk(chunk: VoiceChunk, is_whole_recording: bool = False) -> Iterator[Utterance]:
    """Yield the consecutive utterances of `chunk`, and the intervals without voice between them."""
    start, end = float(chunk.times[0, 0]), float(chunk.times[-1, 1])
    if chunk.skip_reason:
        yield Utterance(start, end, skip_reason=chunk.skip_reason)
        return
    is_clip = is_whole_recording and end - start <= MAX_CLIP_SECONDS
    if is_clip:
        scores = np.tile(score_recording(chunk.logits), (len(chunk.times), 1))
    else:
        scores = score_frames(chunk.logits)
    for first, stop, class_index in _iter_runs(_fill_pauses(scores.argmax(axis=1))):
        start, end = float(chunk.times[first, 0]), float(chunk.times[stop - 1, 1])
        if class_index == INSTRUMENTAL:
            yield Utterance(start, end, skip_reason=NO_VOICE_NOTE)
            continue
        offsets = np.rint((np.array([start, end]) - chunk.times[0, 0]) * SAMPLE_RATE).astype(int)
        sung_probability = estimate_sung_probability(chunk.logits[first:stop])
        samples = chunk.samples[slice(*offsets)]
        run = Utterance(start, end, samples, class_index == VOCAL, sung_probability)
        yield from [run] if is_clip else _split_at_pauses(run)


def iter_sampled_chunks(
    heads: VoiceHeads, chunks: Iterable[tuple[int, np.ndarray]]
) -> Iterator[tuple[VoiceChunk, float]]:
    """Analyze `chunks`, but only a sample of a song. Yield each with the chunk count it represents.

    From the last of `MIN_CLEAR_CHUNKS` with clear singing, each such chunk is followed by up to
    `MAX_SKIPPED_CHUNKS` that are skipped. The chunks on either side represent half of them each.
    None is skipped next to speech, so that the durations of a song and a talk can be compared.
    """
    song_chunk, song_weight, clear_count = None, 0.0, 0
    skipped: list[tuple[int, np.ndarray]] = []
    remaining = iter(chunks)
    next_chunk = next(remaining, None)
    while raw_chunk := next_chunk:
        next_chunk = next(remaining, None)
        if song_chunk and next_chunk and len(skipped) < MAX_SKIPPED_CHUNKS:
            skipped.append(raw_chunk)
            continue
        chunk, weight = analyze_chunk(heads, *raw_chunk), 1.0
        scores = score_frames(chunk.logits)
        has_speech = (scores[:, SPEECH] > 0).any()
        if song_chunk and has_speech:
            yield song_chunk, song_weight
            yield from ((analyze_chunk(heads, *item), 1.0) for item in skipped)
        elif song_chunk:
            yield song_chunk, song_weight + len(skipped) / 2
            weight += len(skipped) / 2
        song_chunk, skipped = None, []
        is_clear = not has_speech and np.median(scores[:, VOCAL]) > CLEAR_SINGING_SCORE
        clear_count += bool(is_clear)
        if next_chunk and is_clear and clear_count >= MIN_CLEAR_CHUNKS:
            song_chunk, song_weight = chunk, weight
        else:
            yield chunk, weight


def _iter_runs(classes: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield the first frame, the stop frame and the class index of each run in `classes`."""
    for first, stop in pairwise([0, *np.flatnonzero(np.diff(classes)) + 1, len(classes)]):
        yield first, stop, int(classes[first])


def _fill_pauses(classes: np.ndarray) -> np.ndarray:
    """Return the (frames,) class indices, with each short run in the voice next to it."""
    filled = classes.copy()
    for first, stop, _ in _iter_runs(classes):
        is_interior = first > 0 and stop < len(classes)
        # A run at an end of the chunk may continue in the next one.
        is_short = stop - first <= (_MAX_PAUSE_FRAMES if is_interior else _MAX_PAUSE_FRAMES // 2)
        neighbor = filled[first - 1] if first else classes[min(stop, len(classes) - 1)]
        if is_short and neighbor != INSTRUMENTAL:
            filled[first:stop] = neighbor
    return filled


def _split_at_pauses(run: Utterance) -> Iterator[Utterance]:
    """Split `run` at its quietest point, where a turn most likely ends, until it is short."""
    min_seconds, max_seconds = SUNG_SECONDS if run.is_sung else SPOKEN_SECONDS
    if run.seconds <= max_seconds:
        # A copy, so that a stored utterance does not keep its whole chunk in memory.
        yield replace(run, samples=run.samples.copy(), cached_scores=[])
        return
    powers = compute_frame_powers(run.samples, _POWER_FRAME_SAMPLES)
    powers = np.convolve(powers, np.ones(_PAUSE_POWER_FRAMES), "same")
    margin = round(min_seconds * SAMPLE_RATE / _POWER_FRAME_SAMPLES)
    offset = (margin + int(powers[margin:-margin].argmin())) * _POWER_FRAME_SAMPLES
    time = run.start + offset / SAMPLE_RATE
    yield from _split_at_pauses(replace(run, end=time, samples=run.samples[:offset]))
    yield from _split_at_pauses(replace(run, start=time, samples=run.samples[offset:]))
