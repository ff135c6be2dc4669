"""Label cells that list several sounds, such as `Dog,Speech,Rain`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name

_SEPARATOR = re.compile(r"[,;|]")
# A comma before a space may be part of one name, as in `Baby cry, infant cry`.
_UNSPACED_SEPARATOR = re.compile(r"([;|]|,(?! ))\s*")
NEGATION_PREFIX = re.compile(r"^not\s+", re.IGNORECASE)


def negate_label(cell: str) -> str:
    """Return the label `cell` with `not` before each label that it lists, unless it has one."""
    if NEGATION_PREFIX.match(cell):
        return cell
    return "not " + _UNSPACED_SEPARATOR.sub(r"\1not ", cell)


def find_listed_label(cell: str, label: str) -> str | None:
    """Return `label` as `cell` spells it if that lists it, or else None.

    `label` may itself contain separators, as `Baby cry, infant cry` does.
    """
    bounds = [-1, *(match.start() for match in _SEPARATOR.finditer(cell)), len(cell)]
    key = normalize_name(label)
    for start, end in zip(bounds, bounds[1 + len(_SEPARATOR.findall(label)) :], strict=False):
        if normalize_name(part := cell[start + 1 : end]) == key:
            return part.strip()
    return None


def is_listed(label: str, cells: Iterable[str]) -> bool:
    """Return whether any of the label `cells` is `label` or lists it."""
    return any(find_listed_label(cell, label) for cell in cells)


def expand_label_lists(rows: Sequence[Clip], targets: Sequence[str]) -> list[Clip]:
    """Replace each row whose label lists some of `targets` by one row for each of those.

    Any other cell stays one label, and so does a cell that is itself a target, or that negates a
    name with a comma, such as `not Baby cry, infant cry`.
    """
    cells = dict.fromkeys(row.label for row in rows)
    # A target has one spelling in all rows: that of a cell of its own, if there is one.
    spellings = {normalize_name(cell): cell for cell in cells}
    target_keys = set(map(normalize_name, targets))
    labels_by_cell = {}
    for cell in cells:
        if NEGATION_PREFIX.match(cell) and not _UNSPACED_SEPARATOR.search(cell):
            continue
        if _SEPARATOR.search(cell) and normalize_name(cell) not in target_keys:
            labels = filter(None, (find_listed_label(cell, target) for target in targets))
            labels_by_cell[cell] = dict.fromkeys(
                spellings.setdefault(normalize_name(label), label) for label in labels
            )
    expanded_rows = []
    for row in rows:
        listed_labels = labels_by_cell.get(row.label, ())
        expanded_rows += [replace(row, label=label) for label in listed_labels] or [row]
    return expanded_rows
