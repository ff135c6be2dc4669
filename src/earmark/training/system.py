"""A system: the settings that identify it, and its trained arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from earmark.errors import EarmarkError, format_suggestion
from earmark.features.extractor import FeatureSpec, Text
from earmark.training.examples import Arrays, ClassifierDataset, Scorer

MAX_ABSOLUTE_VALUE = 1e12
ComponentCount = Annotated[int, Meta(ge=1, le=8192)]
PositiveFloat = Annotated[float, Meta(gt=0, le=MAX_ABSOLUTE_VALUE)]
NonNegativeInt = Annotated[int, Meta(ge=0, le=2**63 - 1)]
TrainingCondition = Literal["clean", "noise", "noise+channel"]


def _find_kind_modules() -> dict[str, str]:
    return import_module("earmark.training.registry").find_kind_modules()


@dataclass(frozen=True)
class MixtureSpec:
    """The fields of `SystemSpec` that determine a GMM. Systems with equal values share a UBM."""

    feature: FeatureSpec
    mixtures: int | None
    training: TrainingCondition
    shrink: bool
    max_frames: int
    seed: int
    uniform: bool = False

    @property
    def name(self) -> str:
        """The identifier of the UBM in file names."""
        variant = self.training + "+shrink" * self.shrink + "+uniform" * self.uniform
        parts = ("ubm", self.feature.key, self.mixtures, variant)
        return "_".join(str(part) for part in parts if part)

    @property
    def conditions(self) -> list[str]:
        """The conditions that contain its training audio."""
        return ["clean"] if self.training == "clean" else ["clean", f"training-{self.training}"]


@dataclass(frozen=True)
class SystemSpec:
    """The settings of a system. The field names are the keys of a protocol's `systems`.

    Attributes:
        system: Its kind, which `registry` maps to a module in `systems`.
        feature: Its input.
        mixtures: The number of GMM components.
        variant: What distinguishes its name from that of a similar system.
        training: The augmented copies of each clip that it also trains on, unless `clean`.
        shrink: Whether to halve `mixtures` until the data supports it.
        adapt: Whether MAP adaptation updates the `means`, or `all` parameters.
        relevance: The relevance factor of MAP adaptation.
        centred: Whether supervectors are offsets from the UBM's means.
        balanced: Whether the classes have equal total weight.
        nuisance_rank: The number of directions that nuisance attribute projection removes.
        cost: The inverse regularization strength of a linear classifier.
        max_frames: The maximum number of vectors that a GMM or a custom classifier trains on.
        seed: The random seed of training.
        uniform: Whether the front end's confound normalization is applied to its audio.
        classifier: The file of a custom classifier.
        each_vector: Whether that classifier trains on single vectors, instead of whole chunks.
        ivector_dimension: The maximum rank of the total-variability matrix.
        ivector_iterations: The number of EM iterations that train that matrix.
    """

    system: str
    feature: FeatureSpec
    mixtures: ComponentCount | None = None
    variant: Text = "paper"
    training: TrainingCondition = "clean"
    shrink: bool = False
    adapt: Literal["means", "all"] = "means"
    relevance: PositiveFloat = 16.0
    centred: bool = False
    balanced: bool = False
    nuisance_rank: NonNegativeInt = 0
    cost: PositiveFloat = 1.0
    max_frames: NonNegativeInt = 1_000_000
    seed: NonNegativeInt = 0
    uniform: bool = False
    classifier: Text = ""
    each_vector: bool = False
    ivector_dimension: Annotated[int, Meta(ge=2, le=1024)] = 400
    ivector_iterations: Annotated[int, Meta(ge=1, le=1000)] = 10

    def __post_init__(self) -> None:
        if self.system not in (kinds := _find_kind_modules()):
            suggestion = format_suggestion(self.system, kinds)
            raise EarmarkError(f"unknown system kind {self.system[:40]!r}. {suggestion}")

    @property
    def name(self) -> str:
        """The identifier of the system in file names, fusions and results."""
        parts = (self.system, self.feature.key, self.mixtures, self.variant)
        return "_".join(str(part) for part in parts if part)

    @property
    def is_custom(self) -> bool:
        """Whether it uses a custom feature or a custom classifier."""
        return self.feature.source == "own" or bool(self.classifier)

    @property
    def module(self) -> str:
        """The module of its kind, imported by name so that a change reruns only that kind."""
        return _find_kind_modules()[self.system]

    @property
    def mixture(self) -> MixtureSpec:
        """The settings of its GMMs."""
        return MixtureSpec(
            self.feature,
            self.mixtures,
            self.training,
            self.shrink,
            self.max_frames,
            self.seed,
            self.uniform,
        )

    @property
    def conditions(self) -> list[str]:
        """The conditions that contain its training audio."""
        return self.mixture.conditions

    @property
    def ubm(self) -> MixtureSpec | None:
        """The universal background model that it adapts, if its kind has one."""
        return self.mixture if "ubm_means" in import_module(self.module).SHAPES else None

    def train_arrays(self, dataset: ClassifierDataset, ubm: Arrays | None = None) -> Arrays:
        """Train on `dataset`. A kind that adapts a UBM trains that too, unless `ubm` is given."""
        return import_module(self.module).train_arrays(self, dataset, ubm or {})


@dataclass(frozen=True)
class System:
    """A trained system. `sha256` is that of its pretrained weights or custom feature, if any."""

    spec: SystemSpec
    arrays: Arrays
    sha256: str = ""

    def make_scorer(self, class_count: int) -> Scorer:
        """Return its `Scorer`, which returns `class_count` NaNs for a chunk without vectors."""
        score_chunk = import_module(self.spec.module).make_scorer(self.spec, self.arrays)
        return lambda vectors: (
            score_chunk(vectors) if len(vectors) else np.full(class_count, np.nan)
        )

    def validate_dimension(self, class_count: int) -> int:
        """Validate the arrays for `class_count` classes, and return the dimension of its input."""
        shapes = import_module(self.spec.module).SHAPES
        return validate_array_shapes(self.spec.name, self.arrays, shapes, {"C": class_count})["D"]


def validate_array_shapes(
    owner: str, arrays: Arrays, shapes: Mapping[str, str], known_sizes: Mapping[str, int]
) -> dict[str, int]:
    """Check the names, shapes and values of `arrays`, since the kernels check no bounds.

    Args:
        owner: What the arrays belong to, for error messages.
        arrays: The arrays by name.
        shapes: Each array's axes, such as ``"C M*D"``.
        known_sizes: The sizes of some axis letters.

    Returns:
        The size of every axis letter.
    """
    if mismatched_names := shapes.keys() ^ arrays.keys():
        name = min(mismatched_names)
        raise EarmarkError(f"{name} of {owner} is {'missing' if name in shapes else 'unexpected'}")
    sizes = {"1": 1, **known_sizes}
    for name, axes in shapes.items():
        array, limit = arrays[name], MAX_ABSOLUTE_VALUE ** (1 + name.endswith("_variances"))
        if array.dtype.kind != "f" or not array.size or not np.abs(array).max() <= limit:
            raise EarmarkError(
                f"{name} of {owner} is empty, is not floating-point, or contains NaN or values "
                f"beyond {limit:g}"
            )
        axis_sizes = zip(axes.split(), [*array.shape, *[1] * len(axes)], strict=False)
        expected_shape = tuple(
            math.prod(sizes.setdefault(letter, size) for letter in axis.split("*"))
            for axis, size in axis_sizes
        )
        if array.shape != expected_shape:
            raise EarmarkError(
                f"{name} of {owner} has shape {array.shape}, and should be {expected_shape}"
            )
    return sizes
