"""Layout of metrics in rows and columns, for a table or for the panels of a figure.

Each block of a spec's `rows` is a selector with a `label`, and produces one row for each distinct
value of its `by` columns. Each of `columns` is a selector with a `title`, and is repeated for every
value of the column named by `each`. With `subsets: true`, rows are produced for each clip subset.
"""

from dataclasses import dataclass

from earmark.experiment.selectors import MetricRow
from earmark.report.display_names import (
    capitalize_first,
    format_row_label,
    get_origin,
    render_template,
)
from earmark.report.results import ExperimentResults, Spec, group_rows

_DEFAULT_GROUP_COLUMNS = ("name", "feature", "split", "tuned_on")


@dataclass(frozen=True)
class GridRow:
    """One system's row. `first_metric` is any of its metrics, and identifies the system."""

    label: str
    origin: str
    first_metric: MetricRow
    cells: list[MetricRow | None]


@dataclass(frozen=True)
class MetricGrid:
    """The non-empty rows and columns of a spec."""

    column_titles: list[str]
    column_specs: list[Spec]
    rows: list[GridRow]

    @property
    def metric_rows(self) -> list[MetricRow]:
        """The non-empty cells."""
        return [cell for row in self.rows for cell in row.cells if cell]

    @property
    def conditions(self) -> list[str]:
        """The condition of each non-empty cell."""
        return [metric_row["condition"] for metric_row in self.metric_rows]


def build_grid(results: ExperimentResults, spec: Spec) -> MetricGrid:
    """Arrange the metrics of `results` by the `rows` and `columns` of `spec`."""
    subsets = [""]
    if spec.get("subsets"):
        subsets = list(dict.fromkeys(row["subset"] for row in results.rows if row["subset"]))
    groups = [
        (block, metric_rows)
        for subset in subsets
        for block in spec["rows"]
        for metric_rows in group_rows(
            results.filter_rows(block, (row for row in results.rows if row["subset"] == subset)),
            block.get("by", _DEFAULT_GROUP_COLUMNS),
        )
    ]

    def select_column(column_spec: Spec, metric_rows: list[MetricRow]) -> list[MetricRow]:
        return results.filter_rows({"metric": results.info.metric, **column_spec}, metric_rows)

    column_titles: list[str] = []
    column_specs: list[Spec] = []
    all_metric_rows = [row for _, metric_rows in groups for row in metric_rows]
    for column_spec in spec["columns"]:
        repeat_keys = [column_spec["each"]] if "each" in column_spec else []
        for first_row, *_ in group_rows(select_column(column_spec, all_metric_rows), repeat_keys):
            title = render_template(column_spec["title"], results, first_row)
            column_titles.append(capitalize_first(title))
            column_specs.append({**column_spec, **{key: first_row[key] for key in repeat_keys}})

    grid_rows = []
    for block, metric_rows in groups:
        cells = [
            next(iter(select_column(column_spec, metric_rows)), None)
            for column_spec in column_specs
        ]
        if any(cells):
            first_row = metric_rows[0]
            label = format_row_label(block.get("label"), results, first_row)
            grid_rows.append(GridRow(label, get_origin(block, first_row), first_row, cells))
    return MetricGrid(column_titles, column_specs, grid_rows)
