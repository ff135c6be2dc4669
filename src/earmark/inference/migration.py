"""Upgrade the JSON header of an older model file to the current format version."""

from collections.abc import Iterator
from typing import Any

from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec
from earmark.inference.fusion_artifact import EMBEDDING_SOURCES
from earmark.inference.header import decode_header, encode_header


def migrate_header(header: dict[str, Any], version: int) -> None:
    """Upgrade `header`, which has format `version`, in place. Invalid parts are left unchanged.

    Format 2 added only optional fields to format 1. Format 3 added `kind` and `geometry`.
    """
    if version < 3:
        header["kind"] = "detector" if "frames" in header else "fusion"
        # An embedding model that formats 1 and 2 can name never changes its geometry.
        for entry, feature_fields in _iter_feature_entries(header):
            feature = decode_header(feature_fields, FeatureSpec)
            if feature.source in EMBEDDING_SOURCES:
                entry["geometry"] = encode_header(get_frame_geometry(feature))


def _iter_feature_entries(header: dict[str, Any]) -> Iterator[tuple[dict[str, Any], object]]:
    """Yield each header entry that can have a geometry, with the JSON value of its feature."""
    match header:
        case {"frames": {"feature": feature_fields} as entry}:
            yield entry, feature_fields
        case {"members": [*members]}:
            for entry in members:
                match entry:
                    case {"spec": {"feature": feature_fields}}:
                        yield entry, feature_fields
