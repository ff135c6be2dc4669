"""The stage of the rule `compute_features`."""

from pathlib import Path

import numpy as np

from earmark.experiment.stores.ragged import RaggedArrayStore, StoredArray, write_ragged_arrays
from earmark.features.extractor import AudioChunk, FeatureSpec, FrontEnd, open_extractor


def run(*, output: Path, cepstra: Path, feature: FeatureSpec, front_end: FrontEnd) -> None:
    """Compute one cepstral feature from a shard's stored MFCCs."""
    extractor = open_extractor(feature, front_end)

    def extract_vectors(item: StoredArray) -> np.ndarray:
        return extractor.extract_vectors(AudioChunk(np.empty(0), get_cepstra=lambda _: item.read()))

    items = RaggedArrayStore([cepstra])
    write_ragged_arrays(
        output, ((clip_id, item.first_sample, extract_vectors(item)) for clip_id, item in items)
    )
