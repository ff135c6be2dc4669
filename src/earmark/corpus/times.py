"""Parsing and formatting of times, in the notations that users and spreadsheets write."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from earmark.errors import EarmarkError

MAX_SECONDS = 24 * 3600

_CLOCK_TIME = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_DECIMAL_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d?([.,])\d{3}")
_THOUSANDS_NUMBER = re.compile(
    r"[1-9]\d?(?:([.,])\d{3}(?!\1)[.,]\d+|[ '\xa0\u202f]\d{3}(?:[.,]\d+)?)"
)
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_RANGE_DASH = re.compile(r" ?[-\N{EN DASH}] ?")
_EVENT_SEPARATOR = re.compile(r",?\s+|;")


def detect_decimal_mark(cells: Sequence[str], delimiter: str) -> str:
    """Return the decimal mark of `cells`, "." or ",", or "" if they use both.

    If every cell is ambiguous, like 1,234, the table's `delimiter` decides.
    """
    if "," not in "".join(cells):
        return "."
    marks = set()
    for cell in set(cells):
        index = max(cell.rfind(","), cell.rfind("."))
        if index >= 0 and not _AMBIGUOUS_NUMBER.fullmatch(cell):
            marks.add(cell[index])
    if marks:
        return marks.pop() if len(marks) == 1 else ""
    return "," if delimiter == ";" else "."


def parse_seconds(
    cell: str, decimal_mark: str, unit_seconds: float = 1.0, max_seconds: float = MAX_SECONDS
) -> float:
    """Parse a time such as `83.5`, `83,5`, `1:23.5` or `0:01:23.5` into seconds.

    Args:
        cell: The text to parse.
        decimal_mark: The result of `detect_decimal_mark`.
        unit_seconds: The unit of a bare number.
        max_seconds: The largest valid result.

    Raises:
        ValueError: With a message that continues a sentence about the cell, as in "is negative".
    """
    if cell.endswith("ms"):
        cell, unit_seconds = cell[:-2].rstrip(), 0.001
    if unit_seconds < 1 and _GROUPED_INTEGER.fullmatch(cell):
        raise ValueError("is ambiguous: write milliseconds as integers with no separator")
    is_plain = decimal_mark and cell.replace(decimal_mark, "", 1).isdecimal()
    seconds = float(cell.replace(",", ".")) if is_plain else _parse_notation(cell, decimal_mark)
    if is_plain or not (":" in cell or cell.endswith("s")):
        seconds *= unit_seconds
    if seconds > max_seconds:
        raise ValueError("exceeds the limit of 24 hours (times are in seconds)")
    # Rounded to the microsecond, so that 1:23.1 and 83.1 are equal.
    return round(seconds, 6)


def _parse_notation(cell: str, decimal_mark: str) -> float:
    text = cell.removesuffix("s").rstrip()
    if (match := _AMBIGUOUS_NUMBER.fullmatch(text)) and match[1] != decimal_mark:
        integer, fraction = text.split(match[1])
        raise ValueError(f"is ambiguous: write {integer}{fraction} or {integer}.{fraction}0")
    if _DECIMAL_NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if match := _CLOCK_TIME.fullmatch(text):
        hours, minutes, seconds = match.groups()
        return int(hours or 0) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    if _THOUSANDS_NUMBER.fullmatch(text):
        return float(re.sub(r"\D", "", text, count=1).replace(",", "."))
    if text.startswith("-") and _DECIMAL_NUMBER.fullmatch(text[1:]):
        raise ValueError("is negative")
    raise ValueError("is not a time: write seconds (83.5) or minutes and seconds (1:23.5)")


def format_events(events: Iterable[tuple[float, float]]) -> str:
    """Format `(start, end)` pairs in seconds as an `events` cell: "start-end start-end"."""
    return " ".join(f"{start:.3f}-{end:.3f}" for start, end in events)


def parse_events(text: str) -> list[tuple[float, float]]:
    """Parse the `text` of an `events` cell into sorted `(start, end)` pairs in seconds."""
    tokens = _EVENT_SEPARATOR.split(_RANGE_DASH.sub("-", text))
    return sorted(_parse_event(token) for token in tokens if token)


def _parse_event(token: str) -> tuple[float, float]:
    with suppress(ValueError):
        start, end = (parse_seconds(time, ".") for time in token.split("-"))
        if start < end:
            return start, end
    raise EarmarkError(
        f"Cannot parse the event {token!r}. Expected start-end in seconds, with the start first "
        "and a space between events, as in '12.5-20 61-75.25'."
    )
