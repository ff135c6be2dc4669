"""Parsers of option values, for the `type` of `ArgumentParser.add_argument`."""

import re
from argparse import ArgumentTypeError

_MAX_JOBS = 1024


def parse_jobs(text: str) -> int:
    """Parse a number of cores."""
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_JOBS:
        raise ArgumentTypeError(f"expected an integer from 1 to {_MAX_JOBS}, got {text!r}")
    return int(text)


def parse_shard(text: str) -> tuple[int, int]:
    """Parse `I/N` into the shard's index, from 1, and the shard count."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"expected I/N with I from 1 to N, as in 3/8, got {text!r}")
    return int(match[1]), int(match[2])


def parse_frequency_range(text: str) -> tuple[float, float]:
    """Parse `LOW-HIGH` in Hz."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)", text)
    if not match or float(match[1]) >= float(match[2]):
        raise ArgumentTypeError(
            f"expected LOW-HIGH in Hz with LOW below HIGH, as in 20000-80000, got {text!r}"
        )
    return float(match[1]), float(match[2])


def parse_prior(text: str) -> float | str | dict[str, float]:
    """Parse `equal`, a probability, or `CLASS=PROBABILITY,...`."""
    try:
        return text if text == "equal" else _parse_numbers(text)
    except ValueError:
        raise ArgumentTypeError(
            "expected a probability such as 0.01, `equal`, or each class once, as in "
            f"en=0.7,es=0.3, got {text!r}"
        ) from None


def parse_target_option(text: str) -> float | dict[str, float]:
    """Parse a number, or `TARGET=NUMBER,...`."""
    try:
        return _parse_numbers(text)
    except ValueError:
        raise ArgumentTypeError(
            f"expected a number, or each target at most once, as in dog=1,cat=3, got {text!r}"
        ) from None


def _parse_numbers(text: str) -> float | dict[str, float]:
    """Parse a number or `NAME=NUMBER,...` with distinct names, or raise `ValueError`."""
    if "=" not in text:
        return float(text)
    # A name may contain a comma, and a number cannot.
    if not re.fullmatch(r"(?s).+=[^,=]+", text):
        raise ValueError(text)
    pairs = re.findall(r"(?s)(.+?)=([^,=]+)(?:,|$)", text)
    numbers = {name.strip(): float(number) for name, number in pairs}
    if len(numbers) < len(pairs):
        raise ValueError(text)
    return numbers
