"""The cells of the verdicts file, escaped here so that the page only joins them with the times."""

from collections import Counter
from collections.abc import Sequence

from earmark.corpus.columns import normalize_name
from earmark.corpus.paths import format_path_cell
from earmark.csv_format import format_csv
from earmark.review.excerpts import Excerpt
from earmark.review.saved_verdicts import SAVE_COLUMN

VERDICTS_HEADER = f"path,start,end,label,group,verdict,{SAVE_COLUMN}\r\n"


def format_verdict_cells(excerpts: Sequence[Excerpt]) -> list[dict[str, str]]:
    """Return each excerpt's `path` cell, and the cells after the times for `right` and `wrong`."""
    paths = (excerpt.detection.path for excerpt in excerpts)
    cells_by_path = {path: format_path_cell(path) for path in paths}
    normalized_counts = Counter(map(normalize_name, cells_by_path.values()))
    rows = []
    for excerpt in excerpts:
        path_cell, target = cells_by_path[excerpt.detection.path], excerpt.detection.target
        # A manifest rejects groups that differ only in case. An empty group defaults to the file.
        group = path_cell if normalized_counts[normalize_name(path_cell)] == 1 else ""
        cells = {
            "path": [path_cell],
            "right": [target, group, "right"],
            "wrong": [f"not {target}", group, "wrong"],
        }
        rows.append({key: format_csv([row]).removesuffix("\n") for key, row in cells.items()})
    return rows
