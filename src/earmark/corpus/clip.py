"""The record of a labeled segment of audio, used from the manifest to the scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from earmark.files import hash_text


class RecordingProperties(NamedTuple):
    """Potential confounds: what a model could learn from a clip instead of its content."""

    sample_rate: int = 0
    bandwidth_hz: int = 0  # the highest frequency present
    codec: str = ""
    level_dbfs: float = 0.0


@dataclass(frozen=True, slots=True)
class Clip:
    """A labeled segment of a recording.

    The fields from `id` on require the audio, so they are empty until the inventory is built.

    Attributes:
        path: The recording's absolute path.
        start: In seconds.
        end: In seconds, or None for the end of the recording.
        line_number: The clip's row in the manifest.
        name: The path as the manifest writes it.
        extra: The cells of the manifest's other columns.
        id: A hash of `content_hash`, `start` and `end`.
        sha256: The hash of the file's bytes.
        content_hash: The hash of the recording's samples if it is lossless, otherwise `sha256`.
        seconds: The clip's duration.
        extra_targets: Labels that other rows assign to this clip, each with its `events` cell.
        file_seconds: The recording's duration.
    """

    path: str
    label: str
    group: str
    start: float = 0.0
    end: float | None = None
    split: str | None = None
    fold: str | None = None
    line_number: int = 0
    name: str = ""
    extra: Mapping[str, str] = field(default_factory=dict, hash=False)
    id: str = ""
    sha256: str = ""
    content_hash: str = ""
    seconds: float = 0.0
    properties: RecordingProperties = field(default_factory=RecordingProperties)
    extra_targets: Mapping[str, str] = field(default_factory=dict, hash=False)
    file_seconds: float = 0.0

    def to_record(self) -> dict[str, object]:
        """Return the fields under their stored names, without the row number, which may change."""
        return {
            "path": self.path,
            "label": self.label,
            "group": self.group,
            "start": self.start,
            "end": self.end,
            "split": self.split,
            "fold": self.fold,
            "name": self.name,
            "extra": self.extra,
            "id": self.id,
            "sha256": self.sha256,
            "content": self.content_hash,
            "seconds": self.seconds,
            "cues": self.properties,
            "also": self.extra_targets,
            "file_seconds": self.file_seconds,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Clip":
        """Build a clip from the result of `to_record`, or from its JSON round trip."""
        return cls(
            path=record["path"],
            label=record["label"],
            group=record["group"],
            start=record["start"],
            end=record["end"],
            split=record["split"],
            fold=record["fold"],
            name=record["name"],
            extra=record["extra"],
            id=record["id"],
            sha256=record["sha256"],
            content_hash=record["content"],
            seconds=record["seconds"],
            properties=RecordingProperties(*record["cues"]),
            extra_targets=record["also"],
            file_seconds=record.get("file_seconds", 0.0),
        )


def get_clip_id(content_hash: str, start: float, end: float | None) -> str:
    """Return the id of the clip from `start` to `end` seconds of the file with `content_hash`."""
    return hash_text(f"{content_hash} {start!r} {end!r}")[:20]
