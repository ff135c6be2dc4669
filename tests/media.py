"""Synthetic audio and video files for tests, in the format given by the suffix."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile

AUDIO_CODECS = {
    ".mp3": "libmp3lame",
    ".opus": "libopus",
    ".webm": "libopus",
    ".aac": "aac",
    ".m4a": "aac",
    ".mp4": "aac",
    ".mov": "aac",
    ".mkv": "flac",
    ".avi": "libmp3lame",
    ".ts": "aac",
    ".flv": "aac",
    ".mpg": "mp2",
    ".vob": "ac3",
    ".ac3": "ac3",
    ".mp2": "mp2",
    ".wv": "wavpack",
    ".tta": "tta",
    ".wma": "wmav2",
    ".wmv": "wmav2",
    ".3gp": "aac",
    ".mxf": "pcm_s16le",
}
VIDEO_CODECS = {".webm": ("libvpx", 2), ".flv": ("flv", 2), ".wmv": ("wmv2", 2)}
VIDEO_CODECS |= dict.fromkeys([".ts", ".mpg", ".vob", ".mxf"], ("mpeg2video", 25))
CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


def generate_sweep(seconds, sample_rate):
    """Return a float32 chirp, which is the same at any sample rate and reveals time shifts."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    return (0.5 * np.sin(2 * np.pi * (300 * times + 40 * times**2))).astype(np.float32)


def write_media(
    path, samples, sample_rate, video=False, *, options=None, seconds=None, delay=0, pause=0
):
    """Write (frames,) or (frames, channels) samples in [-1, 1], and return the path.

    `video` adds a video stream to a video container, which lasts as long as the audio or for
    `seconds`. With `samples=None` it is the only stream. The audio starts `delay` seconds after
    it, and stops halfway for `pause` seconds. `options` are passed to FFmpeg's muxer.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = AUDIO_CODECS.get(path.suffix.lower())
    if codec is None:
        soundfile.write(path, samples, sample_rate)
        return path
    with av.open(str(path), "w", options=options or {}) as container:
        streams = []
        if video:
            seconds = seconds or (1 if samples is None else len(samples) / sample_rate)
            streams.append(_add_video_stream(container, seconds, path.suffix.lower()))
        if samples is not None:
            streams.append(add_audio_stream(container, samples, sample_rate, codec, delay))
        mux_streams(container, streams, pause)
    return path


def add_audio_stream(container, samples, sample_rate, codec, delay=0):
    """Return a new stream of `container` and its frames, which start at `delay` seconds."""
    samples = np.ascontiguousarray(samples, np.float32).reshape(len(samples), -1)
    layout = CHANNEL_LAYOUTS[samples.shape[1]]
    stream = container.add_stream(
        codec, rate=48000 if codec == "libopus" else sample_rate, layout=layout
    )
    if codec == "wmav2":
        stream.codec_context.bit_rate = 128_000
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=layout)
    frame.sample_rate, frame.time_base, frame.pts = (
        sample_rate,
        Fraction(1, sample_rate),
        delay * sample_rate,
    )
    return stream, [frame]


def mux_streams(container, streams, pause=0):
    """Encode `(stream, frames)` pairs, with a gap of `pause` seconds halfway through the audio."""
    packets = [
        packet
        for stream, frames in streams
        for frame in [*frames, None]
        for packet in stream.encode(frame)
    ]
    audio_packets = [packet for packet in packets if packet.stream.type == "audio"]
    for packet in audio_packets[len(audio_packets) // 2 :] if pause else ():
        packet.pts = packet.dts = packet.pts + round(pause / packet.time_base)
    container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))


def _add_video_stream(container, seconds, suffix):
    codec, frame_rate = VIDEO_CODECS.get(suffix, ("mpeg4", 2))
    stream = container.add_stream(codec, rate=frame_rate)
    stream.codec_context.width = stream.codec_context.height = 32
    black_image = np.zeros((32, 32, 3), np.uint8)
    frame_count = max(1, int(frame_rate * seconds))
    return stream, [
        av.VideoFrame.from_ndarray(black_image, format="rgb24") for _ in range(frame_count)
    ]


class ShortReadPipe:
    """A non-seekable file object that returns `data` in short reads, like a pipe."""

    def __init__(self, data):
        self.data, self.position = data, 0

    def read(self, frame_count):
        start, self.position = self.position, self.position + min(frame_count, 3001)
        return self.data[start : self.position]
