"""The schema of a study's config, and its loader. See docs/config.md.

The field names of these dataclasses are the config's keys.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import yaml
from msgspec import Meta

from earmark.corpus.public import PUBLIC
from earmark.errors import EarmarkError, format_suggestion
from earmark.features.cepstra import MfccSettings
from earmark.features.extractor import LayerIndex, Precision, SampleRate
from earmark.training.system import ComponentCount, PositiveFloat, TrainingCondition
from earmark.validation import ValidationError, validate

_NAME_CONSTRAINT = (
    "is used as a file name, so it may contain only letters, digits, dots and hyphens"
)
_FileName = Annotated[
    str, Meta(pattern=r"^\w[\w.-]*\Z", max_length=64, description=_NAME_CONSTRAINT)
]
_CustomName = Annotated[
    str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9.-]*\Z", max_length=40, description=_NAME_CONSTRAINT)
]
_FeatureNames = Annotated[list[str], Meta(max_length=100)]


class ConfigError(EarmarkError):
    """A config or a protocol is invalid."""


@dataclass(frozen=True)
class CorpusSpec:
    """A `public` corpus, or a synthetic (`generated`) corpus and its size."""

    public: str | None = None
    generated: Literal["sounds", "vocals", "language", "noise"] | None = None
    groups: Annotated[int, Meta(ge=1, le=100_000)] = 0
    clips_per_group: Annotated[int, Meta(ge=1, le=1000)] = 0
    seconds: Annotated[float, Meta(ge=1, le=60)] = 4.0

    def __post_init__(self) -> None:
        if self.public and self.public not in PUBLIC:
            suggestion = format_suggestion(self.public, PUBLIC)
            raise ConfigError(f"unknown public corpus {self.public!r}. {suggestion}")
        if not self.public and not (self.generated and self.groups and self.clips_per_group):
            raise ConfigError(
                "expected either `public`, or all of `generated`, `groups` and `clips_per_group`"
            )


@dataclass(frozen=True)
class CompositionSpec:
    """The number of soundtracks to compose for each fold, and the duration of each."""

    composed: Annotated[int, Meta(ge=2, le=10_000)]
    seconds: Annotated[float, Meta(ge=20, le=3600)] = 120.0
    over: str | CorpusSpec | None = None
    """Background audio to mix the events into. If None, clips are concatenated."""


@dataclass(frozen=True)
class CustomFeatureConfig:
    """An entry of `own_features`. See docs/own-feature.md."""

    name: _CustomName
    file: str
    embedding: bool = False


@dataclass(frozen=True)
class CustomClassifierConfig:
    """An entry of `own_classifiers`. See docs/own-classifier.md."""

    name: _CustomName
    file: str
    features: Annotated[list[str], Meta(min_length=1, max_length=100)]
    each_vector: bool = False
    training: TrainingCondition = "clean"
    uniform: bool = False


@dataclass(frozen=True)
class SubsetSpec:
    """The clips whose manifest `column` equals `value`, which are also evaluated separately."""

    column: str
    value: str


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings:
    """An experiment's keys, merged over the defaults of its protocol."""

    name: _FileName
    protocol: str
    manifest: str | CorpusSpec
    label: str = "label"
    positive: Annotated[list[str], Meta(max_length=100)] = field(default_factory=list)
    background: str | CorpusSpec | None = None
    verdicts: str | None = None
    labeled_time_only: bool = False
    frequency_range: list[float] | None = None
    soundtracks: str | CompositionSpec | None = None
    noise: str | CorpusSpec | None = None
    features: Annotated[list[str], Meta(min_length=1, max_length=100)]
    sweep_features: _FeatureNames = field(default_factory=list)
    sdc_sweep: _FeatureNames = field(default_factory=list)
    own_features: list[CustomFeatureConfig] = field(default_factory=list)
    own_classifiers: list[CustomClassifierConfig] = field(default_factory=list)
    pretrained: Annotated[list[str], Meta(max_length=10)] = field(default_factory=list)
    whisper_precision: Precision = "float32"
    whisper_layers: Annotated[list[LayerIndex], Meta(max_length=40)] = field(default_factory=list)
    mixtures: Annotated[list[ComponentCount], Meta(min_length=1, max_length=50)]
    working_mixtures: ComponentCount
    snr_db: Annotated[list[Annotated[float, Meta(ge=-50, le=100)]], Meta(max_length=50)] = field(
        default_factory=list
    )
    mute_thresholds: Annotated[list[Annotated[float, Meta(ge=0)]], Meta(max_length=20)] = field(
        default_factory=list
    )
    folds: Annotated[int, Meta(ge=2, le=100)] = 5
    inner_folds: Annotated[int, Meta(ge=2, le=10)] = 3
    copies: Annotated[int, Meta(ge=1, le=20)] = 2
    unseen_share: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    rate: SampleRate
    mfcc: MfccSettings
    relevance: PositiveFloat = 16.0
    max_frames: Annotated[int, Meta(ge=100)] = 1_000_000
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    seeds: Annotated[int, Meta(ge=1, le=50)] = 1
    repeated: Annotated[list[str], Meta(min_length=1)] | None = None
    shards: Annotated[int, Meta(ge=1, le=1024)] | None = None
    skip_bad_files: bool = False
    keep_shortcuts: bool = False
    only: Annotated[list[str], Meta(min_length=1)] | None = None
    export: list[str] = field(default_factory=list)
    subsets: list[SubsetSpec] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    paper_figures: bool | None = None


@dataclass(frozen=True)
class StudyConfig:
    """The top level of a config."""

    study: _FileName
    experiments: Annotated[list[dict[str, object]], Meta(min_length=1, max_length=100)]
    """Each is validated as `ExperimentSettings` after its protocol's defaults are merged in."""
    data: str = "data"

    def __post_init__(self) -> None:
        if self.study.casefold() == "published":
            raise ConfigError(f"study: the name {self.study!r} is reserved for results/published")


def read_config(config_paths: Sequence[Path], overrides: Mapping[str, object]) -> StudyConfig:
    """Merge the files at `config_paths` in order, apply `overrides`, and validate the result.

    YAML would parse `no` as a boolean and `001` as a number. Every scalar is therefore loaded as a
    string, and converted only where the schema expects another type.
    """
    merged_config: dict[str, object] = {}
    for path in config_paths:
        raw_config = load_yaml(path, _StringLoader)
        if not isinstance(raw_config, dict):
            raise ConfigError(f"{path}: expected a mapping with the keys `study` and `experiments`")
        if "experiments" in raw_config:
            # Without this default, the user's results would be written to the demo's directory.
            merged_config["study"] = re.sub(r"\W+", "-", path.stem).strip("-")
        merged_config |= raw_config
    try:
        return validate(merged_config | dict(overrides), StudyConfig, coerce=True)
    except ValidationError as error:
        raise ConfigError(f"{config_paths[-1]}: {error}") from None


def load_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> object:
    """Parse the YAML file at `path` with `loader`. Raise `ConfigError` if that fails."""
    try:
        return yaml.load(path.read_bytes(), loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        location = f"{path}, line {mark.line + 1}" if mark else path
        hint = " YAML is indented with spaces, never tabs." if "'\\t'" in str(error.problem) else ""
        if error.context and error.context_mark and mark and error.context_mark.line != mark.line:
            hint += f" This is {error.context} from line {error.context_mark.line + 1}."
        raise ConfigError(f"{location}: {error.problem}.{hint}") from None
    except (OSError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {error}") from None


def resolve_config_path(path: str, base_directories: Sequence[Path]) -> str:
    """Resolve `path` against the first of `base_directories` that contains it, if any does."""
    normalized_path = Path(path.replace("\\", "/")).expanduser()
    candidates = (directory / normalized_path for directory in base_directories)
    return str(next(filter(Path.exists, candidates), normalized_path))


class _StringLoader(yaml.SafeLoader):
    """A loader that resolves anchors, merges and empty values, and no other implicit type."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key_node.value for key_node, _ in node.value]
        for key_node, _ in node.value:
            if keys.count(key_node.value) > 1:
                raise yaml.MarkedYAMLError(
                    problem=f"duplicate key {key_node.value!r}", problem_mark=key_node.start_mark
                )
        return super().construct_mapping(node, deep)


_StringLoader.yaml_implicit_resolvers = {}
_StringLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), ["<"])
_StringLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^$"), [""])
