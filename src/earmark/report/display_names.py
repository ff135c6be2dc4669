"""Display names of systems and conditions, and the caveats that must accompany them."""

import re
from collections.abc import Iterable, Sequence
from string import Template

from earmark.experiment.results.plan import ExperimentInfo
from earmark.experiment.selectors import CUSTOM_FEATURE_VARIANT, MetricRow, is_custom
from earmark.report.results import ExperimentResults, Spec

SYNTHETIC_DATA_CAVEAT = "Synthetic data: the results do not apply to real recordings."
COMPOSED_SOUNDTRACKS_CAVEAT = (
    "The soundtracks are composed from clips, so their metrics are only illustrative."
)
_FILE_SPLIT_CAVEAT = (
    "Split by file: the manifest has no groups. If files share a speaker or source, "
    "the error rates are underestimated."
)
_MIXES_CAVEAT = "Mixes are generated as in training, from held-out audio, at -3 to 15 dB."
_LABELED_TIME_CAVEAT = "Only the labelled time of each recording is scored."
_SYNTHETIC_NOISE_CAVEAT = "The “recorded” noise is synthetic in this experiment."
_FIRST_SEED_NOTE = "Counts and curves are from the first of {} seeds."

_DEFAULT_VARIANTS = ("", "paper", "default")
_SYSTEM_NAMES = {
    "gmm": "GMM",
    "gmm-ubm": "GMM-UBM",
    "detector": "Frame detector",
    "svm": "SVM",
    "ls-svm": "LS-SVM",
    "i-vector": "i-vector",
    "pretrained": "Trained head",
    "pretrained-guess": "Zero-shot prediction",
    "shortcut": "Metadata baseline",
}
_TUNING_NAMES = {
    "test": "tuned on test",
    "other-folds": "selected on the other folds",
    "dev": "selected on dev",
}
_CONDITION_PATTERNS = {
    r"recordings": "held-out annotated recordings",
    r"mixed": "held-out clips mixed into other audio",
    r"mean-clean-white": "clean and white noise, mean",
    r"mean-(\w+)": r"\1 noise, mean",
    r"(white|recorded)-(.+)dB": r"\1 noise, \2 dB",
    r"soundtrack-mute(.+)": r"soundtracks, mute threshold \1",
    r"soundtrack-best": "soundtracks, best mute threshold",
    r"soundtrack-scan": "soundtracks, default threshold",
    r"soundtrack-scan-fa(.+)": r"soundtracks, threshold for a false-alarm rate of \1",
}


def is_sweep_selection(row: MetricRow) -> bool:
    """Return whether `row` is the best of a sweep, selected either on test or on held-out data."""
    return row["tuned_on"] in _TUNING_NAMES and row["feature"] != "several"


def format_system_name(row: MetricRow) -> str:
    """Return the display name of the system of `row`, such as `GMM on TD (8 mixtures)`."""
    kind = _SYSTEM_NAMES.get(row["system"], capitalize_first(row["system"]))
    details = [f"{row['mixtures']} mixtures"] if row["mixtures"] else []
    variant = row["variant"].removeprefix(CUSTOM_FEATURE_VARIANT).lstrip("+")
    if row["system"] == "own":
        kind = row["variant"]
    elif variant not in _DEFAULT_VARIANTS:
        details.append(variant)
    feature = "" if row["feature"] == "several" else f" on {_format_feature_name(row)}"
    return kind + feature + (f" ({', '.join(details)})" if details else "")


def get_origin(block: Spec, row: MetricRow) -> str:
    """Return the `origin` of `block`, or `Custom` if that would misattribute a custom system."""
    origin = block.get("origin", "")
    is_attributed = origin == "earmark" or "paper" in origin.lower()
    return "Custom" if is_custom(row) and is_attributed else origin


def format_condition_name(condition: str, info: ExperimentInfo) -> str:
    """Return the display name of `condition`, such as `white noise, 5 dB`."""
    for pattern, template in _CONDITION_PATTERNS.items():
        if match := re.fullmatch(pattern, condition):
            return match.expand(template).replace("soundtracks", _get_soundtracks_name(info))
    return condition


def format_snrs(info: ExperimentInfo) -> str:
    """Return the SNRs of the experiment's noise conditions, such as `15, 10 and 5 dB`."""
    matches = (re.fullmatch(r"white-(.+)dB", condition) for condition in info.conditions)
    return f"{format_list([match[1] for match in matches if match])} dB"


def format_list(items: Sequence[str]) -> str:
    """Return `items` as an English list, such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_row_label(template: str | None, results: ExperimentResults, row: MetricRow) -> str:
    """Return the label of `row` from `template`, which defaults to the system's name.

    The label of a sweep's best system always states how it was selected.
    """
    if not template or (is_custom(row) and "paper" in template):
        template = "$system"
    label = render_template(template, results, row)
    return f"{label}, {_TUNING_NAMES[row['tuned_on']]}" if is_sweep_selection(row) else label


def render_template(
    template: str, results: ExperimentResults, row: MetricRow | None = None, **overrides: str
) -> str:
    """Replace each `$name` in `template` from `overrides`, `row` or the experiment's variables."""
    info = results.info
    variables = {
        **results.variables,
        "soundtracks": _get_soundtracks_name(info),
        "uniform": info.normalization.format_description() or "No confound is removed.",
        "snrs": format_snrs(info),
        "fairly": _TUNING_NAMES["other-folds" if info.is_cross_validated else "dev"],
    }
    if row is not None:
        span_ms = info.spans_ms.get(row["feature"])
        variables |= row | {
            "system": format_system_name(row),
            "feature": _format_feature_name(row),
            "condition": format_condition_name(row["condition"], info),
            "level": row["condition"].partition("-")[2].removeprefix("mute").removesuffix("dB"),
            "mixtures": row["mixtures"] or "",
            "span": f"{span_ms:g}" if span_ms else "",
            "dimension": info.dimensions.get(row["feature"], ""),
        }
    return Template(template).substitute(variables | overrides)


def get_caveats(info: ExperimentInfo, conditions: Iterable[str] = ()) -> list[str]:
    """Return the caveats about the data for a table or figure that shows `conditions`."""
    condition_text = " ".join(conditions)
    is_applicable = {
        SYNTHETIC_DATA_CAVEAT: info.is_synthetic,
        _FILE_SPLIT_CAVEAT: info.split == "file",
        _SYNTHETIC_NOISE_CAVEAT: info.has_synthetic_noise and "recorded" in condition_text,
        _LABELED_TIME_CAVEAT: bool(info.variables.get("labeled_time_only"))
        and "recordings" in condition_text,
        _MIXES_CAVEAT: "mixed" in condition_text,
        COMPOSED_SOUNDTRACKS_CAVEAT: info.has_composed_soundtracks
        and "soundtrack" in condition_text,
    }
    return list(filter(is_applicable.get, is_applicable))


def get_seed_notes(rows: Iterable[MetricRow], template: str = _FIRST_SEED_NOTE) -> list[str]:
    """Return `template` formatted with the seed count if any of `rows` has several seeds."""
    seed_count = max((row["seeds"] for row in rows), default=1)
    return [template.format(seed_count)] if seed_count > 1 else []


def get_short_reason(note: str) -> str:
    """Return the reason for a missing value, without the details after the colon in `note`."""
    return note.partition(": ")[0]


def to_single_line(text: str) -> str:
    """Replace each run of control characters and line separators in `text` by one space."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]


def _format_feature_name(row: MetricRow) -> str:
    is_custom_feature = row["variant"].startswith(CUSTOM_FEATURE_VARIANT)
    return f"custom {row['feature']}" if is_custom_feature else row["feature"]


def _get_soundtracks_name(info: ExperimentInfo) -> str:
    return "composed soundtracks" if info.has_composed_soundtracks else "soundtracks"
