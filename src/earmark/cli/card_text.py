"""Format a model card's held-out metrics, as `train` and `info` print them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from earmark.errors import EarmarkError
from earmark.features.normalization import ConfoundNormalization
from earmark.inference.card import Measurement, ModelCard
from earmark.inference.header import decode_header

_METRIC_NAMES = {
    "segment-f1": "segment F1",
    "event-f1": "event F1",
    "psds": "PSDS (DCASE scenario 1)",
    "average-precision": "average precision",
    "segment-prevalence": "chance-level average precision",
    "eer": "equal error rate (%)",
    "aer": "classification error (%)",
    "majority-aer": "majority-class error (%)",
    "shortcut-eer:all": "metadata baseline EER (%)",
    "shortcut-aer:all": "metadata baseline error (%)",
    "auc": "area under the ROC curve",
    "cllr": "Cllr (bits)",
    "cavg": "Cavg (%)",
    "calibration-error": "calibration error (%)",
    "coverage": "known-class coverage (%)",
    "error-when-answered": "error on accepted clips (%)",
    "forced-aer": "closed-set error (%)",
    "confident": "answers with p > 0.8 (%)",
    "confident-aer": "error of those answers (%)",
    "turn-recall": "turns found within 2 s (%)",
    "absent-found": "false positive rate (%)",
    "event-recall": "event recall (%)",
    "false-alarms-per-hour": "false alarms per hour",
    "clean-time-flagged": "negative audio flagged (%)",
    "unseen-rejected": "unseen-class rejection (%)",
}
_EVENT_METRICS = (
    *("segment-f1", "event-f1", "psds", "average-precision", "segment-prevalence"),
    *("event-recall", "false-alarms-per-hour"),
)
_RECORDINGS_CONDITION = "recordings"
_SYNTHETIC_CONDITION_PREFIXES = ("mixed", "soundtrack", "white-", "recorded-", "mean-")
# Other conditions show only their main metric and their event metrics.
_DETAILED_CONDITIONS = (_RECORDINGS_CONDITION, "clean", "mixed", "unseen-class")
_PROPERTY_NAMES = {"rate": "sample rate", "codec": "codec", "length": "duration", "level": "level"}
# A property is a shortcut if its baseline's error is below this fraction of chance level.
_SHORTCUT_ERROR_FRACTION = 0.8


def format_metrics(card: ModelCard) -> Iterator[str]:
    """Yield the lines that give the held-out metrics, how they were measured, and any shortcuts."""
    if not card.measured:
        yield "The model's error was not measured."
        return
    test_set = card.provenance.get("measured_on", "held-out clips")
    audio_kind = " of synthetic audio" if card.provenance.get("generated") else ""
    split = card.provenance.get("split", "group")
    if split == "file":
        yield "The manifest has no group column. If files share a source, these errors are too low."
    yield f"Measured on {test_set}{audio_kind}, split by {split}, with 95% intervals:"
    width = max(len(_format_condition(condition)) for condition in card.measured)
    for condition in sorted(card.measured, key=_is_recordings_condition, reverse=True):
        label, metrics = _format_condition(condition), card.measured[condition]
        for name in _select_metrics(condition, metrics):
            yield f"  {label:{width}}  {format_measurement(name, metrics[name])}"
    if any(map(_is_recordings_condition, card.measured)):
        yield "recordings: held-out annotated recordings, scanned whole. Segments are 1 s long. An"
        yield "event matches if its onset is within 0.2 s, and its offset within 0.2 s or 20%."
    if any(name.startswith("shortcut") for metrics in card.measured.values() for name in metrics):
        yield "The metadata baseline uses only a clip's sample rate, codec, duration and level."
    if negative_audio := card.provenance.get("false_alarms_in"):
        yield "clean: the labelled clips, unmodified. mixed: synthetic mixes of held-out clips and"
        yield f"other audio at -3 to 15 dB SNR, with false alarms counted in {negative_audio}."
        if "background" not in str(negative_audio):
            yield "Your audio may have more false alarms: train with --background to measure them."
    yield from _format_background_positives(card)
    yield from _format_shortcuts(card)


def _format_background_positives(card: ModelCard) -> Iterator[str]:
    probable_counts = card.provenance.get("probable_positives")
    confirmed_counts = card.provenance.get("confirmed_positives")
    if isinstance(probable_counts, dict) and isinstance(confirmed_counts, dict):
        for target, count in probable_counts.items():
            yield (
                f"Events of {target} in the background, which the threshold ignores: "
                f"{count} probable, {confirmed_counts.get(target, 0)} confirmed by verdicts."
            )


def format_metric_name(metric: str) -> str:
    """Return the display name, with its unit, of a metric of `metrics.csv`."""
    kind, _, class_name = metric.partition(":")
    if kind in ("recall", "precision"):
        return f"{kind} of {class_name} (%)"
    return _METRIC_NAMES.get(metric, metric)


def format_measurement(metric: str, measurement: Measurement) -> str:
    """Return a metric's display name, its value, and its interval if it has one."""
    line = f"{format_metric_name(metric):32} {_format_value(measurement['value']):>6}"
    if "low" in measurement and "high" in measurement:
        line += f"  ({_format_value(measurement['low'])} to {_format_value(measurement['high'])})"
    return line


def _format_value(value: float) -> str:
    """Return three significant digits, without an exponent for thousands."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _strip_target(condition: str) -> str:
    return condition.rpartition(":")[2]


def _is_recordings_condition(condition: str) -> bool:
    return _strip_target(condition) == _RECORDINGS_CONDITION


def _format_condition(condition: str) -> str:
    is_synthetic = _strip_target(condition).startswith(_SYNTHETIC_CONDITION_PREFIXES)
    return f"{condition} (synthetic)" if is_synthetic else condition


def _select_metrics(condition: str, metrics: Mapping[str, Measurement]) -> list[str]:
    if _is_recordings_condition(condition):
        metrics = {name: metrics[name] for name in (*_EVENT_METRICS, *metrics) if name in metrics}
    if _strip_target(condition) in _DETAILED_CONDITIONS:
        return [
            name for name in metrics if name in _METRIC_NAMES or not name.startswith("shortcut")
        ]
    main_metric = "eer" if "eer" in metrics else "aer"
    return [name for name in metrics if name == main_metric or name in _EVENT_METRICS]


def _format_shortcuts(card: ModelCard) -> Iterator[str]:
    lines = []
    for condition, metrics in card.measured.items():
        target = condition.rpartition(":")[0]
        subject = f"the classes of {target}" if target else "the classes"
        errors = _find_shortcuts(metrics, _PROPERTY_NAMES) or _find_shortcuts(
            metrics, {"all": "sample rate, codec, duration and level combined"}
        )
        lines += [
            f"Shortcut: {subject} differ in {name}. "
            f"A baseline on that alone has {error:.3g}% error."
            for name, error in errors.items()
        ]
    yield from lines
    with suppress(EarmarkError):  # A model file's provenance is not validated.
        normalization = decode_header(card.provenance.get("uniform", {}), ConfoundNormalization)
        if description := normalization.format_description():
            yield f"{description} --keep-shortcuts disables this."
    if lines:
        yield "A shortcut may lower the errors above. Add clips in which it does not hold."


def _find_shortcuts(
    metrics: Mapping[str, Measurement], property_names: Mapping[str, str]
) -> dict[str, float]:
    """Return the error of each property's baseline that is clearly better than chance."""
    majority_error = metrics.get("majority-aer", {}).get("value", 0)
    chance_levels = {"shortcut-eer": 50, "shortcut-aer": majority_error}
    errors = {}
    for metric, measurement in metrics.items():
        kind, _, key = metric.partition(":")
        chance_level = chance_levels.get(kind, 0)
        if (
            key in property_names
            and measurement["value"] < _SHORTCUT_ERROR_FRACTION * chance_level
            and measurement.get("high", 0) < chance_level
        ):
            errors[property_names[key]] = measurement["value"]
    return errors
