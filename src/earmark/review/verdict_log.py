"""The manifest in which `annotate` keeps its verdicts."""

import os
from collections.abc import Sequence
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.manifest import parse_plain_rows, write_manifest
from earmark.corpus.table import read_table
from earmark.corpus.times import parse_events
from earmark.corpus.verdicts import WRONG
from earmark.errors import EarmarkError
from earmark.files import replace_file_atomically
from earmark.review.detections import Detection

# The hit as it was shown, so that it stays excluded after its boundaries have been moved.
_PROPOSAL_COLUMN = "proposed"
# The file's digest in the index, by which a verdict follows a file that has moved.
_DIGEST_COLUMN = "content"


def make_verdict_row(
    detection: Detection, digest: str, verdict: str, start: float, end: float
) -> Clip:
    """Return the row of a `verdict` on `detection`, whose boundaries are now `start` and `end`."""
    label = f"not {detection.target}" if verdict == WRONG else detection.target
    cells = {
        "verdict": verdict,
        _PROPOSAL_COLUMN: f"{detection.start:.3f}-{detection.end:.3f}",
        _DIGEST_COLUMN: digest,
    }
    return Clip(detection.path, label, "", round(start, 3), round(end, 3), extra=cells)


def get_row_digest(row: Clip) -> str:
    """Return the digest of the row's file, or an empty string if the user added the row."""
    return row.extra.get(_DIGEST_COLUMN, "")


def get_proposed_intervals(row: Clip) -> list[tuple[float, float]]:
    """Return the `(start, end)` in seconds of the hit as it was shown, if the row has that."""
    try:
        return parse_events(row.extra.get(_PROPOSAL_COLUMN, ""))
    except ValueError:
        return []


def read_verdict_rows(path: Path) -> list[Clip]:
    """Return the rows of the manifest at `path` in order, or none if it does not exist."""
    if not os.path.lexists(path):
        return []
    rows = parse_plain_rows(path, read_table(path, "path"))  # including those that are unsure
    if rows and not any("verdict" in row.extra for row in rows):
        raise EarmarkError(f"{path} has no verdicts. Name another file with --verdicts.")
    return rows


def write_verdict_rows(path: Path, rows: Sequence[Clip]) -> None:
    """Replace the manifest at `path` atomically, and return once that is on the disk."""
    if not rows:
        path.unlink(missing_ok=True)
        return
    with replace_file_atomically(path) as temporary_path:
        write_manifest(temporary_path, rows)
        _sync_path(temporary_path)
    _sync_path(path.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
