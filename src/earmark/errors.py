"""The base class of user-facing errors, and suggestions for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 40


class EarmarkError(Exception):
    """An error in the user's files or settings. Its message is shown without a traceback."""


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `value`, or else lists `choices`."""
    names = sorted(set(choices))
    if not names:
        return "There are no valid choices."
    names_by_casefold = {name.casefold(): name for name in names}
    if matches := get_close_matches(value.casefold(), names_by_casefold, n=1):
        return f"Did you mean {names_by_casefold[matches[0]]!r}?"
    ellipsis = ", ..." if len(names) > _MAX_LISTED_CHOICES else ""
    return f"Choose from: {', '.join(names[:_MAX_LISTED_CHOICES])}{ellipsis}."
