"""A manifest's column names, and the parsing of its label, group, split and fold cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from earmark.corpus.issues import ValidationIssue

COLUMNS = ("path", "label", "group", "start", "end", "split", "fold")

SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}
_INVISIBLE_CHARACTERS = re.compile(r"[\s\u00ad\u200b\u200e\u200f\u2060\ufeff]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
# A JSON or Python list or mapping. `[noise]` is an ordinary label.
_STRUCTURED_CELL = re.compile(r"""\[\s*(\]$|\{|["'].*["']\s*\]$)|\{\s*["']""", re.DOTALL)
_COLUMN_SUFFIX = re.compile(r"(?:[ _.(\[-]*(?:id|name|time|seconds|secs?|ms|s)[)\]]?)+$")
# The source of a recording. Clips from one source are correlated, whatever their labels.
_GROUP_COLUMN = re.compile(
    r"(group|speaker|spkr?|talker|reader|narrator|actor|artist|singer|vocalist|performer|musician"
    r"|composer|author|person|participant|volunteer|subject|patient|individual|user|client"
    r"|uploader|recordist|video|youtube|ytid|film|movie|episode|podcast|song|album|session|fsid"
    r"|(?:recording|track)(?=id)|(?:src|source)(?:file|recording|video))"
    r"s?(?:u?u?id|idx|index|name|title|no|nr|num|number|code|url)?"
)


def normalize_name(name: str) -> str:
    """Return a comparison key for `name`: NFKC, case-folded, without whitespace."""
    return _INVISIBLE_CHARACTERS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def is_structured_cell(cell: str) -> bool:
    """Return whether `cell` is a serialized list or mapping, and so not a name."""
    return bool(_STRUCTURED_CELL.match(cell))


def get_group_kind(column: str) -> str | None:
    """Return what `column` groups by (`speaker` for `speaker id`), or None for other columns."""
    match = _GROUP_COLUMN.fullmatch(re.sub(r"[\W_]", "", column))
    return match[1] if match else None


def check_misspelled_columns(
    unused_columns: Sequence[str], missing_columns: Iterable[str]
) -> list[ValidationIssue]:
    """Report each of `unused_columns` that resembles one of the standard `missing_columns`."""
    return [
        ValidationIssue(
            "columns",
            0,
            f"the column {name!r} would be ignored: name it {expected!r}, or use a dissimilar name",
        )
        for expected in missing_columns
        for name in unused_columns
        if not get_group_kind(name) and _is_misspelling(name, expected)
    ]


def _is_misspelling(name: str, expected: str) -> bool:
    if _COLUMN_SUFFIX.sub("", name) == expected:
        return True
    deletions = {expected[:index] + expected[index + 1 :] for index in range(1, len(expected))}
    return len(expected) > 3 and (sorted(name) == sorted(expected) or name in deletions)


class NameParser:
    """Parser of the cells of `column`, which appends invalid and inconsistent names to `issues`."""

    def __init__(self, column: str, issues: list[ValidationIssue]) -> None:
        self._column, self._issues = column, issues
        self._cache: dict[str, str] = {}
        self._first_spellings: dict[str, tuple[str, int]] = {}

    def parse_cell(self, cell: str, line_number: int) -> str:
        """Return the name in `cell` as first spelled, or "" with an issue at `line_number`."""
        if cell in self._cache:
            return self._cache[cell]
        key = normalize_name(cell)
        if not key:
            self._add_issue("empty cells", line_number, "is empty")
            return ""
        if cell in _SPREADSHEET_ERRORS:
            self._add_issue("invalid names", line_number, f"is the spreadsheet error {cell}")
            return ""
        if self._column == "label" and is_structured_cell(cell):
            detail = f"{cell[:40]!r} is JSON: convert the table with `earmark import table`"
            self._add_issue("invalid names", line_number, detail)
            return ""
        if _CONTROL_CHARACTER.search(cell):
            detail = f"{cell[:40]!r} contains a line break, tab or other control character"
            self._add_issue("invalid names", line_number, detail)
            return ""
        name = unicodedata.normalize("NFC", cell)
        first_name, first_line_number = self._first_spellings.setdefault(key, (name, line_number))
        if first_name != name:
            detail = (
                f"{name!r} differs only in case or spaces "
                f"from {first_name!r} in row {first_line_number}"
            )
            self._add_issue("inconsistent spellings", line_number, detail)
        self._cache[cell] = first_name
        return first_name

    def _add_issue(self, kind: str, line_number: int, detail: str) -> None:
        self._issues.append(ValidationIssue(kind, line_number, f"the {self._column} {detail}"))


def parse_split(cell: str, line_number: int, issues: list[ValidationIssue]) -> str | None:
    """Return `train`, `dev` or `test` for `cell`, or None after appending to `issues`."""
    split = SPLIT_ALIASES.get(cell.lower())
    if split is None:
        message = f"the split is {repr(cell) if cell else 'empty'}, not train, dev or test"
        issues.append(ValidationIssue("invalid splits", line_number, message))
    return split


def normalize_fold(cell: str) -> str:
    """Return the canonical name of the fold in `cell`: `1` for `1`, `01` and `1.0`."""
    match = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", cell)
    return match[1] if match else cell
