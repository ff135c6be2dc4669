"""The stored form of a fusion of systems that score chunks of audio."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from earmark.features.cepstral import get_mfcc_settings, parse_feature
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FrontEnd, Text
from earmark.features.geometry import FrameGeometry
from earmark.inference.artifact import (
    ModelArtifact,
    check_dimension,
    check_geometry,
    format_negative_count,
    pop_prefixed_arrays,
)
from earmark.inference.card import ModelCard
from earmark.inference.npz import make_corruption_error
from earmark.training.examples import Arrays
from earmark.training.fusion import Fusion
from earmark.training.mixtures import check_mixtures
from earmark.training.system import System, SystemSpec

# The values of `FeatureSpec.source` that have an embedding model.
EMBEDDING_SOURCES = ("frames", "pretrained")


@dataclass(frozen=True)
class FusionMember:
    """The header entry of one system."""

    spec: SystemSpec
    sha256: Text
    """Of the pretrained weights or the custom feature's file. Empty if there is neither."""
    geometry: FrameGeometry | None = None
    """Of the feature's embedding model, if it has one."""

    @classmethod
    def from_system(cls, system: System) -> Self:
        """Return the entry for `system`, with the geometry of its embedding model."""
        feature = system.spec.feature
        geometry = get_frame_geometry(feature) if feature.source in EMBEDDING_SOURCES else None
        return cls(system.spec, system.sha256, geometry)


@dataclass(frozen=True)
class FusionHeader:
    """The header of a fusion's file."""

    card: ModelCard
    front_end: FrontEnd
    members: Annotated[list[FusionMember], Meta(min_length=1, max_length=100)]
    fusion: Fusion


@dataclass(frozen=True)
class FusionArtifact(ModelArtifact):
    """A calibrated sum of systems."""

    kind = "fusion"
    header_type = FusionHeader
    model_module = "earmark.inference.fusion_model"

    front_end: FrontEnd
    systems: list[System]
    fusion: Fusion
    negative_scores: np.ndarray
    """A detector's held-out scores of negative clips, of shape (clips,)."""

    @classmethod
    def from_header(cls, header: FusionHeader, arrays: Arrays) -> Self:
        """Validate the header and the fusion's arrays, which are removed from `arrays`."""
        systems = [
            System(member.spec, pop_prefixed_arrays(arrays, f"member{index}."), member.sha256)
            for index, member in enumerate(header.members)
        ]
        if (negative_scores := arrays.pop("negative_scores", None)) is None:
            raise make_corruption_error("array 'negative_scores' is missing")
        artifact = cls(header.card, header.front_end, systems, header.fusion, negative_scores)
        _check_consistency(artifact)
        for system, member in zip(systems, header.members, strict=True):
            _check_system(system, artifact)
            _check_member_geometry(member)
        return artifact

    def get_header(self) -> FusionHeader:
        """Return the card, the front end, the members and the fusion weights."""
        members = [FusionMember.from_system(system) for system in self.systems]
        return FusionHeader(self.card, self.front_end, members, self.fusion)

    def get_arrays(self) -> Arrays:
        """Return each system's arrays as `member<i>.<name>`, and `negative_scores`."""
        return {
            f"member{index}.{name}": array
            for index, system in enumerate(self.systems)
            for name, array in system.arrays.items()
        } | {"negative_scores": self.negative_scores}

    def describe(self) -> list[str]:
        """Return lines on a detector's threshold, and on each member and its external files."""
        lines = []
        if self.task.is_detection:
            negative_count = format_negative_count(self.negative_scores)
            lines.append(f"Threshold: {self.card.threshold:.3g}. {negative_count}")
        lines.append(f"System {self.card.name}, on audio at {self.front_end.sample_rate:,} Hz:")
        for system, weight in zip(self.systems, self.fusion.weights, strict=True):
            lines.append(f"  {system.spec.name}, weight {weight:.3g}")
            if system.sha256:
                lines.append(f"    needs {system.spec.feature.origin}, SHA-256 {system.sha256}")
        return lines


def _check_consistency(artifact: FusionArtifact) -> None:
    card, fusion, systems = artifact.card, artifact.fusion, artifact.systems
    class_count, is_detection = len(card.classes), artifact.task.is_detection
    names = [system.spec.name for system in systems]
    external_hashes = [
        system.sha256 for system in systems if system.spec.feature.source != "cepstral"
    ]
    scores = artifact.negative_scores
    conditions_by_error = {
        "it contains a custom classifier, which is code": all(
            system.spec.system != "own" for system in systems
        ),
        f"a detector needs 2 classes, not {class_count}": not is_detection or class_count == 2,
        f"prior sums to {sum(card.prior):g}, not 1": abs(sum(card.prior) - 1) < 1e-6,
        "a detector needs a threshold": not is_detection or card.threshold is not None,
        f"pooling {card.pooling!r} is only for detectors": is_detection or card.pooling == "mean",
        "recipe.members does not match members": list(fusion.members) == [*dict.fromkeys(names)],
        "recipe.weights does not have one value per distinct member": (
            len(fusion.weights) == len(names) == len(set(names))
        ),
        "recipe.bias does not have one value per class": len(fusion.bias) == class_count,
        "a member lacks the SHA-256 of its weights or its feature's file": all(
            re.fullmatch("[0-9a-f]{64}", sha256) for sha256 in external_hashes
        ),
        # A negative clip without a score is -inf: not detected at any threshold.
        "negative_scores is not a 1-D array of floats below infinity": (
            (scores.dtype.kind, scores.ndim) == ("f", 1) and (scores < np.inf).all()
        ),
    }
    for error, condition in conditions_by_error.items():
        if not condition:
            raise make_corruption_error(error)


def _check_system(system: System, artifact: FusionArtifact) -> None:
    feature = system.spec.feature
    dimension = system.validate_dimension(len(artifact.card.classes))
    is_cepstral = feature.source == "cepstral"
    if is_cepstral:
        get_mfcc_settings(feature.name, artifact.front_end)  # Rejects incompatible settings.
        check_dimension(system.spec.name, dimension, parse_feature(feature.name).dimension)
    check_mixtures(system.arrays, is_cepstral)


def _check_member_geometry(member: FusionMember) -> None:
    feature = member.spec.feature
    if (member.geometry is not None) != (feature.source in EMBEDDING_SOURCES):
        raise make_corruption_error(
            f"{member.spec.name} must have a geometry if and only if it has an embedding model"
        )
    if member.geometry is not None:
        check_geometry(feature, member.geometry)
