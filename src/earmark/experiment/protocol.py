"""The schema of a protocol: what to train, fuse and compare. The files are in workflow/protocols.

The field names of these dataclasses are the protocol's keys.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from earmark.errors import format_suggestion
from earmark.experiment.config import ConfigError, load_yaml, resolve_config_path
from earmark.experiment.selectors import Selector
from earmark.experiment.workflow_files import WORKFLOW_DIRECTORY
from earmark.training.task import Pooling, Task, TaskKind
from earmark.validation import ValidationError, validate

ScoringMode = Literal["clips", "soundtracks", "random-split"]
MetricName = Literal["eer", "aer"]


@dataclass(frozen=True)
class SelectionSpec:
    """Selection of the best system in the set `among`, for each value of the columns `per`."""

    among: str
    per: list[Literal["system", "variant", "feature", "mixtures"]] = field(default_factory=list)


@dataclass(frozen=True)
class FusionSpec:
    """A fusion, whose members are selected from `candidates` by their held-out scores."""

    system: str
    variant: str
    candidates: list[list[str]]
    """Lists of set names in a protocol, which `SystemGrid` expands to lists of system names."""
    some_of: list[str] = field(default_factory=list)
    """Sets whose systems are also candidates, singly and in pairs."""
    needs: str | None = None
    """A set that must not be empty, because the fusion would then duplicate another."""
    headline: bool = False
    """Whether the fusion is also evaluated on soundtracks and on unseen classes."""


@dataclass(frozen=True)
class DetectorSpec:
    """An event detector for each target, which scores short frames."""

    feature: str
    """`cepstra`, or a pretrained model that returns frame embeddings."""
    variant: str
    system: str = "detector"
    background: bool = True
    """Whether to train with the experiment's `background`, if there is one."""
    mixed: bool = True
    """Whether to train on clips mixed into other audio, rather than on unmixed clips only."""
    whole_files: bool = False
    """Whether to train only on weakly labelled files: minutes of background that contain clips."""
    recordings: bool = True
    """Whether to train on annotated recordings in place, rather than on each row as a clip."""
    fixed_extents: bool = True
    """Whether event boundaries are independent of the threshold, rather than set by hysteresis."""
    needs: Literal["background", "pretrained"] | None = None
    """A config key without which the detector cannot be trained, or would duplicate another."""


@dataclass(frozen=True)
class ComparisonSpec:
    """The hypothesis `text`: the systems in `better` have a lower error than those in `worse`."""

    text: str
    better: Selector
    worse: Selector
    conditions: list[str] = field(default_factory=lambda: ["clean"])


@dataclass(frozen=True, kw_only=True)
class ProtocolSpec:
    """A protocol whose variables have been substituted."""

    task: TaskKind
    metric: MetricName
    pooling: Pooling
    report: str
    systems: dict[str, dict[str, list[object]]]
    """For each set, the values of each `SystemSpec` field to combine, and its `scored_on`."""
    baseline: Selector
    choices: dict[str, SelectionSpec] = field(default_factory=dict)
    alpha: dict[Literal["svm", "gmm"], Selector] = field(default_factory=dict)
    combinations: dict[str, FusionSpec] = field(default_factory=dict)
    detectors: dict[str, DetectorSpec] = field(default_factory=dict)
    claims: list[ComparisonSpec] = field(default_factory=list)
    ablation: list[ComparisonSpec] = field(default_factory=list)

    def __post_init__(self) -> None:
        referenced_sets = [selection.among for selection in self.choices.values()]
        for fusion in self.combinations.values():
            referenced_sets += [name for candidate in fusion.candidates for name in candidate]
            referenced_sets += [*fusion.some_of, fusion.needs] if fusion.needs else fusion.some_of
        for name in referenced_sets:
            if name not in self.systems:
                raise ConfigError(f"unknown set {name!r}. {format_suggestion(name, self.systems)}")
        if not (WORKFLOW_DIRECTORY / "report" / self.report).is_file():
            report_names = (path.name for path in WORKFLOW_DIRECTORY.glob("report/*.yaml"))
            suggestion = format_suggestion(self.report, report_names)
            raise ConfigError(f"unknown report {self.report!r}. {suggestion}")
        if duplicate_names := self.detectors.keys() & {*self.systems, *self.combinations}:
            raise ConfigError(
                f"detectors: the name {min(duplicate_names)!r} is already used in `systems` or "
                "`combinations`"
            )
        requires_detection = self.detectors or (self.metric, self.pooling) != ("aer", "mean")
        if requires_detection and not Task(self.task, self.pooling).is_detection:
            raise ConfigError(
                "`detectors`, `metric: eer` and any `pooling` other than mean require "
                f"`task: detection`, got `task: {self.task}`"
            )


class ProtocolTemplate:
    """A protocol file whose `$variables` have not been substituted.

    Args:
        name: The name of a packaged protocol, or the path of a custom YAML file.
        base_directories: The directories that a relative path is resolved against.

    Attributes:
        default_settings: The file's `settings` section.
        variable_names: The variables that the rest of the file refers to, without the `$`.
    """

    def __init__(self, name: str, base_directories: Sequence[Path]) -> None:
        packaged_paths = {path.stem: path for path in WORKFLOW_DIRECTORY.glob("protocols/*.yaml")}
        if name.endswith((".yaml", ".yml")):
            self.path = Path(resolve_config_path(name, base_directories))
        elif name in packaged_paths:
            self.path = packaged_paths[name]
        else:
            suggestion = format_suggestion(name, packaged_paths)
            raise ConfigError(f"unknown protocol {name!r}. {suggestion}")
        raw_protocol = load_yaml(self.path)
        if not isinstance(raw_protocol, dict) or not isinstance(raw_protocol.get("settings"), dict):
            raise ConfigError(
                f"{self.path}: expected a mapping with the keys `settings` and `systems`"
            )
        self.default_settings: dict[str, object] = raw_protocol.pop("settings")
        self.variable_names = set(re.findall(r"\$(\w+)", repr(raw_protocol)))
        self._raw_protocol = raw_protocol

    def substitute_variables(self, variables: Mapping[str, object]) -> ProtocolSpec:
        """Replace each `$name` by `variables[name]`, and return the validated protocol."""

        def substitute_node(node: object) -> object:
            if isinstance(node, dict):
                return {key: substitute_node(child) for key, child in node.items()}
            if isinstance(node, list):
                return [substitute_node(child) for child in node]
            if not isinstance(node, str) or not re.fullmatch(r"\$\w+", node):
                return node
            name = node.removeprefix("$")
            if name not in variables:
                suggestion = format_suggestion(name, variables)
                raise ValidationError([f"unknown variable {node}. {suggestion}"])
            return variables[name]

        try:
            return validate(substitute_node(self._raw_protocol), ProtocolSpec, coerce=True)
        except ValidationError as error:
            raise ConfigError(f"{self.path}: {error}") from None
