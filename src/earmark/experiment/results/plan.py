"""The parts of an experiment's config that evaluation and reporting depend on."""

from dataclasses import dataclass
from typing import NamedTuple

from earmark.experiment.config import SubsetSpec
from earmark.experiment.protocol import (
    ComparisonSpec,
    DetectorSpec,
    FusionSpec,
    MetricName,
    ScoringMode,
    SelectionSpec,
)
from earmark.experiment.selectors import CUSTOM_FEATURE_VARIANT, Selector
from earmark.experiment.stores.summary import SplitUnit
from earmark.features.geometry import FrameGeometry
from earmark.features.normalization import ConfoundNormalization
from earmark.training.system import SystemSpec
from earmark.training.task import Task


class SystemDescription(NamedTuple):
    """The fields of a system that metrics.csv shows. Full specs would bloat a job's parameter."""

    system: str
    variant: str
    feature: str
    mixtures: int | None
    mute_threshold: float

    @classmethod
    def from_spec(cls, spec: SystemSpec) -> "SystemDescription":
        """Describe `spec`, and mark its variant if it uses a custom feature."""
        variant = spec.variant
        if spec.is_custom and not spec.classifier:
            variant = f"{CUSTOM_FEATURE_VARIANT}+{variant}".removesuffix("+paper")
        return cls(spec.system, variant, spec.feature.name, spec.mixtures, spec.feature.mute)


@dataclass(frozen=True)
class SystemSet:
    """The systems of one of the protocol's sets, and the data that they are scored on."""

    scoring_mode: ScoringMode
    system_names: list[str]


@dataclass(frozen=True, kw_only=True)
class EvaluationPlan:
    """What to measure and compare in one run of an experiment."""

    experiment: str
    task: Task
    metric: MetricName  # the primary metric
    split: SplitUnit
    conditions: list[str]
    systems: dict[str, SystemDescription]
    system_sets: dict[str, SystemSet]
    selections: dict[str, SelectionSpec]
    alpha_members: list[str]  # the SVM, then the GMM
    fusions: dict[str, FusionSpec]
    detectors: dict[str, DetectorSpec]
    detector_names: list[str]  # in the protocol's order; a job's parameter sorts mapping keys
    frame_geometries: dict[str, FrameGeometry]  # by detector name
    labeled_time_only: bool  # of annotated recordings
    open_set_fusions: list[str]  # evaluated with one class at a time excluded from training
    unseen_fraction: float
    subsets: list[SubsetSpec]
    baseline: Selector
    claims: list[ComparisonSpec]
    ablation: list[ComparisonSpec]


@dataclass(frozen=True, kw_only=True)
class ExperimentInfo:
    """The facts about an experiment that its tables, figures and report chapter show."""

    name: str
    metric: MetricName  # the primary metric
    split: SplitUnit
    classes: list[str]
    is_cross_validated: bool
    is_synthetic: bool
    has_synthetic_noise: bool
    has_composed_soundtracks: bool
    conditions: list[str]
    notes: list[str]
    variables: dict[str, object]  # the value of each `$name` in the report spec
    excluded_row_counts: dict[str, int]  # by role
    duplicate_pair_count: int  # pairs of clips whose groups were merged
    normalization: ConfoundNormalization  # of the recommended system
    paper_figures: bool  # whether to show the papers' published values, as the config key does
    spans_ms: dict[str, float]  # by cepstral feature
    dimensions: dict[str, int]  # by cepstral feature
