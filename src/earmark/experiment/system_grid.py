"""Expansion of a protocol's sets into the systems, fusions and detectors that are trained."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

from earmark.errors import format_suggestion
from earmark.experiment.config import ConfigError
from earmark.experiment.protocol import DetectorSpec, FusionSpec, ScoringMode
from earmark.experiment.settings import ResolvedExperiment
from earmark.features.cepstral import parse_feature
from earmark.features.embedding import get_embedding_model_class
from earmark.features.extractor import FeatureSpec
from earmark.training.system import SystemSpec
from earmark.validation import validate

_CUSTOM_SET = "own-systems"
_Axes = Mapping[str, Sequence[object]]
"""The values to combine for each key of a set."""
_DEFAULT_HEAD_AXES: _Axes = {
    "system": ["pretrained"],
    "cost": [10],
    "balanced": [True],
    "variant": ["logistic-head"],
}


class SystemGrid:
    """Everything that an experiment trains, keyed by the names that the rules use as wildcards.

    Attributes:
        system_sets: The systems of each set that is enabled.
        frame_features: The feature of each detector, by detector name.
        selections: The protocol's `choices` whose set is enabled.
        alpha_members: The names of the SVM and the GMM that alpha blends, or an empty list.
    """

    def __init__(self, resolved: ResolvedExperiment) -> None:
        self.settings, self.protocol = resolved.settings, resolved.protocol
        self.variables, self._named_features = resolved.variables, resolved.named_features
        self._fused_set_names: set[str] = set()
        all_sets = {
            name: self._expand_set(name, axes) for name, axes in self.protocol.systems.items()
        }
        all_sets[_CUSTOM_SET] = self._expand_custom_systems()
        if len(self.settings.positive) > 1:  # chunk-level systems detect a single target
            if all_sets[_CUSTOM_SET]:
                raise ConfigError(
                    "a custom classifier or embedding detects one label, but `positive` has "
                    f"{len(self.settings.positive)}"
                )
            all_sets = {name: [] for name in all_sets}
        self._check_set_references(all_sets)
        self.fusions = self._resolve_fusions(all_sets)
        self.detectors = self._resolve_detectors()
        self.frame_features = {
            name: self._named_features[detector.feature]
            for name, detector in self.detectors.items()
        }
        self.system_sets = {
            name: specs for name, specs in all_sets.items() if specs and self._is_enabled(name)
        }
        self.systems = _index_by_name(spec for specs in self.system_sets.values() for spec in specs)
        self.ubms = {spec.ubm.name: spec.ubm for spec in self.systems.values() if spec.ubm}
        self.features = {spec.feature.key: spec.feature for spec in self.systems.values()}
        self.features |= {feature.key: feature for feature in self.frame_features.values()}
        self.selections = {
            name: selection
            for name, selection in self.protocol.choices.items()
            if selection.among in self.system_sets
        }
        self.alpha_members = self._find_alpha_members()

    @property
    def headline_fusions(self) -> list[str]:
        """The fusions that are also evaluated on soundtracks and on unseen classes."""
        return [name for name, fusion in self.fusions.items() if fusion.headline]

    @property
    def exported_names(self) -> list[str]:
        """The models to export: `recommended`, if it is trained, and those listed in `export`."""
        return [*{*self.fusions, *self.detectors} & {"recommended"}, *self.settings.export]

    @property
    def exportable_names(self) -> list[str]:
        """Every fusion, detector and system, and `alpha` if its members are trained."""
        alpha = ["alpha"] if self.alpha_members else []
        return [*self.fusions, *self.detectors, *self.systems, *alpha]

    @property
    def timed_systems(self) -> list[str]:
        """The systems whose CPU time is measured."""
        baseline_systems = [
            spec.name
            for set_name in self.protocol.baseline.get("set", [])
            for spec in self.system_sets.get(set_name, [])
        ]
        fused_systems = self.get_members(*self.fusions)
        return list(dict.fromkeys([*baseline_systems, *fused_systems, *self.alpha_members]))

    def check_exportable(self, name: str) -> None:
        """Raise `ConfigError` unless the model `name` can be written to a model file."""
        if name in self.systems and self.systems[name].classifier:
            raise ConfigError(
                f"{name} cannot be exported: a model file cannot store a custom classifier's code"
            )
        if name not in self.exportable_names:
            suggestion = format_suggestion(name, self.exportable_names)
            raise ConfigError(f"{self.settings.name} has no system named {name!r}. {suggestion}")

    def get_candidates(self, name: str) -> list[list[str]]:
        """Return the alternative member lists of `name`: a fusion, a system or `alpha`."""
        if name not in self.systems:
            self.check_exportable(name)
        if name in self.fusions:
            return self.fusions[name].candidates
        return [[name]] if name in self.systems else [self.alpha_members]

    def get_members(self, *names: str) -> list[str]:
        """Return the names of the systems in any candidate of the models `names`."""
        candidates = (candidate for name in names for candidate in self.get_candidates(name))
        return list(dict.fromkeys(member for candidate in candidates for member in candidate))

    def get_member_specs(self, *names: str) -> list[SystemSpec]:
        """Return the specs of the systems in any candidate of the models `names`."""
        return [self.systems[member] for member in self.get_members(*names)]

    def get_features_by_source(self, source: str, *names: str) -> list[FeatureSpec]:
        """Return the features of the models `names` that have this `FeatureSpec.source`."""
        features = dict.fromkeys(spec.feature for spec in self.get_member_specs(*names))
        return [feature for feature in features if feature.source == source]

    def get_systems_scored_on(self, mode: ScoringMode) -> list[str]:
        """Return the names of the systems in the sets whose `scored_on` is `mode`."""
        system_names = (
            spec.name
            for set_name, specs in self.system_sets.items()
            if self.get_scoring_mode(set_name) == mode
            for spec in specs
        )
        return list(dict.fromkeys(system_names))

    def get_tuning_conditions(self, system: str, scheme: str = "inner") -> list[str]:
        """Return the conditions that `system` is cross-validated on under `scheme`.

        Selection and calibration use these scores, so the result never includes test noise.
        """
        fused_specs = self.get_member_specs(*self.fusions) if scheme == "inner" else []
        conditions = {"clean"}
        if self.systems[system] in fused_specs:
            conditions.update(*(spec.conditions for spec in fused_specs))
        return sorted(conditions)

    def get_scoring_mode(self, set_name: str) -> ScoringMode:
        """Return the `scored_on` value of the set `set_name`, which defaults to `clips`."""
        [mode] = self.protocol.systems.get(set_name, {}).get("scored_on", ["clips"])
        location = f"systems, {set_name}, scored_on"
        return validate(mode, ScoringMode, location=location)  # type: ignore[arg-type]

    def _expand_set(self, set_name: str, set_axes: _Axes) -> list[SystemSpec]:
        """Return one system for each combination of the values in `set_axes`."""
        default_axes = {key: [self.variables[key]] for key in ("relevance", "max_frames", "seed")}
        axes = {**default_axes, **set_axes}
        axes.pop("scored_on", None)
        location = f"{self.settings.protocol}: systems, {set_name}"
        specs = []
        for values in product(*axes.values()):
            raw_spec = dict(zip(axes, values, strict=True))
            mute_threshold = raw_spec.pop("mute", 0)
            if "feature" in raw_spec:
                name = str(raw_spec["feature"])
                feature = self._named_features.get(name) or FeatureSpec(parse_feature(name).name)
                raw_spec["feature"] = vars(feature) | {"mute": mute_threshold}
                if feature.source == "own" or self.get_scoring_mode(set_name) == "soundtracks":
                    raw_spec["uniform"] = False
            specs.append(validate(raw_spec, SystemSpec, coerce=True, location=location))
        return list(dict.fromkeys(specs))

    def _expand_custom_systems(self) -> list[SystemSpec]:
        embeddings = [name for name, feature in self._named_features.items() if feature.embedding]
        # A custom embedding gets the same head as the pretrained models, to be comparable.
        head_axes = self.protocol.systems.get("pretrained", _DEFAULT_HEAD_AXES)
        specs = self._expand_set(_CUSTOM_SET, {**head_axes, "feature": embeddings})
        for classifier in self.settings.own_classifiers:
            axes: _Axes = {
                "each_vector": [classifier.each_vector],
                "training": [classifier.training],
                "uniform": [classifier.uniform],
                "system": ["own"],
                "variant": [classifier.name],
                "classifier": [classifier.file],
                "feature": classifier.features,
            }
            specs += self._expand_set(_CUSTOM_SET, axes)
        return specs

    def _check_set_references(self, set_names: Iterable[str]) -> None:
        valid_names = [*set_names, *self.protocol.combinations, *self.protocol.detectors]
        for key, names in (("repeated", self.settings.repeated), ("only", self.settings.only)):
            for name in names or []:
                if name not in valid_names:
                    suggestion = format_suggestion(name, valid_names)
                    raise ConfigError(f"{key}: unknown set {name!r}. {suggestion}")

    def _resolve_fusions(self, sets: Mapping[str, list[SystemSpec]]) -> dict[str, FusionSpec]:
        """Return the enabled fusions, with system names in place of set names."""
        custom_names = {spec.name for specs in sets.values() for spec in specs if spec.is_custom}
        fusions = {}
        for name, fusion in self.protocol.combinations.items():
            # Drop a candidate with an empty set, such as `pretrained` when no model is configured.
            set_lists = [names for names in fusion.candidates if all(map(sets.get, names))]
            is_duplicate = fusion.needs and not sets[fusion.needs]
            if not set_lists or is_duplicate or not self._is_selected(name):
                continue
            # The recommended model must load without custom code.
            excluded_names = custom_names if name == "recommended" else set()
            candidates = [
                [member for member in _list_names(sets, set_names) if member not in excluded_names]
                for set_names in set_lists
            ]
            optional_members = _list_names(sets, fusion.some_of)
            singles_and_pairs = [
                list(members) for size in (1, 2) for members in combinations(optional_members, size)
            ]
            candidates += [members for members in singles_and_pairs if members not in candidates]
            fusions[name] = replace(fusion, candidates=candidates)
            self._fused_set_names.update(*set_lists, fusion.some_of)
        return fusions

    def _resolve_detectors(self) -> dict[str, DetectorSpec]:
        """Return the enabled detectors. `background` and `recordings` are true only if usable."""
        detectors = {}
        for name, spec in self.protocol.detectors.items():
            required_key = "background" if spec.whole_files else spec.needs
            if required_key and not getattr(self.settings, required_key):
                continue
            if self._is_selected(name):
                feature = self._named_features.get(spec.feature) or FeatureSpec(spec.feature)
                get_embedding_model_class(feature)  # raises if the feature has no frame embeddings
                has_background = bool(self.settings.background) and not spec.whole_files
                detectors[name] = replace(
                    spec,
                    background=spec.background and has_background,
                    recordings=spec.recordings and not spec.whole_files,
                )
        return detectors

    def _is_selected(self, name: str) -> bool:
        return not self.settings.only or name in self.settings.only

    def _is_enabled(self, set_name: str) -> bool:
        if self.get_scoring_mode(set_name) == "soundtracks" and not self.settings.soundtracks:
            return False
        return self._is_selected(set_name) or set_name in {*self._fused_set_names, _CUSTOM_SET}

    def _find_alpha_members(self) -> list[str]:
        members = [
            spec.name
            for _, selector in sorted(self.protocol.alpha.items(), reverse=True)  # the SVM first
            for set_name in selector.get("set", [])
            for spec in self.system_sets.get(set_name, [])
            if spec.feature.name in selector.get("feature", [])
        ]
        return members if len(members) == 2 else []


def _list_names(sets: Mapping[str, list[SystemSpec]], set_names: Iterable[str]) -> list[str]:
    return [spec.name for set_name in set_names for spec in sets[set_name]]


def _index_by_name(specs: Iterable[SystemSpec]) -> dict[str, SystemSpec]:
    specs_by_name: dict[str, SystemSpec] = {}
    for spec in specs:
        if specs_by_name.setdefault(spec.name, spec) != spec:
            raise ConfigError(
                f"two different systems are named {spec.name}. Change the `variant` of one"
            )
    return specs_by_name
