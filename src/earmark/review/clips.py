"""Detections as audio files."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.decode import read_sample_rate
from earmark.audio.limits import AudioError
from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.files import hash_text, replace_file_atomically
from earmark.messages import escape_control_characters
from earmark.review.detections import Detection
from earmark.review.excerpts import ENDS_EARLY_MESSAGE

_MAX_NAME_BYTES = 150


@dataclass(frozen=True)
class PlannedClip:
    """The seconds from `start` to `end` of a detection's recording, to be written to `path`."""

    detection: Detection
    start: float
    end: float
    path: Path

    def to_row(self) -> Clip:
        """Return the clip's row in a manifest. The clips of one recording are one group."""
        detection = self.detection
        cells = {
            "score": f"{detection.score:.7g}",
            "origin": detection.display_path,
            "position": f"{self.start:.3f}",
        }
        group = f"recording-{hash_text(ascii(detection.path))[:10]}"
        return Clip(str(self.path), detection.target, group, extra=cells)


def plan_clips(
    detections: Sequence[Detection], directory: Path, padding: float
) -> list[PlannedClip]:
    """Assign each detection a distinct path, as in `DIRECTORY/LABEL/STEM_12.340-13.000.wav`."""
    clips, name_counts = [], Counter[str]()
    for detection in detections:
        start, end = max(0.0, detection.start - padding), detection.end + padding
        label, stem = map(_make_file_name, (detection.target, Path(detection.path).stem))
        name = f"{label}/{stem}_{start:.3f}-{end:.3f}"
        name_counts[key := normalize_name(name)] += 1  # File systems may ignore case.
        suffix = f"_{name_counts[key]}" if name_counts[key] > 1 else ""
        clips.append(PlannedClip(detection, start, end, directory / f"{name}{suffix}.wav"))
    return clips


def write_file_clips(clips: Sequence[PlannedClip]) -> dict[PlannedClip, str]:
    """Write the `clips` of one recording, and return each one's error or an empty string."""
    clips = sorted(clips, key=lambda clip: clip.start)
    path, message, errors = clips[0].detection.path, clips[0].detection.error, {}
    if not message:
        try:
            sample_rate = read_sample_rate(path)
            intervals = ((clip.start, clip.end) for clip in clips)
            with closing(read_intervals(path, intervals, sample_rate, "all")) as excerpts:
                for clip, samples in zip(clips, excerpts, strict=False):
                    errors[clip] = _write_clip(clip, samples, sample_rate)
        except AudioError as error:
            message = str(error).removeprefix(f"{path}: ")
    return dict.fromkeys(clips, message) | errors


def _write_clip(clip: PlannedClip, samples: np.ndarray, sample_rate: int) -> str:
    if clip.start + len(samples) / sample_rate <= clip.detection.start:
        return ENDS_EARLY_MESSAGE
    with replace_file_atomically(clip.path) as temporary_path:
        buffer = io.BytesIO()  # libsndfile would report a full disk without its cause.
        soundfile.write(buffer, samples, sample_rate, "PCM_24", format="WAV")
        temporary_path.write_bytes(buffer.getbuffer())
    return ""


def _make_file_name(text: str) -> str:
    """Return `text` as one path component that every common file system accepts."""
    name = re.sub(r'[/\\:*?"<>|]', "_", escape_control_characters(text))
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(". ") or "_"
