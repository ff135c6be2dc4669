"""Helpers for log messages and progress reporting."""

import re
from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]
"""Called with `(completed, total)` as a long operation advances."""

# Undecodable file name bytes, control characters, line separators and bidirectional overrides.
_UNPRINTABLE = re.compile(
    r"[\udc80-\udcff]+|[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def ignore_progress(completed: int, total: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the singular or plural, as in "1,200 files"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def escape_control_characters(text: str, keep: str = "") -> str:
    """Return `text` with Python escapes for its unprintable characters, except those in `keep`.

    This prevents a file name from injecting terminal control sequences.
    """

    def escape_match(match: re.Match[str]) -> str:
        if "\udc80" <= match[0][0] <= "\udcff":
            raw_bytes = match[0].encode(errors="surrogateescape")
            return escape_control_characters(raw_bytes.decode(errors="backslashreplace"), keep)
        return match[0] if match[0] in keep else ascii(match[0])[1:-1]

    return _UNPRINTABLE.sub(escape_match, text)
