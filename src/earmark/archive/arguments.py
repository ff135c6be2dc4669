"""Type checks for the arguments of the Python API. Each error names the parameter."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real

from earmark.corpus.frequency_range import check_frequency_range, choose_sample_rate
from earmark.errors import EarmarkError
from earmark.messages import ProgressCallback, ignore_progress
from earmark.validation import validate

FilePath = str | os.PathLike[str]


def check_path(name: str, value: object) -> str:
    """Return the path `value` of the parameter `name` as a string."""
    if not isinstance(value, str | os.PathLike):
        raise EarmarkError(f"{name} must be a str or a Path, got {type(value).__name__}.")
    return os.fsdecode(value)


def check_paths(name: str, value: object) -> list[str]:
    """Return `value`, which is None, one path or an iterable of paths, as a list of strings."""
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [check_path(name, value)]
    return [check_path(f"Each item of {name}", path) for path in value]


def check_number(name: str, value: object) -> float | None:
    """Return the optional number `value` of the parameter `name` as a float."""
    if value is None:
        return None
    if not isinstance(value, Real):
        raise EarmarkError(f"{name} must be a number, got {value!r}.")
    return float(value)


def check_count(name: str, value: object, maximum: int) -> int:
    """Return the integer `value` of the parameter `name`, which is from 1 to `maximum`."""
    if not isinstance(value, Integral) or not 1 <= int(value) <= maximum:
        raise EarmarkError(f"{name} must be an integer from 1 to {maximum:,}, got {value!r}.")
    return int(value)


def check_target_option(name: str, value: object) -> float | dict[str, float] | None:
    """Return the optional number or mapping by target `value` of the parameter `name`."""
    return dict(value) if isinstance(value, Mapping) else check_number(name, value)


def choose_range_sample_rate(frequency_range: object) -> int | None:
    """Return the sample rate that covers the optional `(low, high)` in Hz."""
    if frequency_range is None:
        return None
    bounds = validate(frequency_range, list[float], location="frequency_range", coerce=True)
    check_frequency_range(bounds)
    return choose_sample_rate([], [], bounds)


def check_progress(progress: ProgressCallback | None) -> ProgressCallback:
    """Return the callback `progress`, or one that does nothing if it is None."""
    if progress is None:
        return ignore_progress
    if not callable(progress):
        raise EarmarkError(f"progress must be callable, got {type(progress).__name__}.")
    return progress
