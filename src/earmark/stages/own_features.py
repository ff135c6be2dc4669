"""The stage of the rule `own_features`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from earmark.audio.chunking import MIN_CHUNK_SECONDS
from earmark.corpus.clip import Clip
from earmark.errors import EarmarkError
from earmark.experiment.conditions import Condition, iter_extractor_chunks
from earmark.experiment.fingerprint import hash_custom_code
from earmark.experiment.recordings import iter_clip_readers, iter_mfcc_blocks
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import ChunkArray, write_ragged_arrays
from earmark.features.extractor import AudioChunk, Extractor, FeatureSpec, FrontEnd, open_extractor


def run(
    *,
    output: Path,
    audio: Path | None,
    noise: Path | None,
    listing: Path,
    composed_listing: Path | None,
    feature: FeatureSpec,
    front_end: FrontEnd,
    condition: Condition,
    shard: int,
    expected_code_hash: str,
) -> None:
    """Compute a custom feature of a shard's clips or, without `audio`, of its soundtracks."""
    extractor = open_extractor(feature, front_end)
    if hash_custom_code(Path(feature.origin)) != expected_code_hash:
        raise EarmarkError(
            f"{feature.origin} has changed since this run started. Run the command again."
        )
    if audio:
        chunks = iter_extractor_chunks(extractor, audio, condition, listing, noise, shard)
        write_ragged_arrays(
            output,
            (
                (clip_id, start, extractor.extract_vectors(chunk))
                for clip_id, start, chunk in chunks
            ),
        )
    else:
        soundtracks = read_listing(composed_listing or listing, "soundtracks", shard)
        write_ragged_arrays(output, _iter_soundtrack_vectors(extractor, soundtracks))


def _iter_soundtrack_vectors(
    extractor: Extractor, soundtracks: Sequence[Clip]
) -> Iterator[ChunkArray]:
    sample_rate = extractor.front_end.sample_rate
    for soundtrack, reader in iter_clip_readers(soundtracks, sample_rate):
        chunks = (
            AudioChunk.from_samples(block, sample_rate)
            for block in iter_mfcc_blocks(soundtrack, reader, sample_rate, extractor.front_end.mfcc)
            if len(block) >= MIN_CHUNK_SECONDS * sample_rate
        )
        parts = [vectors for vectors in map(extractor.extract_vectors, chunks) if len(vectors)]
        yield soundtrack.id, 0, np.concatenate(parts) if parts else np.empty((0, 0))
