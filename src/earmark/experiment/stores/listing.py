"""An inventory on disk: one JSON line of `[role, shard, record]` for each clip."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.files import derive_seed, write_text


def get_shard_index(clip: Clip, shard_count: int) -> int:
    """Return a clip's shard from its file's name, so that a file replaced in place keeps it."""
    return derive_seed(*Path(clip.name).parts[-2:]) % shard_count


def write_listing(
    path: Path, clips_by_role: Mapping[str, Sequence[Clip]], shard_counts: Mapping[str, int]
) -> None:
    """Write each role's clips, divided into that role's number of shards."""
    lines = (
        json.dumps([role, get_shard_index(clip, shard_counts[role]), clip.to_record()]) + "\n"
        for role, clips in clips_by_role.items()
        for clip in clips
    )
    write_text(path, "".join(lines))


def read_listing(path: Path, role: str, shard: int | None = None) -> list[Clip]:
    """Return the clips of one role, and optionally of one shard, in order of id."""
    prefix = f'["{role}", ' + ("" if shard is None else f"{shard}, ")
    with path.open(encoding="utf-8") as lines:
        return [Clip.from_record(json.loads(line)[2]) for line in lines if line.startswith(prefix)]
