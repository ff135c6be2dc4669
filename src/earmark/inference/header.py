"""The keys of a model file's JSON header, which stay the same when an attribute is renamed."""

from dataclasses import is_dataclass
from typing import Any, TypeVar

from earmark.features.cepstra import MfccSettings
from earmark.features.extractor import FeatureSpec, FrontEnd
from earmark.features.geometry import FrameGeometry
from earmark.features.normalization import ConfoundNormalization
from earmark.inference.card import ModelCard
from earmark.inference.detector_artifact import DetectorHeader, EmbeddingSource
from earmark.inference.fusion_artifact import FusionHeader, FusionMember
from earmark.training.fusion import Fusion
from earmark.training.system import SystemSpec
from earmark.validation import StoredKeys, validate

T = TypeVar("T")


def _map_keys(keys: str, **attributes: str) -> dict[str, str]:
    """Map each of the space-separated `keys` to its attribute, which by default has its name."""
    return {key: attributes.get(key, key) for key in keys.split()}


STORED_KEYS: StoredKeys = {
    FusionHeader: _map_keys("card front_end members recipe", recipe="fusion"),
    DetectorHeader: _map_keys("card frames", frames="embedding_source"),
    ModelCard: _map_keys(
        "name classes task pooling prior threshold unknown_threshold measured provenance"
    ),
    FrontEnd: _map_keys(
        "rate mfcc wideband shortest_seconds uniform",
        rate="sample_rate",
        shortest_seconds="min_seconds",
        uniform="normalization",
    ),
    MfccSettings: _map_keys(
        "window_ms shift_ms coefficients filters preemphasis lifter low_hz high_hz power"
    ),
    ConfoundNormalization: _map_keys("band level seconds"),
    FusionMember: _map_keys("spec sha256 geometry"),
    SystemSpec: _map_keys(
        "system feature mixtures variant training shrink adapt relevance centred balanced "
        "nuisance_rank cost max_frames seed uniform classifier each_vector ivector_dimension "
        "ivector_iterations"
    ),
    FeatureSpec: _map_keys("name mute source origin precision layers embedding sample_rate parts"),
    Fusion: _map_keys("members weights bias"),
    EmbeddingSource: _map_keys("feature sha256 band geometry", band="cutoff_hz"),
    FrameGeometry: _map_keys("sample_rate window_samples hop_samples"),
}


def encode_header(value: object) -> Any:
    """Convert a header, or a part of one, to JSON values under the stored keys."""
    if is_dataclass(value):
        keys = STORED_KEYS[type(value)]
        return {key: encode_header(getattr(value, attribute)) for key, attribute in keys.items()}
    if isinstance(value, dict):
        return {key: encode_header(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode_header(item) for item in value]
    return value


def decode_header(data: object, record_type: type[T]) -> T:
    """Validate the JSON values of a header, or of a part of one, and convert them to a record."""
    return validate(data, record_type, location="header", stored_keys=STORED_KEYS)
