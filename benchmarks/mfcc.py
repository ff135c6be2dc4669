"""MFCCs against librosa and audioflux, on 10 s clips and on 30 minutes of music.

All use 11,025 Hz, a Hamming window, a 110-sample shift, a 512-point FFT, 26 mel filters on the
magnitude spectrum, and 13 cepstra. Scaling, pre-emphasis and liftering are excluded from the peers'
timings.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Comparison, time_interleaved
from earmark.audio.decode import load
from earmark.audio.discovery import find_audio_files
from earmark.features.cepstra import FULL_SCALE, MfccSettings, mfcc

SAMPLE_RATE = 11025
FFT_SIZE = 512
SETTINGS = MfccSettings()
WINDOW_SAMPLES = SETTINGS.get_window_samples(SAMPLE_RATE)
SHIFT_SAMPLES = SETTINGS.get_shift_samples(SAMPLE_RATE)
CLIP_COUNT = 60
# The peers' triangular filters are linear in hertz and earmark's in mels, so the values differ.
MAX_RELATIVE_DIFFERENCE = 0.05
# Frames with a lower c0 reach earmark's floor on the filter outputs, which the peers do not have.
MIN_COMPARED_C0 = 40


@dataclass(frozen=True)
class Peer:
    """Another library's MFCC function, and the conventions needed to compare its output."""

    name: str
    target_speedup: float
    compute_mfcc: Callable[[np.ndarray], np.ndarray]  # returns (13, frames); orthonormal DCT
    nats_per_log_unit: float
    window_offset: int  # samples from the start of a frame to the start of its window
    equivalent_settings: MfccSettings  # differ from SETTINGS where the peer cannot match those
    note: str = ""


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time MFCC extraction on one thread, on songs of the public corpora in `data_directory`."""
    song_paths = find_audio_files(data_directory / "jamendolyrics").recordings[:4]
    samples = np.concatenate([load(path, SAMPLE_RATE) for path in song_paths])
    short_clips = list(np.resize(samples, (CLIP_COUNT, 10 * SAMPLE_RATE)))
    clips_by_workload = {
        f"MFCC, {CLIP_COUNT} clips of 10 s": short_clips,
        "MFCC, 30 minutes": [np.resize(samples, 30 * 60 * SAMPLE_RATE)],
    }
    peers = [_create_librosa_peer(), _create_audioflux_peer()]
    with threadpool_limits(1):
        return [
            _compare_mfcc(workload, clips, peer)
            for workload, clips in clips_by_workload.items()
            for peer in peers
        ]


def _compare_mfcc(workload: str, clips: list[np.ndarray], peer: Peer) -> Comparison:
    peer_inputs = [_preprocess_for_peer(clip, peer.window_offset) for clip in clips]
    (earmark_seconds, peer_seconds), (earmark_cepstra, peer_cepstra) = time_interleaved(
        lambda: [mfcc(clip, SAMPLE_RATE) for clip in clips],
        lambda: [peer.compute_mfcc(clip) for clip in peer_inputs],
        round_count=5,
    )
    if peer.equivalent_settings != SETTINGS:
        earmark_cepstra = [mfcc(clip, SAMPLE_RATE, peer.equivalent_settings) for clip in clips]
    difference = _compute_relative_difference(
        earmark_cepstra, [_convert_to_htk_scale(cepstra, peer) for cepstra in peer_cepstra]
    )
    return Comparison(
        workload=workload,
        peer=peer.name,
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=peer.target_speedup,
        check_description=f"RMS difference at most {difference:.1%} of a coefficient's "
        "standard deviation",
        check_passed=difference <= MAX_RELATIVE_DIFFERENCE,
        note=peer.note,
    )


def _preprocess_for_peer(clip: np.ndarray, window_offset: int) -> np.ndarray:
    preemphasized = clip - SETTINGS.preemphasis * np.concatenate([clip[:1], clip[:-1]])
    return np.pad(FULL_SCALE * preemphasized, (window_offset, 0))


def _convert_to_htk_scale(cepstra: np.ndarray, peer: Peer) -> np.ndarray:
    lifter = 1 + SETTINGS.lifter / 2 * np.sin(np.pi * np.arange(len(cepstra)) / SETTINGS.lifter)
    lifter[0] = np.sqrt(2)  # HTK scales c0 by the same factor as the other coefficients.
    return cepstra.T * lifter * peer.nats_per_log_unit


def _compute_relative_difference(
    earmark_cepstra: list[np.ndarray], peer_cepstra: list[np.ndarray]
) -> float:
    """Return the maximum over coefficients of the RMS difference / the standard deviation."""
    pairs = zip(earmark_cepstra, peer_cepstra, strict=True)
    earmark_frames = np.concatenate([actual[: len(reference)] for actual, reference in pairs])
    is_compared = earmark_frames[:, 0] > MIN_COMPARED_C0
    differences = (earmark_frames - np.concatenate(peer_cepstra))[is_compared]
    rms_differences = np.sqrt(np.mean(differences**2, axis=0))
    return float((rms_differences / earmark_frames[is_compared].std(axis=0)).max())


def _create_librosa_peer() -> Peer:
    import librosa

    compute_spectrogram = partial(
        librosa.feature.melspectrogram,
        sr=SAMPLE_RATE,
        n_fft=FFT_SIZE,
        win_length=WINDOW_SAMPLES,
        hop_length=SHIFT_SAMPLES,
        window=np.hamming(WINDOW_SAMPLES),
        center=False,
        power=1.0,
        n_mels=SETTINGS.filters,
        htk=True,
        norm=None,
    )

    def compute_mfcc(clip: np.ndarray) -> np.ndarray:
        decibels = librosa.power_to_db(compute_spectrogram(y=clip), amin=1.0, top_db=None)
        return librosa.feature.mfcc(S=decibels, n_mfcc=SETTINGS.coefficients)

    return Peer(
        name="librosa",
        target_speedup=2.5,
        compute_mfcc=compute_mfcc,
        nats_per_log_unit=np.log(10) / 10,
        window_offset=(FFT_SIZE - WINDOW_SAMPLES) // 2,
        equivalent_settings=SETTINGS,
    )


def _create_audioflux_peer() -> Peer:
    import audioflux
    from audioflux.type import SpectralDataType, WindowType

    # Reusing one transform is faster than calling `audioflux.mfcc`.
    transform = audioflux.MelSpectrogram(
        num=SETTINGS.filters,
        samplate=SAMPLE_RATE,
        radix2_exp=FFT_SIZE.bit_length() - 1,
        window_type=WindowType.HAMM,
        slide_length=SHIFT_SAMPLES,
        data_type=SpectralDataType.MAG,
    )

    def compute_mfcc(clip: np.ndarray) -> np.ndarray:
        return transform.mfcc(transform.spectrogram(clip), cc_num=SETTINGS.coefficients)

    return Peer(
        name="audioflux",
        target_speedup=2.0,
        compute_mfcc=compute_mfcc,
        nats_per_log_unit=np.log(10),
        window_offset=0,
        equivalent_settings=replace(SETTINGS, window_ms=1000 * FFT_SIZE / SAMPLE_RATE),
        note="its window length must equal the FFT size, so the check sets earmark's to "
        f"{FFT_SIZE} samples",
    )
