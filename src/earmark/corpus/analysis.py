"""Each clip's recording properties and audio fingerprint, from one decoding pass."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

import numpy as np

from earmark.audio.chunking import BufferedAudioReader
from earmark.audio.decode import AudioError, stream
from earmark.audio.encoding import AudioEncoding, read_encoding
from earmark.audio.fingerprinting import FINGERPRINT_SAMPLE_RATE, AudioFingerprint
from earmark.audio.measurements import (
    ANALYSIS_SAMPLE_RATE,
    PASSBAND_FRACTION,
    compute_level_dbfs,
    estimate_cutoff,
)
from earmark.audio.resample import resample_audio
from earmark.corpus.clip import Clip, RecordingProperties

MAX_ANALYZED_SECONDS = 120


class ClipAnalysis(NamedTuple):
    """Measurements of the first `MAX_ANALYZED_SECONDS` of a clip. They are cached by clip id."""

    properties: RecordingProperties
    fingerprint: AudioFingerprint


def analyze_clips(clips: Sequence[Clip], threads: int = 1) -> Iterator[tuple[str, ClipAnalysis]]:
    """Yield `(clip_id, analysis)` for each of `clips`, decoding `threads` files at a time."""
    sorted_clips = sorted(clips, key=lambda clip: (clip.path, clip.start))
    clips_by_file = [list(group) for _, group in groupby(sorted_clips, key=lambda clip: clip.path)]
    with ThreadPool(threads) as pool:
        for analyses in pool.imap(_analyze_file, clips_by_file):
            yield from analyses


def _analyze_file(clips: Sequence[Clip]) -> list[tuple[str, ClipAnalysis]]:
    path = clips[0].path
    reader = BufferedAudioReader(partial(stream, path, ANALYSIS_SAMPLE_RATE))
    encoding = read_encoding(path)
    return [(clip.id, _analyze_clip(clip, reader, encoding)) for clip in clips]


def _analyze_clip(clip: Clip, reader: BufferedAudioReader, encoding: AudioEncoding) -> ClipAnalysis:
    end = clip.start + min(clip.seconds, MAX_ANALYZED_SECONDS)
    samples = np.zeros(0, np.float32)
    with suppress(AudioError):  # The job that decodes the clip for training reports corruption.
        samples = reader.read_interval(clip.start, end, ANALYSIS_SAMPLE_RATE)
    if not len(samples):
        samples = np.zeros(1, np.float32)
    # A cutoff near the file's Nyquist frequency is only that frequency.
    cutoff_hz, nyquist_hz = estimate_cutoff(samples), encoding.sample_rate // 2
    bandwidth_hz = nyquist_hz
    if cutoff_hz and cutoff_hz < PASSBAND_FRACTION * nyquist_hz:
        bandwidth_hz = cutoff_hz
    level_dbfs = round(compute_level_dbfs(samples), 1)
    properties = RecordingProperties(encoding.sample_rate, bandwidth_hz, encoding.codec, level_dbfs)
    samples = resample_audio(samples, ANALYSIS_SAMPLE_RATE, FINGERPRINT_SAMPLE_RATE)
    return ClipAnalysis(properties, AudioFingerprint.from_samples(samples))
