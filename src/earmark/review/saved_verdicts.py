"""Choosing among the files that one review page has saved.

A browser does not replace a download, but numbers it: `verdicts (1).csv`. Each save has all of
the page's verdicts, so it supersedes the earlier ones. Its `save` column identifies it.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from earmark.corpus.table import read_table
from earmark.errors import EarmarkError

logger = logging.getLogger(__name__)

SAVE_COLUMN = "save"
_SAVE_CELL = re.compile(r"(review-[0-9a-f]+)-(\d+)")
# What Chromium, Firefox and Safari append to the stem.
_DOWNLOAD_NUMBER = r"( ?\(\d+\)|-\d+)?"
_MAX_SAVE_BYTES = 20_000_000


class _Save(NamedTuple):
    review_id: str
    number: int
    path: str


def select_newest_saves(paths: Sequence[str]) -> list[str]:
    """Return `paths`, with each saved verdicts file replaced by the newest save of its review.

    That is looked for among `paths`, and among the numbered downloads beside each of them.
    """
    saves = {path: save for path in paths if (save := _read_save(path))}
    siblings = (_read_save(sibling) for path in saves for sibling in _list_downloads(Path(path)))
    candidates = [*saves.values(), *filter(None, siblings)]
    newest_paths = {}
    for path, save in saves.items():
        same_review = (other for other in candidates if other.review_id == save.review_id)
        newest_paths[path] = max(same_review, key=lambda other: other.number).path
        if newest_paths[path] != path:
            logger.warning(
                "using %s instead of %s, since the same page saved it later",
                newest_paths[path],
                path,
            )
    return list(dict.fromkeys(newest_paths.get(path, path) for path in paths))


def _list_downloads(path: Path) -> list[str]:
    stem = re.sub(f"{_DOWNLOAD_NUMBER}$", "", path.stem, count=1)
    pattern = re.compile(re.escape(stem) + _DOWNLOAD_NUMBER + re.escape(path.suffix))
    return sorted(str(file) for file in path.parent.glob("*") if pattern.fullmatch(file.name))


def _read_save(path: str) -> _Save | None:
    """Return the save that all rows of `path` are from. Reading it later reports any error."""
    with suppress(EarmarkError, OSError):
        if Path(path).suffix.lower() == ".csv" and Path(path).stat().st_size <= _MAX_SAVE_BYTES:
            table = read_table(path, "path", log_encoding=False)
            if SAVE_COLUMN in table.columns:
                index = table.columns.index(SAVE_COLUMN)
                cells = {cells[index] for _, cells in table.records}
                if len(cells) == 1 and (match := _SAVE_CELL.fullmatch(cells.pop())):
                    return _Save(match[1], int(match[2]), path)
    return None
