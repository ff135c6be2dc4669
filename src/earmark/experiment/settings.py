"""Merging an experiment's config over its protocol's defaults, and deriving the `$variables`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import msgspec

from earmark.corpus.frequency_range import check_frequency_range
from earmark.errors import EarmarkError
from earmark.experiment.config import (
    CompositionSpec,
    ConfigError,
    CustomClassifierConfig,
    ExperimentSettings,
    resolve_config_path,
)
from earmark.experiment.protocol import ProtocolSpec, ProtocolTemplate
from earmark.features.cepstral import parse_feature
from earmark.features.extractor import FeatureSpec, slugify
from earmark.features.model_files import split_origin
from earmark.features.selection import (
    CEPSTRAL_FRAME_FEATURE,
    DENSE_FEATURE,
    choose_frame_feature,
    has_model_file,
    resolve_pretrained_feature,
)
from earmark.training.task import Task
from earmark.validation import validate

_SETTING_KEYS = frozenset(field.name for field in fields(ExperimentSettings))
_PATH_KEYS = ("manifest", "soundtracks", "noise", "background", "verdicts")


@dataclass(frozen=True)
class ResolvedExperiment:
    """An experiment's validated settings, and its protocol with those settings substituted."""

    settings: ExperimentSettings
    protocol: ProtocolSpec
    variables: dict[str, object]
    """The value of each `$name` in the protocol and its report. Features appear as names."""
    named_features: dict[str, FeatureSpec]
    """The features that belong to no cepstral family, by name."""


def resolve_experiment(
    raw_config: Mapping[str, object], base_directories: Sequence[Path]
) -> ResolvedExperiment:
    """Validate `raw_config`, an entry of `experiments`, and apply it to its protocol.

    Relative paths are resolved against `base_directories`, in order.
    """
    raw_config = {
        key: value
        for key, value in raw_config.items()
        if value is not None or key not in _SETTING_KEYS
    }
    if not isinstance(protocol_name := raw_config.get("protocol"), str):
        raise ConfigError("`protocol` must be a name or a path, as in `protocol: sound-detection`")
    template = ProtocolTemplate(protocol_name, base_directories)
    # A protocol's `settings` may also define variables that are not config keys.
    local_variables = {
        key: value
        for key, value in template.default_settings.items()
        if key in template.variable_names and key not in _SETTING_KEYS
    }
    defaults = {
        key: value for key, value in template.default_settings.items() if key not in local_variables
    }
    settings = _merge_settings(defaults, raw_config, base_directories)

    custom_features = _resolve_custom_features(settings, base_directories)
    pretrained_features = _resolve_pretrained_features(settings, base_directories)
    pretrained_names = list(pretrained_features)
    first_pretrained = next(iter(pretrained_names), CEPSTRAL_FRAME_FEATURE.name)
    dense_features = {DENSE_FEATURE.name: DENSE_FEATURE} if "yamnet" in settings.pretrained else {}
    frame_feature = choose_frame_feature([*pretrained_features.values()])
    if settings.frequency_range and has_model_file(frame_feature):
        raise ConfigError("`frequency_range` requires `pretrained` to be yamnet alone")
    variables = {
        **local_variables,
        **msgspec.to_builtins(settings),
        **_get_feature_variables(settings, raw_config, custom_features),
        "pretrained": pretrained_names,
        "pretrained_but_last": pretrained_names[:-1],
        "largest_mixtures": settings.mixtures[-1],
        "positive": ", ".join(settings.positive),
        "first_pretrained": first_pretrained,
        "frame_feature": frame_feature.name,
    }
    protocol = template.substitute_variables(variables)
    _check_settings_apply(raw_config, template, protocol, settings)

    if duplicate_names := custom_features.keys() & pretrained_features.keys():
        raise ConfigError(
            f"own_features: {min(duplicate_names)!r} is the name of a pretrained model"
        )
    named_features = {
        CEPSTRAL_FRAME_FEATURE.name: CEPSTRAL_FRAME_FEATURE,
        frame_feature.name: frame_feature,
        **dense_features,
        **custom_features,
        **pretrained_features,
    }
    classifiers = [
        _resolve_custom_classifier(classifier, named_features, base_directories)
        for classifier in settings.own_classifiers
    ]
    settings = replace(settings, own_classifiers=classifiers)
    return ResolvedExperiment(settings, protocol, variables, named_features)


def _merge_settings(
    defaults: Mapping[str, object],
    raw_config: Mapping[str, object],
    base_directories: Sequence[Path],
) -> ExperimentSettings:
    """Validate `raw_config` over `defaults`, resolve its paths and sort its numeric lists."""
    merged_config = {**defaults, **raw_config}
    default_mfcc, configured_mfcc = defaults.get("mfcc", {}), raw_config.get("mfcc", {})
    if isinstance(default_mfcc, dict) and isinstance(configured_mfcc, dict):
        merged_config["mfcc"] = default_mfcc | configured_mfcc
    settings = validate(merged_config, ExperimentSettings, coerce=True)

    resolved_sources: dict[str, object] = {
        key: resolve_config_path(path, base_directories)
        for key in _PATH_KEYS
        if isinstance(path := getattr(settings, key), str)
    }
    soundtracks = settings.soundtracks
    if isinstance(soundtracks, CompositionSpec) and isinstance(soundtracks.over, str):
        background_path = resolve_config_path(soundtracks.over, base_directories)
        resolved_sources["soundtracks"] = replace(soundtracks, over=background_path)
    mixtures, working_mixtures = sorted(set(settings.mixtures)), settings.working_mixtures
    if "working_mixtures" not in raw_config:
        working_mixtures = min(working_mixtures, mixtures[-1])
    return replace(
        msgspec.convert(vars(settings) | resolved_sources, ExperimentSettings),
        mixtures=mixtures,
        working_mixtures=working_mixtures,
        snr_db=sorted(set(settings.snr_db), reverse=True),
    )


def _check_settings_apply(
    raw_config: Mapping[str, object],
    template: ProtocolTemplate,
    protocol: ProtocolSpec,
    settings: ExperimentSettings,
) -> None:
    """Reject settings that the protocol would silently ignore."""
    is_detection = Task(protocol.task, protocol.pooling).is_detection
    if is_detection and not settings.positive:
        raise ConfigError(
            "`positive` must name the label to detect, as in `positive: objectionable`"
        )
    if len(settings.positive) > 1 and not protocol.detectors:
        raise ConfigError(
            f"`positive` has {len(settings.positive)} labels, but the protocol {settings.protocol} "
            "detects one label. Use event-detection for several"
        )
    is_applicable = {
        "positive": is_detection,
        "soundtracks": "mute_thresholds" in template.default_settings or bool(protocol.detectors),
        **dict.fromkeys(
            ("background", "verdicts", "labeled_time_only", "frequency_range"),
            bool(protocol.detectors),
        ),
        **{
            key: key in template.default_settings
            for key in ("mute_thresholds", "sweep_features", "sdc_sweep", "unseen_share")
        },
    }
    for key in raw_config:
        if not is_applicable.get(key, True):
            raise ConfigError(f"`{key}` is not supported by the protocol {settings.protocol}")
    if settings.frequency_range is not None:
        check_frequency_range(settings.frequency_range)
    if settings.repeated and settings.seeds == 1:
        raise ConfigError("`repeated` requires `seeds` to be greater than 1, as in `seeds: 5`")
    if settings.noise and not settings.snr_db:
        raise ConfigError("`noise` requires at least one SNR, as in `snr_db: [10, 5]`")


def _get_feature_variables(
    settings: ExperimentSettings,
    raw_config: Mapping[str, object],
    custom_features: Mapping[str, FeatureSpec],
) -> dict[str, object]:
    """Return the variables that list frame-level features, by their canonical names."""
    custom_names = [name for name, feature in custom_features.items() if not feature.embedding]

    def normalize_names(raw_names: Sequence[str]) -> list[str]:
        names = dict.fromkeys(
            name if name in custom_features else parse_feature(name).name
            for name in _rejoin_feature_names(raw_names)
        )
        return [name for name in names if name not in custom_features or name in custom_names]

    features = normalize_names(settings.features)
    sweep_features = normalize_names(settings.sweep_features)
    if not features:
        raise ConfigError("features: the baseline requires a feature that is not an embedding")
    if "sweep_features" not in raw_config:
        sweep_features = [name for name in sweep_features if name in features] or features[:1]
    elif not sweep_features:
        raise ConfigError("sweep_features: expected at least one feature that is not an embedding")
    return {
        "features": list(dict.fromkeys([*features, *custom_names])),
        "sweep_features": list(dict.fromkeys([*sweep_features, *custom_names])),
        "sdc_sweep": normalize_names(settings.sdc_sweep),
        "first_feature": features[0],
        "first_sweep_feature": sweep_features[0],
    }


def _rejoin_feature_names(items: Sequence[str]) -> list[str]:
    """Rejoin names that YAML split at their commas: an unquoted `[SDC7,1,3,7]` is four items."""
    names: list[str] = []
    for item in items:
        if names and item[:1].isdigit():
            names[-1] += f",{item}"
        else:
            names.append(item)
    return names


def _resolve_custom_features(
    settings: ExperimentSettings, base_directories: Sequence[Path]
) -> dict[str, FeatureSpec]:
    features = {}
    for entry in settings.own_features:
        path = resolve_config_path(entry.file, base_directories)
        if not Path(path).is_file():
            raise ConfigError(f"own_features: {path} does not exist")
        if _is_built_in_feature(entry.name):
            raise ConfigError(f"own_features: {entry.name!r} is the name of a built-in feature")
        features[entry.name] = FeatureSpec(
            entry.name, source="own", origin=path, embedding=entry.embedding
        )
    return features


def _resolve_custom_classifier(
    classifier: CustomClassifierConfig,
    named_features: Mapping[str, FeatureSpec],
    base_directories: Sequence[Path],
) -> CustomClassifierConfig:
    """Return `classifier` with its path resolved, and its features named as in metrics.csv."""
    path = resolve_config_path(classifier.file, base_directories)
    if not Path(path).is_file():
        raise ConfigError(f"own_classifiers: {path} does not exist")
    valid_names = [name for name, feature in named_features.items() if feature.source != "frames"]
    feature_names = []
    for raw_name in _rejoin_feature_names(classifier.features):
        if (name := slugify(Path(split_origin(raw_name)[0]).name)) in valid_names:
            feature_names.append(name)
        elif _is_built_in_feature(raw_name):
            feature_names.append(raw_name)
        else:
            raise ConfigError(
                f"own_classifiers: unknown feature {raw_name!r}; expected a built-in feature, or "
                "an entry of `pretrained` or `own_features`"
            )
    return replace(classifier, file=path, features=feature_names)


def _is_built_in_feature(name: str) -> bool:
    try:
        return bool(parse_feature(name))
    except EarmarkError:
        return False


def _resolve_pretrained_features(
    settings: ExperimentSettings, base_directories: Sequence[Path]
) -> dict[str, FeatureSpec]:
    features: dict[str, FeatureSpec] = {}
    for name_or_path in dict.fromkeys(settings.pretrained):
        feature = resolve_pretrained_feature(
            name_or_path, lambda path: resolve_config_path(path, base_directories)
        )
        if (name := feature.name) in features:
            raise ConfigError(f"pretrained: two models have the same name, {name!r}")
        if feature.is_whisper:
            layers = tuple(sorted(set(settings.whisper_layers)))
            feature = replace(feature, precision=settings.whisper_precision, layers=layers)
        features[name] = feature
    return features
