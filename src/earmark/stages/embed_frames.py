"""The stage of the rule `embed_frames`."""

from collections.abc import Iterator
from pathlib import Path

from earmark.audio.decode import AudioError
from earmark.corpus.clip import Clip
from earmark.experiment.detector_data import load_embedding_model
from earmark.experiment.recordings import CORRUPT_REASON, iter_clip_chunks
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import ChunkArray, write_ragged_arrays
from earmark.experiment.stores.records import read_weights
from earmark.features.embedding import ChunkMonitor
from earmark.features.extractor import FeatureSpec


def run(
    *,
    output: Path,
    listing: Path,
    composed_listing: Path | None,
    weights: Path | None,
    feature: FeatureSpec,
    cutoff_hz: int | None,
    role: str,
    shard: int,
    skip_bad_files: bool,
) -> None:
    """Embed every frame of one role's recordings in a shard. Audio and vectors are streamed."""
    model = load_embedding_model(feature, read_weights(weights), cutoff_hz)
    sample_rate = model.geometry.sample_rate
    clips = _list_clips(composed_listing or listing, role, shard)
    skip_reasons: dict[str, str] = {}

    def iter_batches() -> Iterator[ChunkArray]:
        for clip, clip_chunks in iter_clip_chunks(clips, sample_rate):
            # The minimum duration of a clip applies at the playback speed, if that is lower.
            chunks = ChunkMonitor(clip_chunks, min(sample_rate, model.playback_rate))
            try:
                yield from ((clip.id, 0, batch) for batch in model.iter_embeddings(chunks))
            except AudioError:
                if not skip_bad_files and role != "background":
                    raise
                chunks.skip_reason = CORRUPT_REASON
            if chunks.skip_reason:
                skip_reasons[clip.id] = chunks.skip_reason

    write_ragged_arrays(output, iter_batches(), skip_reasons)


def _list_clips(listing: Path, role: str, shard: int) -> list[Clip]:
    """Return a shard's clips. The rows of annotated recordings are `annotations`, not `clips`."""
    if role not in ("clips", "annotations"):
        return read_listing(listing, role, shard)
    annotated_hashes = {excerpt.content_hash for excerpt in read_listing(listing, "recordings")}
    return [
        clip
        for clip in read_listing(listing, "clips", shard)
        if (clip.content_hash in annotated_hashes) == (role == "annotations")
    ]
