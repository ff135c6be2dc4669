"""Convert the options of `train` and `init` to the settings of an experiment."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from earmark.corpus.frequency_range import check_frequency_range
from earmark.corpus.lyrics import INSTRUMENTAL, VOCAL
from earmark.corpus.manifest import parse_manifest
from earmark.corpus.multilabel import is_listed
from earmark.errors import EarmarkError, format_suggestion
from earmark.features.model_files import is_model_file
from earmark.features.pretrained.whisper.languages import get_language_code
from earmark.features.pretrained.whisper.weights import is_extra_installed, require_extra
from earmark.features.selection import resolve_origin
from earmark.validation import validate

logger = logging.getLogger(__name__)

PretrainedNames = str | Path | Sequence[str | Path] | None

YAMNET = "yamnet"
DETECTION_PROTOCOLS = ("event-detection", "sound-detection")
_WHISPER_TINY, _WHISPER_BASE = "openai/whisper-tiny", "openai/whisper-base"
_DEFAULT_PRETRAINED = {
    **{protocol: [YAMNET] for protocol in DETECTION_PROTOCOLS},
    "classification": [YAMNET, _WHISPER_TINY],
    "vocal-detection": [_WHISPER_TINY],
}


@dataclass(frozen=True)
class ExperimentOptions:
    """The keywords that `train` and `write_config` share. `train` documents them."""

    positive: list[str] = field(default_factory=list)
    background: str | None = None
    protocol: str | None = None
    label: str = "label"
    folds: int | None = None
    mixtures: int | None = None
    skip_bad_files: bool = False
    keep_shortcuts: bool = False
    pretrained: list[str] | None = None
    frequency_range: list[float] | None = None

    @classmethod
    def from_keywords(cls, **keywords: object) -> "ExperimentOptions":
        """Validate the keywords. A path stands for a string, and one value for a list."""
        return validate(_convert_paths(keywords), cls, coerce=True)

    @property
    def requests_whisper(self) -> bool:
        """Whether `pretrained` names a model other than YAMNet or a file."""
        return any(name != YAMNET and not is_model_file(name) for name in self.pretrained or [])


def read_labels(manifest: str | Path, column: str) -> set[str]:
    """Return the distinct non-empty values of a manifest's label `column`."""
    if Path(manifest).is_dir():
        raise EarmarkError(
            f"{manifest} is a directory; expected a manifest. "
            "Create one with: earmark import folders DIRECTORY"
        )
    return {row.label for row in parse_manifest(manifest, label=column).rows if row.label}


def has_vocal_labels(labels: Collection[str]) -> bool:
    """Return whether `labels` are exactly `vocal` and `instrumental`, in any letter case."""
    return {label.casefold() for label in labels} == {VOCAL, INSTRUMENTAL}


def build_settings(
    options: ExperimentOptions, labels: Collection[str], single_target_protocol: str
) -> dict[str, object]:
    """Return the experiment's config keys, except `name` and `manifest`. Defaults are omitted.

    Args:
        options: The user's options.
        labels: The manifest's labels, or none if it does not exist yet.
        single_target_protocol: The protocol for one target, where either detection protocol fits.
    """
    protocol = _choose_protocol(options, labels, single_target_protocol)
    targets = _check_targets(options.positive, labels)
    settings = {
        "protocol": protocol,
        "positive": targets[0] if len(targets) == 1 else targets or None,
        "background": options.background and str(Path(options.background).absolute()),
        "frequency_range": _check_frequency_range(options, protocol),
        "label": None if options.label == "label" else options.label,
        "folds": options.folds,
        "mixtures": None if options.mixtures is None else [options.mixtures],
        "working_mixtures": options.mixtures,
        "skip_bad_files": options.skip_bad_files or None,
        "keep_shortcuts": options.keep_shortcuts or None,
        "pretrained": _choose_pretrained(options, protocol),
    }
    return {key: value for key, value in settings.items() if value is not None}


def _convert_paths(value: object) -> object:
    if isinstance(value, dict):
        return {key: _convert_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _choose_protocol(
    options: ExperimentOptions, labels: Collection[str], single_target_protocol: str
) -> str:
    has_detector_option = options.background or options.frequency_range
    if (has_detector_option or options.protocol in DETECTION_PROTOCOLS) and not options.positive:
        raise EarmarkError("A detector requires the label to detect, as in --positive cough.")
    if options.protocol:
        is_file = options.protocol.endswith((".yaml", ".yml"))
        return str(Path(options.protocol).resolve()) if is_file else options.protocol
    if len(options.positive) > 1 or options.background or options.frequency_range:
        return "event-detection"
    if options.positive:
        # Whisper returns one vector for a chunk, and event detection needs one for each frame.
        return "sound-detection" if options.requests_whisper else single_target_protocol
    if has_vocal_labels(labels):
        logger.info("the labels are vocal and instrumental, so the protocol is vocal-detection")
        return "vocal-detection"
    language_count = sum(get_language_code(label) is not None for label in labels)
    if 2 * language_count > len(labels):
        logger.info("the labels are languages, so the protocol is language-id")
        return "language-id"
    logger.info("the protocol is classification, over all labels; --positive LABEL detects one")
    return "classification"


def _check_targets(targets: list[str], labels: Collection[str]) -> list[str]:
    """Return the distinct targets, after checking that each is in one of the cells `labels`."""
    for target in targets:
        if labels and not is_listed(target, labels):
            suggestion = format_suggestion(target, labels)
            raise EarmarkError(f"No row has the label {target!r}. {suggestion}")
    return list(dict.fromkeys(targets))


def _check_frequency_range(options: ExperimentOptions, protocol: str) -> list[float] | None:
    """Return the config's `frequency_range`, or None to omit the key."""
    if options.frequency_range is None:
        return None
    check_frequency_range(options.frequency_range)
    if options.pretrained == [] or not protocol.endswith(("event-detection", ".yaml", ".yml")):
        raise EarmarkError("--frequency-range requires the protocol event-detection, with YAMNet.")
    return options.frequency_range


def _choose_pretrained(options: ExperimentOptions, protocol: str) -> list[str] | None:
    """Return the config's `pretrained`, or None to omit the key."""
    if options.pretrained:
        if options.requests_whisper:
            require_extra()
        return [resolve_origin(name) for name in options.pretrained]
    if options.pretrained is not None:
        # Only event-detection has a pretrained model by default.
        return [] if protocol == "event-detection" else None
    models = _DEFAULT_PRETRAINED.get(protocol, [_WHISPER_BASE])
    if models != [YAMNET] and not is_extra_installed():
        logger.warning('the "pretrained" extra is not installed, so Whisper is not used')
        models = [model for model in models if model == YAMNET]
    if models:
        logger.info("using %s, downloaded once; --no-pretrained disables it", " and ".join(models))
    return models or None
