"""The stage of the rule `extract_features`."""

from pathlib import Path

import numpy as np

from earmark.experiment.conditions import Condition, iter_extractor_chunks
from earmark.experiment.stores.ragged import write_ragged_arrays
from earmark.experiment.stores.records import read_weights
from earmark.features.extractor import AudioChunk, FeatureSpec, FrontEnd, open_extractor


def run(
    *,
    output: Path,
    weights: Path | None,
    audio: Path,
    noise: Path | None,
    listing: Path,
    feature: FeatureSpec,
    front_end: FrontEnd,
    condition: Condition,
    shard: int,
) -> None:
    """Extract a feature from a shard's audio, after the front end's confound normalization."""
    record = read_weights(weights)
    extractor = open_extractor(feature, front_end, record.sha256, record.search_paths)

    def extract_vectors(chunk: AudioChunk) -> np.ndarray:
        parts = chunk.normalize_confounds(front_end, extractor.native_sample_rate)
        return extractor.extract_from_parts(parts)

    chunks = iter_extractor_chunks(extractor, audio, condition, listing, noise, shard)
    write_ragged_arrays(
        output, ((clip_id, start, extract_vectors(chunk)) for clip_id, start, chunk in chunks)
    )
