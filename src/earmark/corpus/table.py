"""Reading of text files, and of CSV, TSV and xlsx tables whose header may follow other rows."""

import codecs
import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from earmark.corpus.issues import ManifestError
from earmark.csv_format import unescape_formula

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
MAX_BYTES = 1_000_000_000
LEGACY_ENCODING_WARNING = "is not Unicode and was decoded as"
_MAX_HEADER_LINE = 100
_DELIMITERS = ",;\t|"
_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
# UTF-32 is first, because its little-endian byte order mark starts with that of UTF-16.
_BOM_ENCODINGS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8-SIG",
}
# The code pages in which Excel on Windows saves CSV.
_LEGACY_ENCODINGS = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "gb18030", "cp949", "big5"),
)
_MOST_COMMON_ENCODING = "cp1252"
# Any other code page must be this many times as likely as each one that gives another text.
_MIN_CONFIDENCE_RATIO = 1.5
# None of these separators can be part of a multibyte character in those code pages.
_CELL_SEPARATOR = re.compile(rb"[,;\t/]")
_SAVE_AS_UTF8 = "Save it as CSV UTF-8, or as text in UTF-8."

# The (resolved path, encoding) pairs that have been logged. A command rereads its manifests.
_logged_encodings: set[tuple[Path, str]] = set()

# A row's line number and cells.
Record = tuple[int, Sequence[str]]


class NoHeaderError(ManifestError):
    """The file has no header row with the expected column."""


@dataclass(frozen=True)
class InputTable:
    """A table read from a user's file.

    Attributes:
        columns: The lower-case column names.
        records: A single-use iterator of rows, each with at least one trimmed cell per column.
        delimiter: Empty for a workbook.
        spellings: Each column's name as the file has it.
    """

    columns: list[str]
    records: Iterator[Record]
    delimiter: str
    spellings: Mapping[str, str] = field(default_factory=dict)


class _HeaderCandidate(NamedTuple):
    line_number: int
    delimiter: str
    cells: list[str]


def normalize_column_name(cell: str) -> str:
    """Return the header `cell` in lower case, with single spaces and no BOM or formula escape."""
    return " ".join(unescape_formula(cell.strip("\ufeff").strip()).lower().split())


def read_table(path: str | Path, *key_columns: str, log_encoding: bool = True) -> InputTable:
    """Read the table at `path`, skipping the rows above its header.

    Args:
        path: A delimited text file, which is decoded as by `read_text`, or an xlsx workbook.
        *key_columns: The header is the first row with one of these names. Without any, the table
            has no header, and its columns are "1", "2" and so on.
        log_encoding: Whether to log the warning for a legacy encoding.

    Raises:
        NoHeaderError: If none of the first 100 rows has a key column.
        ManifestError: If the file is unreadable, empty or too large.
    """
    data = _read_bytes(path)
    if data.startswith(_ZIP_MAGIC):
        return _parse_workbook(path, data, key_columns)
    text = _decode_text(path, data, log_encoding)
    if key_columns:
        return _parse_delimited_text(path, text, key_columns)
    return _parse_headerless_text(path, text)


def read_text(path: str | Path) -> str:
    """Return the text of the file at `path`, or raise `ManifestError`.

    A file with a byte order mark, or in valid UTF-8, is Unicode. For any other, the code page is
    detected, and named in one warning per file and process.
    """
    return _decode_text(path, _read_bytes(path), log_encoding=True)


def add_column(table: InputTable, name: str, cell: str) -> InputTable:
    """Return `table` with a first column `name`, which has `cell` in every row."""
    records = ((line_number, (cell, *cells)) for line_number, cells in table.records)
    return InputTable([name, *table.columns], records, table.delimiter)


def split_lines(text: str) -> list[str]:
    """Split `text` where an editor would. `str.splitlines` also splits at other characters."""
    return re.split(r"\r\n?|\n", text)


def _read_bytes(path: str | Path) -> bytes:
    file = Path(path)
    try:
        if not file.is_file():
            raise ManifestError(f"{path} {'is not a file' if file.exists() else 'does not exist'}.")
        if file.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        data = file.read_bytes()
    except OSError as error:
        raise ManifestError(f"{path} cannot be read: {error.strerror}.") from error
    if data.startswith(_XLS_MAGIC):
        raise ManifestError(f"{path} is an .xls or encrypted workbook. Save it as xlsx or CSV.")
    return data


def _decode_text(path: str | Path, data: bytes, log_encoding: bool) -> str:
    bom_encoding = next((name for bom, name in _BOM_ENCODINGS.items() if data.startswith(bom)), "")
    try:
        return data.decode(bom_encoding or "UTF-8")
    except UnicodeDecodeError as error:
        if bom_encoding:
            raise _build_decode_error(path, error) from error

    encoding = _detect_encoding(path, _sample_text(data))
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _build_decode_error(path, error) from error
    if log_encoding and (key := (Path(path).resolve(), encoding)) not in _logged_encodings:
        _logged_encodings.add(key)
        logger.warning(
            "%s %s %s. If that encoding is wrong, save it as UTF-8.",
            path,
            LEGACY_ENCODING_WARNING,
            encoding,
        )
    return text


def _detect_encoding(path: str | Path, sample: bytes) -> str:
    """Return chardet's code page for `sample`, or raise `ManifestError` if it is ambiguous."""
    import chardet

    # If no code page fits, chardet returns Windows-1252, or None for binary data.
    best, *others = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_LEGACY_ENCODINGS
    )
    if (encoding := best["encoding"]) is None:
        raise ManifestError(f"{path} is not text in a supported encoding. {_SAVE_AS_UTF8}")
    text = sample.decode(encoding, "replace")
    if text == sample.decode(_MOST_COMMON_ENCODING, "replace"):
        return encoding
    for other in others:
        if other["encoding"] and other["confidence"] * _MIN_CONFIDENCE_RATIO > best["confidence"]:
            other_text = sample.decode(other["encoding"], "replace")
            for cell, other_cell in zip(text.split(","), other_text.split(","), strict=False):
                if cell != other_cell:
                    raise ManifestError(
                        f"{path} is not Unicode, and its encoding is ambiguous: {cell[:40]!r} in "
                        f"{encoding} is {other_cell[:40]!r} in {other['encoding']}. {_SAVE_AS_UTF8}"
                    )
    return encoding


def _sample_text(data: bytes) -> bytes:
    """Return the first line and the distinct non-ASCII cells of `data`.

    chardet also scores ASCII, so a manifest's file names would outweigh its few other cells.
    """
    lines = data.splitlines()
    cells = (cell for line in lines if not line.isascii() for cell in _CELL_SEPARATOR.split(line))
    non_ascii_cells = dict.fromkeys(cell for cell in cells if not cell.isascii())
    return b",".join([lines[0], *non_ascii_cells, b""])


def _build_decode_error(path: str | Path, error: UnicodeDecodeError) -> ManifestError:
    return ManifestError(
        f"{path} is not text in a supported encoding: the byte at offset {error.start:,} "
        f"cannot be decoded. {_SAVE_AS_UTF8}"
    )


def _parse_delimited_text(path: str | Path, text: str, key_columns: Sequence[str]) -> InputTable:
    first_lines = list(islice(io.StringIO(text[:1_000_000], newline=""), _MAX_HEADER_LINE))
    candidates = [
        _HeaderCandidate(line_number, delimiter, cells)
        for line_number, line in enumerate(first_lines, 1)
        if any(key in line.lower() for key in key_columns) and len(line) < csv.field_size_limit()
        for delimiter in _DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if any(normalize_column_name(cell) in key_columns for cell in cells)
    ]
    if not candidates:
        first_line = next((line for line in first_lines if line.strip()), "")
        raise _build_header_error(path, key_columns, first_line)
    # A title may consist of the key alone, so the first candidate with more cells is preferred.
    header = next(
        (candidate for candidate in candidates if sum(map(bool, candidate.cells)) > 1),
        candidates[0],
    )
    body = text[sum(map(len, first_lines[: header.line_number])) :]
    records = _iter_text_records(path, body, header.delimiter, header.line_number)
    return _build_table(path, header.cells, records, header.delimiter)


def _parse_headerless_text(path: str | Path, text: str) -> InputTable:
    # The comma is last, because it is also a decimal mark and separates items within a cell.
    first_lines = text[:100_000].splitlines()[:_MAX_HEADER_LINE]
    line_counts = {mark: sum(mark in line for line in first_lines) for mark in "\t;|,"}
    max_count = max(line_counts.values())
    delimiter = next(mark for mark, count in line_counts.items() if 2 * count >= max_count)
    records = list(_iter_text_records(path, text, delimiter, 0))
    return _build_headerless_table(path, records, delimiter)


def _iter_text_records(
    path: str | Path, body: str, delimiter: str, line_offset: int
) -> Iterator[Record]:
    body = body.rstrip("\r\n")
    if max(body.count("\n"), body.count("\r")) >= MAX_ROWS:
        raise ManifestError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    reader = csv.reader(
        io.StringIO(body, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = line_offset + 1
    try:
        for cells in reader:
            next_line_number = line_offset + reader.line_num + 1
            is_multiline_tsv = next_line_number > line_number + 1 and delimiter == "\t"
            if is_multiline_tsv and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("the quoted cell extends into the next rows")
            yield line_number, cells
            line_number = next_line_number
    except csv.Error as error:
        raise ManifestError(
            f"{path}, row {line_number}: a quotation mark is misplaced ({error}). "
            'Put the whole cell in quotation marks, and double those inside it: "a ""b"" c".'
        ) from error


def _parse_workbook(path: str | Path, data: bytes, key_columns: Sequence[str]) -> InputTable:
    from earmark.corpus.workbook import read_sheets

    sheets = read_sheets(path, data)
    header_lines = {}
    for title, rows in sheets.items():
        for line_number, cells in enumerate(rows[:_MAX_HEADER_LINE], 1):
            if any(
                normalize_column_name(cell) in key_columns if key_columns else cell
                for cell in cells
            ):
                header_lines[title] = line_number
                break
    if not header_lines:
        first_row = next((row for rows in sheets.values() for row in rows if any(row)), [])
        raise _build_header_error(path, key_columns, ",".join(first_row))
    if len(header_lines) > 1:
        raise ManifestError(
            f"{path} has its table on several sheets ({', '.join(header_lines)}). "
            "Put all the rows on one sheet, or hide the others."
        )
    [(title, line_number)] = header_lines.items()
    rows = sheets[title]
    if not key_columns:
        return _build_headerless_table(path, list(enumerate(rows, 1)), "")
    records = enumerate(rows[line_number:], line_number + 1)
    return _build_table(path, rows[line_number - 1], records, "")


def _build_header_error(
    path: str | Path, key_columns: Sequence[str], first_line: str
) -> ManifestError:
    if not first_line:
        return ManifestError(f"{path} is empty.")
    return NoHeaderError(
        f"{path} has no header row with a {key_columns[0]!r} column, delimited by commas, "
        f"semicolons or tabs. It begins {first_line.strip()[:80]!r}."
    )


def _build_headerless_table(
    path: str | Path, records: Sequence[Record], delimiter: str
) -> InputTable:
    if not (column_count := max((len(cells) for _, cells in records), default=0)):
        raise ManifestError(f"{path} is empty.")
    return _build_table(path, [str(index + 1) for index in range(column_count)], records, delimiter)


def _build_table(
    path: str | Path, header: list[str], records: Iterable[Record], delimiter: str
) -> InputTable:
    columns = [normalize_column_name(cell) for cell in header]
    while not columns[-1]:
        columns.pop()
    names = sorted(filter(None, columns))
    if duplicates := sorted({name for name, next_name in pairwise(names) if name == next_name}):
        raise ManifestError(
            f"{path} has more than one column named {', '.join(map(repr, duplicates))}."
        )
    spellings = {
        column: cell.strip("\ufeff ") for column, cell in zip(columns, header, strict=False)
    }
    return InputTable(columns, _normalize_records(records, columns), delimiter, spellings)


def _normalize_records(records: Iterable[Record], columns: list[str]) -> Iterator[Record]:
    """Trim and pad rows, and skip empty ones and the repeated headers of concatenated files."""
    column_count, last_column = len(columns), columns[-1]
    for line_number, raw_cells in records:
        # The garbage collector does not track tuples of strings, unlike lists.
        cells = tuple(map(str.strip, raw_cells))
        if not (row_text := "".join(cells)):
            continue
        if "'" in row_text:
            cells = tuple(map(unescape_formula, cells))
        if len(cells) < column_count:
            cells += ("",) * (column_count - len(cells))
        is_header = (
            cells[column_count - 1].lower() == last_column
            and list(map(normalize_column_name, cells[:column_count])) == columns
        )
        if not is_header:
            yield line_number, cells
