"""The stage of the rule `decode_audio`."""

from collections.abc import Iterator
from pathlib import Path

from earmark.audio.chunking import (
    MIN_CHUNK_SECONDS,
    MIN_PRETRAINED_CHUNK_SECONDS,
    get_skip_reason,
    iter_chunks,
)
from earmark.audio.decode import AudioError
from earmark.experiment.recordings import CORRUPT_REASON, iter_clip_readers
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import ChunkArray, write_ragged_arrays


def run(*, output: Path, listing: Path, shard: str, sample_rate: int, skip_bad_files: bool) -> None:
    """Decode the usable chunks of a shard's clips, or of the noise recordings for shard `noise`."""
    if shard == "noise":
        clips, min_seconds = read_listing(listing, "noise"), MIN_CHUNK_SECONDS
    else:
        clips, min_seconds = (
            read_listing(listing, "clips", int(shard)),
            MIN_PRETRAINED_CHUNK_SECONDS,
        )
    skip_reasons: dict[str, str] = {}

    def iter_usable_chunks() -> Iterator[ChunkArray]:
        for clip, reader in iter_clip_readers(clips, sample_rate):
            is_usable, reason = False, None
            try:
                for first_sample, samples in iter_chunks(reader, sample_rate, clip.start, clip.end):
                    if not (reason := get_skip_reason(samples, sample_rate, min_seconds)):
                        is_usable = True
                        if len(samples) < MIN_CHUNK_SECONDS * sample_rate:
                            skip_reasons[clip.id] = "too short for all but pretrained models"
                        yield clip.id, first_sample, samples
            except AudioError:
                if not skip_bad_files:
                    raise
                skip_reasons[clip.id] = CORRUPT_REASON
            if not is_usable:
                skip_reasons.setdefault(clip.id, reason or "silence")

    write_ragged_arrays(output, iter_usable_chunks(), skip_reasons)
