"""The audio excerpt of each detection, as a short MP3 and a spectrogram image."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from earmark.audio.channels import group_channels, mix_group
from earmark.audio.limits import AudioError
from earmark.audio.seek import read_intervals
from earmark.review.detections import Detection

# These limit an excerpt to 73 kB of the page, so that 200 stay under 15 MB.
MAX_EXCERPT_SECONDS = 12.0
MP3_BIT_RATE = 32_000
MAX_IMAGE_BYTES = 5_000

ENDS_EARLY_MESSAGE = "the file ends before this time, so it differs from the file that was scanned"

# Durations are those of playback.
MAX_CONTEXT_SECONDS = 2.0
MIN_CONTEXT_SECONDS = 1.0
EXCERPT_SAMPLE_RATE = 22_050
# Excerpts are peak-normalized, so that the user sets the volume only once.
PEAK_AMPLITUDE, MAX_GAIN = 0.7, 10.0

_ENCODER_FRAME_SAMPLES = 2304
_IMAGE_WIDTH, _IMAGE_HEIGHT, _FFT_SIZE = 480, 96, 512
_MAX_HZ, _MEL_BREAK_HZ = EXCERPT_SAMPLE_RATE / 2, 700
_TICKS_HZ = (250, 1000, 2000, 4000, 8000)
_DYNAMIC_RANGE_DB = 60
_COLORMAP = ((12, 10, 30), (70, 22, 105), (170, 50, 105), (243, 125, 70), (252, 245, 190))


@dataclass(frozen=True)
class Excerpt:
    """Seconds `start` to `end` of a detection's file, or the `error` that prevented reading it."""

    detection: Detection
    start: float = 0.0
    end: float = 0.0
    mp3: bytes = b""
    webp: bytes = b""
    error: str = ""
    speed: float = 1.0
    """How many times faster than the recording `mp3` plays."""

    def get_frequency_ticks(self) -> list[tuple[float, float]]:
        """Return frequencies of the recording in Hz, each with its height in the image, 0 to 1."""
        return [
            (hz / self.speed, _convert_to_mel(hz) / _convert_to_mel(_MAX_HZ)) for hz in _TICKS_HZ
        ]

    @property
    def reviewed_interval(self) -> tuple[float, float]:
        """The part of the detection that is played, in seconds. A verdict covers only this."""
        return max(self.start, self.detection.start), min(self.end, self.detection.end)


def get_excerpt_interval(detection: Detection, speed: float = 1.0) -> tuple[float, float]:
    """Return the seconds to play: `detection` with context or, if that is too long, its peak."""
    start, end, peak = (time / speed for time in (detection.start, detection.end, detection.peak))
    available_context = (MAX_EXCERPT_SECONDS - (end - start)) / 2
    context = min(MAX_CONTEXT_SECONDS, max(MIN_CONTEXT_SECONDS, available_context))
    min_start, max_end = max(0.0, start - context), end + context
    start = max(min_start, min(peak - MAX_CONTEXT_SECONDS, max_end - MAX_EXCERPT_SECONDS))
    return speed * start, speed * min(max_end, start + MAX_EXCERPT_SECONDS)


def iter_excerpts(
    detections: Iterable[Detection],
    thread_count: int,
    speed: float = 1.0,
    store_media: Callable[[Excerpt], Excerpt] = lambda excerpt: excerpt,
) -> Generator[Excerpt, None, None]:
    """Yield an excerpt for each detection, grouped by file.

    Args:
        detections: The hits.
        thread_count: How many files are read at once.
        speed: The playback speed, which shifts the frequencies that are played and drawn.
        store_media: Replaces each excerpt as soon as it is made, in the thread that made it.
    """
    detections_by_path = defaultdict(list)
    for detection in sorted(detections, key=partial(get_excerpt_interval, speed=speed)):
        detections_by_path[detection.path].append(detection)

    def read_file(file_detections: Sequence[Detection]) -> list[Excerpt]:
        return [*map(store_media, _iter_file_excerpts(file_detections, speed))]

    executor = ThreadPoolExecutor(thread_count)
    try:
        for excerpts in executor.map(read_file, detections_by_path.values()):
            yield from excerpts
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _iter_file_excerpts(detections: Sequence[Detection], speed: float) -> Iterator[Excerpt]:
    path, message, read_count = detections[0].path, detections[0].error, 0
    if not message:
        intervals = (get_excerpt_interval(detection, speed) for detection in detections)
        sample_rate = round(EXCERPT_SAMPLE_RATE / speed)
        try:
            with closing(read_intervals(path, intervals, sample_rate, "all")) as clips:
                for detection, samples in zip(detections, clips, strict=False):
                    yield _make_excerpt(detection, samples, speed)
                    read_count += 1
        except AudioError as error:
            message = str(error).removeprefix(f"{path}: ")
    yield from (Excerpt(detection, error=message) for detection in detections[read_count:])


def _make_excerpt(detection: Detection, samples: np.ndarray, speed: float) -> Excerpt:
    start = get_excerpt_interval(detection, speed)[0]
    end = start + speed * len(samples) / EXCERPT_SAMPLE_RATE
    if len(samples) < _FFT_SIZE or end < detection.start + 0.01 * speed:
        return Excerpt(detection, error=ENDS_EARLY_MESSAGE)
    samples = _mix_channels(samples)
    gain = PEAK_AMPLITUDE / max(float(np.abs(samples).max()), PEAK_AMPLITUDE / MAX_GAIN)
    samples = samples * gain
    return Excerpt(
        detection, start, end, _encode_mp3(samples), _render_spectrogram(samples), "", speed
    )


def _mix_channels(samples: np.ndarray) -> np.ndarray:
    """Mix distinct channels at equal levels, so that a loud one hides no hit in another."""
    groups = group_channels(samples) or [(0,)]
    mixes = np.array([mix_group(samples, group) for group in groups])
    levels = mixes.std(axis=1) + np.float32(1e-9)
    return np.minimum(levels.max() / levels, MAX_GAIN) @ mixes / len(groups)


def _convert_to_mel(hz: float) -> float:
    """Return the mel scale of `hz`, without its constant factor."""
    return math.log1p(hz / _MEL_BREAK_HZ)


def _encode_mp3(samples: np.ndarray) -> bytes:
    """Encode mono `samples` as MP3, which every browser plays."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp3") as container:
        options = {"b": str(MP3_BIT_RATE), "compression_level": "7"}
        stream = container.add_stream(
            "libmp3lame", EXCERPT_SAMPLE_RATE, options, layout="mono", format="fltp"
        )
        assert isinstance(stream, av.AudioStream)
        # Frames are small, because PyAV's filter graph keeps its last one in a reference cycle.
        for start in range(0, len(samples), _ENCODER_FRAME_SAMPLES):
            block = samples[None, start : start + _ENCODER_FRAME_SAMPLES].copy()
            frame = av.AudioFrame.from_ndarray(block, "fltp", "mono")
            frame.sample_rate, frame.pts = EXCERPT_SAMPLE_RATE, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()


def _render_spectrogram(samples: np.ndarray) -> bytes:
    """Return a mel spectrogram as WebP, with each column centered on its time."""
    frames = sliding_window_view(np.pad(samples, _FFT_SIZE // 2), _FFT_SIZE)
    frame_count = 2 * _IMAGE_WIDTH
    centers = ((np.arange(frame_count) + 0.5) * len(samples) / frame_count).astype(int)
    power = np.abs(np.fft.rfft(frames[centers] * np.hanning(_FFT_SIZE).astype(np.float32))) ** 2
    edge_mels = np.linspace(0, _convert_to_mel(_MAX_HZ), _IMAGE_HEIGHT, endpoint=False)
    edges_hz = _MEL_BREAK_HZ * np.expm1(edge_mels)
    edge_bins = (edges_hz * _FFT_SIZE / EXCERPT_SAMPLE_RATE).astype(int)
    band_power = np.maximum.reduceat(power[::2] + power[1::2], edge_bins, axis=1)
    power_db = 10 * np.log10(band_power.T[::-1] + 1e-12)
    intensity = (power_db - max(power_db.max(), 0)) / _DYNAMIC_RANGE_DB + 1
    color_stops = np.linspace(0, 1, len(_COLORMAP))
    channels = [np.interp(intensity, color_stops, channel) for channel in np.transpose(_COLORMAP)]
    image = Image.fromarray(np.dstack(channels).astype(np.uint8))
    for quality in (50, 25, 10, 0):
        buffer = io.BytesIO()
        image.save(buffer, "webp", quality=quality, method=2)
        if buffer.tell() <= MAX_IMAGE_BYTES:
            break
    return buffer.getvalue()
