"""Conversion of Coswara's archive of WAV files to the samples that the published results use."""

import gzip
import io
import tarfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from earmark.files import replace_file_atomically

SAMPLE_RATE = 11_025
_NORMALIZED_PEAK = 0.9999


def iter_archive_members(
    part_paths: Sequence[Path], selected_names: Collection[str]
) -> Iterator[tuple[str, bytes]]:
    """Yield `(name, content)` for the regular files in `selected_names` of a split tar.gz.

    Nothing is extracted to disk, so the archive cannot determine an output path.
    """
    buffer = io.BytesIO()
    for part_path in part_paths:
        buffer.write(part_path.read_bytes())
    buffer.seek(0)
    with gzip.open(buffer) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if name in selected_names and member.isfile() and (file := archive.extractfile(member)):
                yield name, file.read()


def convert_to_flac(wav_bytes: bytes, flac_path: Path) -> None:
    """Resample `wav_bytes` to 11,025 Hz, and write 16-bit FLAC to `flac_path`.

    Raises:
        ValueError: If `wav_bytes` cannot be decoded.
    """
    import soundfile
    from scipy.signal import resample_poly

    try:
        samples, sample_rate = soundfile.read(io.BytesIO(wav_bytes), dtype="float64")
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string) from error
    samples = resample_poly(samples, SAMPLE_RATE, sample_rate)
    if (peak := np.abs(samples).max()) > 1:
        samples *= _NORMALIZED_PEAK / peak
    # Quantized here, since versions of libsndfile scale floats differently.
    pcm_samples = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    with replace_file_atomically(flac_path) as temporary_path:
        soundfile.write(temporary_path, pcm_samples, SAMPLE_RATE, "PCM_16")
