"""Score where a recording is sung or spoken, from the logits of the voice heads."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from earmark.audio.channels import group_channels, mix_group
from earmark.audio.chunking import MIN_PRETRAINED_CHUNK_SECONDS, get_skip_reason, iter_chunks
from earmark.audio.mixing import compute_frame_powers
from earmark.audio.resample import downmix_channels
from earmark.audio.synthesis import normalize_rms
from earmark.features.context import iter_with_context
from earmark.inference.multichannel import select_channels
from earmark.inference.ready.voice_heads import FRAME_SECONDS, SAMPLE_RATE, VoiceHeads, count_frames
from earmark.inference.windows import Audio, open_reader
from earmark.training.task import find_sustained_index

CLASSES = ("instrumental", "vocal", "speech")
INSTRUMENTAL, VOCAL, SPEECH = range(len(CLASSES))
CLEAR_SINGING_SCORE = 2.0
"""A frame with a higher score makes a recording vocal, however little else is sung."""
# On the logit of the voice head: its mean over the context, over two frames, and in one frame.
_SINGING_THRESHOLD, _SPEECH_THRESHOLD, _WORD_THRESHOLD = 0.5, 1.0, 1.5
_SPEECH_PRIOR_LOG_ODDS = 1.2  # against singing, which is the rarer voice
_PLAIN_SPEECH_THRESHOLD = 1.3  # on the speech head's logit: above chants, and below sentences
_QUIET_LEVEL_RATIO = 0.5  # of a group of channels to the loudest group
_CONTEXT_FRAMES = 3  # on each side
# A recording is speech if this fraction of its frames is spoken, or this many within five minutes.
_MIN_SPEECH_FRACTION, _MIN_SPEECH_FRAMES = 0.1, 3


class VoiceChunk(NamedTuple):
    """A chunk of audio and its frames. The logits of a skipped chunk are NaN."""

    samples: np.ndarray
    """Mono, from the channels that contain the voice."""
    times: np.ndarray
    """Each frame's start and end in seconds, of shape (frames, 2)."""
    logits: np.ndarray
    """Of voice against none and of speech against singing, of shape (frames, 2)."""
    skip_reason: str | None


def open_chunks(audio: Audio) -> Iterator[tuple[int, np.ndarray]]:
    """Open `audio` at once, and return the result of `iter_chunks` for all its channels."""
    return iter_chunks(open_reader(select_channels(audio, "all"), SAMPLE_RATE), SAMPLE_RATE)


def iter_voice_chunks(heads: VoiceHeads, audio: Audio) -> Iterator[VoiceChunk]:
    """Yield a clip as one chunk, or longer audio in chunks of 10 s. It opens `audio` at once."""
    return (analyze_chunk(heads, *chunk) for chunk in open_chunks(audio))


def analyze_chunk(heads: VoiceHeads, start_sample: int, samples: np.ndarray) -> VoiceChunk:
    """Score `samples` of shape (samples,) or (samples, channels).

    Distinct channels are scored separately, and each frame has the logits with the most voice.
    """
    frame_count = count_frames(len(samples))
    edges = np.linspace(start_sample, start_sample + len(samples), frame_count + 1) / SAMPLE_RATE
    times = np.column_stack([edges[:-1], edges[1:]])
    if skip_reason := get_skip_reason(samples, SAMPLE_RATE, MIN_PRETRAINED_CHUNK_SECONDS):
        return VoiceChunk(np.empty(0), times, np.full((frame_count, 2), np.nan), skip_reason)
    groups = group_channels(samples) or [tuple(range(samples[0].size))]
    mixes = [mix_group(samples, group) for group in groups]
    group_logits = np.array([heads.compute_logits(mix) for mix in mixes], float)
    if len(mixes) == 1:
        return VoiceChunk(mixes[0], times, group_logits[0], None)
    voiced_counts = np.count_nonzero(group_logits[..., 0] > _SPEECH_THRESHOLD, axis=1)
    # The variation of the level, so that a steady hiss or hum hides nothing.
    levels = np.sqrt([compute_frame_powers(mix, SAMPLE_RATE // 10) for mix in mixes]).std(axis=1)
    # A moment of chatter on the quiet side of a call is not the recording's voice.
    is_ignored = (levels < _QUIET_LEVEL_RATIO * levels.max()) & (voiced_counts < _MIN_SPEECH_FRAMES)
    group_logits[is_ignored, :, 0], voiced_counts[is_ignored] = -np.inf, -1
    logits = group_logits[group_logits[..., 0].argmax(axis=0), np.arange(frame_count)]
    indices = np.flatnonzero(voiced_counts >= voiced_counts.max() / 4)
    voice = downmix_channels(np.array([normalize_rms(mixes[index], 0) for index in indices]))
    return VoiceChunk(voice, times, logits, None)


def score_frames(logits: np.ndarray) -> np.ndarray:
    """Map (frames, 2) `logits` to log odds against instrumental: (frames, `CLASSES`).

    Silent frames are NaN in both. At most one of singing and speech is positive in a frame.
    """
    is_audible = ~np.isnan(logits[:, 0])
    voice, speech_odds = np.nan_to_num(logits).T
    weights, context = is_audible.astype(float), (_CONTEXT_FRAMES, _CONTEXT_FRAMES)
    # A pause says nothing about the type of voice.
    speech_odds = _average_neighbors(speech_odds, weights / (1 + np.exp(-voice)), *context)
    speech_odds += _SPEECH_PRIOR_LOG_ODDS
    singing = _average_neighbors(voice, weights, *context) - _SINGING_THRESHOLD
    pairs = _average_neighbors(voice, weights, 1, 0), _average_neighbors(voice, weights, 0, 1)
    speech = np.maximum(np.maximum(*pairs) - _SPEECH_THRESHOLD, voice - _WORD_THRESHOLD)
    scores = np.column_stack(
        [np.zeros(len(logits)), np.minimum(singing, -speech_odds), np.minimum(speech, speech_odds)]
    )
    return np.where(is_audible[:, None], scores, np.nan)


def iter_frame_scores(chunks: Iterable[VoiceChunk]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of times and scores that equal `score_frames` of the whole recording."""
    padding = [np.full((1, 4), np.nan)]  # equivalent to silence
    batches = chain(padding, (np.hstack([chunk.times, chunk.logits]) for chunk in chunks), padding)
    center = slice(_CONTEXT_FRAMES, -_CONTEXT_FRAMES)
    for rows in iter_with_context(batches, _CONTEXT_FRAMES, "edge"):
        times, scores = rows[center, :2], score_frames(rows[:, 2:])[center]
        if (is_frame := ~np.isnan(times[:, 0])).any():
            yield times[is_frame], scores[is_frame]


def score_recording(logits: np.ndarray) -> np.ndarray:
    """Return a score for each of `CLASSES`, from `logits` of shape (frames, 2), not all silent.

    With enough of both singing and speech, the longer one scores higher.
    """
    _, singing, speech = score_frames(logits)[~np.isnan(logits[:, 0])].T
    singing_score = max(
        singing[find_sustained_index(singing, FRAME_SECONDS)], singing.max() - CLEAR_SINGING_SCORE
    )
    min_count = min(_MIN_SPEECH_FRACTION * len(speech), _MIN_SPEECH_FRAMES)
    speech_index = find_sustained_index(speech, FRAME_SECONDS, active_count=0, min_count=min_count)
    scores = np.array([singing_score, speech[speech_index]])
    if scores.min() > 0:
        frame_counts = np.count_nonzero([singing > 0, speech > 0], axis=1)
        scores = scores.max() + np.log(frame_counts / frame_counts.max())
    return np.r_[0, scores]


def estimate_sung_probability(logits: np.ndarray) -> float:
    """Return the probability that the voice in (frames, 2) `logits` is not plain speech."""
    speech_odds = np.average(logits[:, 1], weights=1 / (1 + np.exp(-logits[:, 0])))
    return float(1 - np.tanh(speech_odds - _PLAIN_SPEECH_THRESHOLD)) / 2


def _average_neighbors(
    values: np.ndarray, weights: np.ndarray, before: int, after: int
) -> np.ndarray:
    """Return the weighted mean of each frame, the `before` frames before it and those `after`."""
    terms = np.pad([values * weights, weights], ((0, 0), (before, after)))
    totals = np.add.reduce([terms[:, i : i + len(values)] for i in range(before + 1 + after)])
    return totals[0] / np.maximum(totals[1], 1e-12)
