"""Reading and writing manifests. The Snakefile imports this on every start: keep it light."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.columns import COLUMNS
from earmark.corpus.issues import ManifestError, raise_for_issues
from earmark.corpus.multilabel import expand_label_lists
from earmark.corpus.paths import ManifestDirectory
from earmark.corpus.presence import apply_presence
from earmark.corpus.rows import ParsedManifest, RowParser
from earmark.corpus.table import MAX_BYTES, InputTable, normalize_column_name, read_table
from earmark.corpus.verdicts import UNSURE, check_verdicts, get_verdict_cell, has_verdict_column
from earmark.csv_format import write_csv
from earmark.files import get_stat_signature, hash_file, hash_text

__all__ = [
    "ManifestError",
    "compute_manifest_signature",
    "parse_manifest",
    "read_manifest",
    "write_manifest",
]


def read_manifest(path: str | Path, *, label: str = "label") -> list[Clip]:
    """Read the CSV, TSV or xlsx manifest at `path`, or raise one `ManifestError` for all issues.

    `label` is the column to predict. If it is not "label", rows in which it is empty are skipped.
    """
    parsed = parse_manifest(path, label=label)
    raise_for_issues(path, parsed.issues)
    return parsed.rows


def parse_manifest(
    path: str | Path,
    *,
    label: str = "label",
    allow_ambiguous_group: bool = False,
    targets: Sequence[str] = (),
) -> ParsedManifest:
    """Read a manifest as `read_manifest` does, but return the issues of its rows.

    With `allow_ambiguous_group`, the coarsest of several candidate columns is used as the group.
    A row whose label lists some of a detector's `targets` becomes one row for each of those.

    Raises:
        ManifestError: If the file is not a table with valid columns and at least one row.
    """
    label = normalize_column_name(label)
    table, unconfirmed_lines = read_table(path, "path"), set[int]()
    if label == "label":
        table, _, unconfirmed_lines = apply_presence(path, table, label)
    parser = RowParser(
        path, table, {"path": "path", "label": label}, allow_ambiguous_group=allow_ambiguous_group
    )
    parsed = parser.parse_rows(ManifestDirectory(path).resolve_path, require_label=label == "label")
    if label == "label" and has_verdict_column(parsed.rows):
        parsed.issues += check_verdicts(parsed.rows, targets)
        unconfirmed_lines |= {
            row.line_number for row in parsed.rows if get_verdict_cell(row) == UNSURE
        }
    if unconfirmed_lines:
        parsed.unsure_rows = [row for row in parsed.rows if row.line_number in unconfirmed_lines]
        parsed.rows = [row for row in parsed.rows if row.line_number not in unconfirmed_lines]
    if targets:
        parsed.rows = expand_label_lists(parsed.rows, targets)
    if not parsed.rows and not parsed.issues:
        if parsed.unsure_rows:
            raise ManifestError(
                f"{path} has no row whose verdict is right or wrong, or that is confirmed."
            )
        detail = f"no row with a value for {label!r}" if parsed.unlabeled_rows else "no rows"
        raise ManifestError(f"{path} has {detail}.")
    return parsed


def parse_plain_rows(path: str | Path, table: InputTable) -> list[Clip]:
    """Return every row of `table`, the manifest at `path`, whatever its verdict or presence.

    Raises:
        ManifestError: If a row is invalid.
    """
    parser = RowParser(path, table, {"path": "path", "label": "label"}, allow_ambiguous_group=True)
    parsed = parser.parse_rows(ManifestDirectory(path).resolve_path, require_label=True)
    raise_for_issues(path, parsed.issues)
    return parsed.rows


def write_manifest(path: str | Path, rows: Iterable[Clip]) -> None:
    """Write `rows` to `path` as CSV, or as TSV if it ends in `.tsv`, omitting unused columns."""
    rows = list(rows)
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls"):
        raise ManifestError(f"{path}: manifests are written as CSV or TSV. Name it .csv or .tsv.")
    directory = ManifestDirectory(path)
    names = [directory.format_path(row.path) for row in rows]
    has_groups = any(
        row.group not in (name, row.name) for row, name in zip(rows, names, strict=True)
    )
    optional_columns = {
        "group": [row.group for row in rows] if has_groups else [],
        "start": [_format_time(row.start) if row.start or row.end else "" for row in rows],
        "end": [_format_time(row.end) for row in rows],
        "split": [row.split or "" for row in rows],
        "fold": [row.fold or "" for row in rows],
    }
    for key in dict.fromkeys(key for row in rows for key in row.extra if key not in COLUMNS):
        optional_columns[key] = [row.extra.get(key, "") for row in rows]
    columns = {"path": names, "label": [row.label for row in rows]}
    columns |= {key: cells for key, cells in optional_columns.items() if any(cells)}
    try:
        write_csv(
            path,
            chain([list(columns)], zip(*columns.values(), strict=True)),
            delimiter="\t" if suffix == ".tsv" else ",",
            line_terminator="\r\n",
        )
    except OSError as error:
        raise ManifestError(f"{path} cannot be written: {error.strerror}.") from error


def _format_time(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.6f}".rstrip("0").rstrip(".")


def compute_manifest_signature(manifest: str | Path) -> str:
    """Return a digest that changes whenever `manifest` or a listed file does, reading no audio.

    It includes each file's ctime, which no copy can reset. An invalid manifest has a signature
    too: its errors and warnings are left to `build_inventory`.
    """
    parts = []
    with suppress(ManifestError, OSError):
        if Path(manifest).is_file() and Path(manifest).stat().st_size <= MAX_BYTES:
            parts.append(hash_file(manifest))
        table = read_table(manifest, "path", log_encoding=False)
        directory, path_index = ManifestDirectory(manifest), table.columns.index("path")
        path_cells = dict.fromkeys(cells[path_index] for _, cells in table.records)
        for cell in filter(None, path_cells):
            signature = get_stat_signature(directory.resolve_path(cell)[0])
            parts.append(" ".join(map(str, signature.size_and_times)) if signature else "missing")
    return hash_text("\n".join(parts))
