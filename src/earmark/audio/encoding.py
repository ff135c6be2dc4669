"""A recording's codec, and a hash of its samples that is independent of the lossless encoder."""

from pathlib import Path
from typing import NamedTuple

from earmark.audio.headers import find_bitstreams
from earmark.audio.reader import AudioReader, prefix_errors_with_path

LOSSLESS = "lossless"
_LOSSLESS_CODEC_PREFIXES = (
    "pcm_s", "pcm_u", "pcm_f", "float", "double", "flac", "alac", "wavpack", "tta", "ape"
)  # fmt: skip


class AudioEncoding(NamedTuple):
    """A recording's codec name, or `LOSSLESS` for any lossless codec, and sample rate in Hz."""

    codec: str
    sample_rate: int


def read_encoding(path: str | Path) -> AudioEncoding:
    """Return the encoding of the file at `path`, or of its first link if it is an Ogg chain."""
    with prefix_errors_with_path(path) as file_path:
        codec, sample_rate = AudioReader(find_bitstreams(file_path)[0]).read_codec()
    is_lossless = codec.startswith(_LOSSLESS_CODEC_PREFIXES)
    return AudioEncoding(LOSSLESS if is_lossless else codec, sample_rate)


def hash_pcm_samples(path: str | Path) -> str | None:
    """Return the hexadecimal SHA-256 of the integer samples at `path`, as in WAV or FLAC.

    The result is None for any other encoding, whose samples may vary with the decoder.
    """
    with prefix_errors_with_path(path) as file_path:
        return AudioReader(find_bitstreams(file_path)[0]).hash_pcm_samples()
