"""The summary of an inventory, which lets planning avoid reading every row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import msgspec

from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.corpus.targets import get_event_cells
from earmark.experiment.stores.listing import get_shard_index
from earmark.features.normalization import ConfoundNormalization
from earmark.files import StatSignature, get_stat_signature, hash_text, read_json

SplitUnit = Literal["group", "file"]
"""What stays on one side of a split. It is `file` if the manifest has no groups."""


class RoleSummary(msgspec.Struct, frozen=True):
    """One role's size, and a digest of each part of it, so that a job can watch only one part."""

    audio_digests: list[str]  # by shard: the clip ids
    test_digests: list[str]  # by shard: the clip ids of the test split
    label_digest: str  # the ids, labels, groups, splits, folds and events
    record_digest: str  # every field, and the skipped rows
    content_digest: str  # the clip ids
    clip_count: int
    hours: float
    skipped_rows: list[tuple[str, str]] = msgspec.field(name="left_out")  # file and reason

    @classmethod
    def from_clips(
        cls, clips: Sequence[Clip], shard_count: int, skipped_rows: list[tuple[str, str]]
    ) -> "RoleSummary":
        """Summarize `clips`, which are in order of id."""
        shards: list[list[Clip]] = [[] for _ in range(shard_count)]
        for clip in clips:
            shards[get_shard_index(clip, shard_count)].append(clip)
        test_shards = [[clip for clip in shard if clip.split == "test"] for shard in shards]
        return cls(
            audio_digests=[*map(_hash_clip_ids, shards)],
            test_digests=[*map(_hash_clip_ids, test_shards)],
            label_digest=hash_text(repr([*map(_get_label_row, clips)])),
            record_digest=hash_text(repr(([clip.to_record() for clip in clips], skipped_rows))),
            content_digest=_hash_clip_ids(clips),
            clip_count=len(clips),
            hours=sum(clip.seconds for clip in clips) / 3600,
            skipped_rows=skipped_rows,
        )


class InventorySummary(msgspec.Struct, frozen=True):
    """The content of inventory.json."""

    roles: dict[str, RoleSummary]
    classes: list[str]
    cross_validated: bool
    split: SplitUnit = "group"
    normalization: ConfoundNormalization = msgspec.field(default_factory=ConfoundNormalization)
    duplicate_pairs: list[tuple[str, str]] = msgspec.field(default_factory=list, name="copies")
    """The files of each pair of clips whose groups were merged because their audio matches."""
    sample_rate: int = DEFAULT_SAMPLE_RATE
    """The rate in Hz at which a detector's targets are within the dense embedding's range."""
    training_digest: str = ""
    """The hash of the file of training sources, which an exported model records."""

    def get_provenance(self) -> dict[str, dict[str, object]]:
        """Return each role's clip count and hashes, as in provenance.json."""
        return {
            name: {
                "count": role.clip_count,
                "sha256": role.content_digest,
                "labels_sha256": role.label_digest,
            }
            for name, role in self.roles.items()
        }


def read_audio_hours(summary_path: str) -> float:
    """Return the hours of audio in a summary, even an outdated one, or 0 if it does not exist."""
    signature = get_stat_signature(summary_path)
    return _sum_hours(summary_path, signature) if signature else 0


@lru_cache
def _sum_hours(summary_path: str, _signature: StatSignature) -> float:
    return sum(role["hours"] for role in read_json(summary_path)["roles"].values())


def _hash_clip_ids(clips: Sequence[Clip]) -> str:
    return hash_text(repr([clip.id for clip in clips]))


def _get_label_row(clip: Clip) -> tuple[object, ...]:
    event_cells = filter(None, get_event_cells(clip).values())
    return clip.id, clip.label, *clip.extra_targets, clip.group, clip.split, clip.fold, *event_cells
