"""The stage of the rule `compute_soundtrack_mfcc`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from earmark.experiment.recordings import iter_clip_readers, iter_mfcc_blocks
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import ChunkArray, write_ragged_arrays
from earmark.features.cepstra import MfccSettings, mfcc


def run(
    *,
    output: Path,
    listing: Path,
    composed_listing: Path | None,
    shard: int,
    sample_rate: int,
    mfcc_settings: MfccSettings,
) -> None:
    """Compute the MFCCs of a shard's whole soundtracks, whose samples are streamed."""
    soundtracks = read_listing(composed_listing or listing, "soundtracks", shard)

    def iter_cepstra() -> Iterator[ChunkArray]:
        for soundtrack, reader in iter_clip_readers(soundtracks, sample_rate):
            blocks = iter_mfcc_blocks(soundtrack, reader, sample_rate, mfcc_settings)
            cepstra = np.concatenate([mfcc(block, sample_rate, mfcc_settings) for block in blocks])
            yield soundtrack.id, 0, cepstra

    write_ragged_arrays(output, iter_cepstra())
