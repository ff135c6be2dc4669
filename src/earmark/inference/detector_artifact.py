"""The stored form of an event detector: one head per target, on shared frame embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.features.embedding import get_embedding_model_class, get_frame_geometry
from earmark.features.extractor import FeatureSpec, Text
from earmark.features.geometry import FrameGeometry
from earmark.features.model_files import split_origin
from earmark.features.normalization import CutoffHz
from earmark.inference.artifact import (
    ModelArtifact,
    check_geometry,
    format_negative_count,
    pop_prefixed_arrays,
)
from earmark.inference.card import ModelCard
from earmark.inference.npz import make_corruption_error
from earmark.training.detectors.detector import (
    BOUNDARY_PREFIX,
    HEAD_SHAPES,
    LIST_ARRAY_NAMES,
    SEGMENTER_ARRAY_NAMES,
    Detector,
)
from earmark.training.detectors.segmenter import count_boundary_features
from earmark.training.examples import Arrays
from earmark.training.system import MAX_ABSOLUTE_VALUE, validate_array_shapes

_MAX_SEGMENTER_STEPS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class EmbeddingSource:
    """Everything that determines frame embeddings: equal sources give equal vectors."""

    feature: FeatureSpec
    sha256: Text
    """Of the pretrained weights. Empty if there are none, and concatenated if there are several."""
    cutoff_hz: CutoffHz | None = None
    """The cutoff of the low-pass filter that precedes the embedding model."""
    geometry: FrameGeometry

    @classmethod
    def from_feature(
        cls, feature: FeatureSpec, sha256: str = "", cutoff_hz: int | None = None
    ) -> Self:
        """Return the source that has the geometry of the embedding model of `feature`."""
        geometry = get_frame_geometry(feature)
        return cls(feature=feature, sha256=sha256, cutoff_hz=cutoff_hz, geometry=geometry)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EmbeddingSource) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        """The fields without the paths of model files, which `sha256` identifies."""
        models = tuple(split_origin(origin)[1] or origin for origin in self.feature.origins)
        return models, self.sha256, self.cutoff_hz, self.geometry

    def format_description(self) -> str:
        """Return a phrase such as `yamnet-dense (weights 10c95ea3) at 16,000 Hz`."""
        weights = f" (weights {self.sha256[:8]})" if self.sha256 else ""
        cutoff = f", low-pass filtered at {self.cutoff_hz:,} Hz" if self.cutoff_hz else ""
        return f"{self.feature.name}{weights} at {self.geometry.sample_rate:,} Hz{cutoff}"


@dataclass(frozen=True)
class DetectorHeader:
    """The header of an event detector's file."""

    card: ModelCard
    embedding_source: EmbeddingSource


@dataclass(frozen=True)
class DetectorArtifact(ModelArtifact):
    """An event detector. `detectors` is in the order of the card's targets."""

    kind = "detector"
    header_type = DetectorHeader
    model_module = "earmark.inference.detector_model"

    embedding_source: EmbeddingSource
    detectors: list[Detector]

    @classmethod
    def from_header(cls, header: DetectorHeader, arrays: Arrays) -> Self:
        """Validate the header and the `target<i>.` arrays, which are removed from `arrays`."""
        card, source = header.card, header.embedding_source
        if card.task != "detection" or card.pooling == "mean":
            raise make_corruption_error(
                f"an event detector cannot have task {card.task!r} with pooling {card.pooling!r}"
            )
        is_pretrained = source.feature.source == "pretrained"
        digest_length = 64 * len(source.feature.origins) if is_pretrained else 0
        if len(source.sha256) != digest_length:
            raise make_corruption_error(
                f"the SHA-256 of the weights has {len(source.sha256)} characters; "
                f"expected {digest_length}"
            )
        envelope_size = get_embedding_model_class(source.feature).get_envelope_size(source.feature)
        check_geometry(source.feature, source.geometry)
        detectors = [
            _parse_detector(target, pop_prefixed_arrays(arrays, f"target{index}."), envelope_size)
            for index, target in enumerate(card.classes[1:])
        ]
        if len({detector.segmenter is None for detector in detectors}) > 1:
            raise make_corruption_error("only some targets have the array 'segmentation'")
        return cls(card, source, detectors)

    def get_header(self) -> DetectorHeader:
        """Return the card and the embedding source."""
        return DetectorHeader(self.card, self.embedding_source)

    def get_arrays(self) -> Arrays:
        """Return each detector's arrays as `target<i>.<name>`."""
        return {
            f"target{index}.{name}": array
            for index, detector in enumerate(self.detectors)
            for name, array in detector.to_arrays().items()
        }

    def describe(self) -> list[str]:
        """Return lines on the frames, each target's threshold and the held-out background."""
        geometry, feature = self.embedding_source.geometry, self.embedding_source.feature
        background_minutes = 60 * self.detectors[0].background_peaks.hours
        return [
            f"Frames of {geometry.window_seconds:.3g} s every {geometry.hop_seconds:.3g} s, "
            f"from {feature.name} on audio at {geometry.sample_rate:,} Hz.",
            *(
                f"Threshold for {target}: {detector.threshold:.3g}. "
                + format_negative_count(detector.negative_scores)
                for target, detector in zip(self.task.targets, self.detectors, strict=True)
            ),
            f"--false-alarms-per-hour uses {background_minutes:.0f} minutes of background.",
        ]


def _parse_detector(target: str, arrays: Arrays, envelope_size: int) -> Detector:
    head_arrays = {name: array for name, array in arrays.items() if name not in LIST_ARRAY_NAMES}
    if "segmentation" in arrays:
        _check_segmenter(target, head_arrays, envelope_size)
    validate_array_shapes(repr(target), head_arrays, HEAD_SHAPES | {"threshold": ""}, {})
    for name in LIST_ARRAY_NAMES:
        if name not in arrays or not _is_bounded_vector(arrays[name]):
            raise make_corruption_error(
                f"array {name!r} of {target!r} is not a 1-D array of finite floats"
            )
    hours = arrays["hours"]  # covered by the negative peaks, and by the background peaks
    has_valid_hours = len(hours) == 2 and hours[0] > 0 and hours[1] >= 0
    has_background_peaks = len(arrays["background_peaks"]) or not hours[-1:].any()
    if not (has_valid_hours and len(arrays["negative_peaks"]) and has_background_peaks):
        raise make_corruption_error(f"the held-out peaks of {target!r} do not match its hours")
    return Detector.from_arrays(arrays)


def _check_segmenter(target: str, arrays: Arrays, envelope_size: int) -> None:
    """Validate the segmenter's arrays, and remove them from `arrays`."""
    head_arrays = pop_prefixed_arrays(arrays, BOUNDARY_PREFIX)
    sizes = validate_array_shapes(f"the boundary head of {target!r}", head_arrays, HEAD_SHAPES, {})
    settings, counts = (arrays.pop(name, np.zeros(0)) for name in SEGMENTER_ARRAY_NAMES)
    if not (
        sizes["D"] in (count_boundary_features(0), count_boundary_features(envelope_size))
        and _is_bounded_vector(settings)
        and _is_bounded_vector(counts)
        and (len(settings), len(counts)) == (4, 1)
        and settings[1] % 2 == 1
        and min(*settings[1:], *counts) >= 0
        and settings[1:3].max() <= _MAX_SEGMENTER_STEPS
    ):
        raise make_corruption_error(f"the segmenter of {target!r} has invalid settings")


def _is_bounded_vector(array: np.ndarray) -> bool:
    is_float_vector = (array.dtype.kind, array.ndim) == ("f", 1)
    return is_float_vector and bool((np.abs(array) <= MAX_ABSOLUTE_VALUE).all())
