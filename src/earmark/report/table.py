"""A table and its cells, independent of the output format."""

import math
from dataclasses import dataclass, field, replace

from earmark.experiment.selectors import MetricRow
from earmark.report.display_names import capitalize_first, get_short_reason

_DECIMALS_BY_METRIC = {
    **dict.fromkeys(("auc", "cllr", "segment-f1", "event-f1", "psds", "average-precision"), 3),
    "no-decision": 0,
}


@dataclass(frozen=True)
class NumericCell:
    """A cell with a value and an optional interval. If `value` is NaN, `note` gives the reason."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    decimals: int = 1
    is_signed: bool = False
    clip_count: int | None = None  # the numerator of a percentage
    published_value: float | None = None
    note: str = ""
    seed_count: int | None = None  # set if the value is a mean over several seeds
    has_seed_marker: bool = False  # set if other cells of the table have a single seed

    @classmethod
    def from_row(
        cls, row: MetricRow, published_value: float | None = None, note: str = ""
    ) -> "NumericCell":
        """Return the cell for `row`. If it has no value, its own note replaces `note`."""
        return cls(
            row["value"],
            row["low"],
            row["high"],
            decimals=_DECIMALS_BY_METRIC.get(row["metric"], 1),
            is_signed=row["metric"].endswith("difference"),
            published_value=published_value,
            note=row["note"] if math.isnan(row["value"]) else note,
            seed_count=row["seeds"] if row["seeds"] > 1 else None,
        )

    @classmethod
    def from_count(cls, count: int) -> "NumericCell":
        """Return a cell that shows `count` without decimals."""
        return cls(int(count), decimals=0)

    @property
    def text(self) -> str:
        """The formatted value, or the reason why there is none."""
        if math.isnan(self.value):
            return get_short_reason(self.note) or "n/a"
        marker = "\N{DAGGER}" if self.has_seed_marker else ""
        count_suffix = "" if self.clip_count is None else f" ({self.clip_count})"
        return self._format_number(self.value) + marker + count_suffix

    @property
    def interval_text(self) -> str:
        """The interval in brackets, or an empty string."""
        if math.isnan(self.low) or math.isnan(self.high):
            return ""
        return f"[{self._format_number(self.low)}, {self._format_number(self.high)}]"

    @property
    def note_text(self) -> str:
        """The note to show below the value, or an empty string if `text` already shows it."""
        return "" if math.isnan(self.value) else self.note

    @property
    def published_text(self) -> str:
        """The paper's value with two decimals, or three if the paper prints three."""
        if self.published_value is None:
            return ""
        return f"paper: {self.published_value:.3f}".removesuffix("0")

    def _format_number(self, number: float) -> str:
        sign = "+" if self.is_signed and round(number, self.decimals) else ""
        return f"{number:{sign}z.{self.decimals}f}"


Cell = str | NumericCell


@dataclass
class ReportTable:
    """A table with its title, caption and footnotes. `name` is the stem of its files."""

    header: list[str]
    rows: list[list[Cell]]
    name: str = ""
    experiment_name: str = ""  # empty for a table of the whole study
    title: str = ""
    caption: str = ""
    caveats: list[str] = field(default_factory=list)  # about the data; included in every format
    notes: list[str] = field(default_factory=list)
    heading_count: int = 1  # the leading text columns that together identify a row
    metric_rows: list[MetricRow] = field(default_factory=list)  # those in the cells

    def __post_init__(self) -> None:
        if any(cell.interval_text and not cell.seed_count for cell in self._numeric_cells):
            self.rows = [[_add_seed_marker(cell) for cell in row] for row in self.rows]

    @property
    def _numeric_cells(self) -> list[NumericCell]:
        return [cell for row in self.rows for cell in row if isinstance(cell, NumericCell)]

    @property
    def numeric_column_mask(self) -> list[bool]:
        """For each column, whether it contains a numeric cell."""
        columns = zip(*self.rows, strict=True) if self.rows else [()] * len(self.header)
        return [any(isinstance(cell, NumericCell) for cell in column) for column in columns]

    @property
    def footer(self) -> str:
        """The caveats, the legend and the notes, as one paragraph."""
        return " ".join([*self.caveats, *self.legend, *self.notes])

    @property
    def legend(self) -> list[str]:
        """Sentences that explain the cells' notation, and why values are missing."""
        cells, sentences = self._numeric_cells, []
        if any(cell.interval_text for cell in cells):
            sentences.append("Brackets show 95% bootstrap intervals over groups.")
        if seed_count := max((cell.seed_count or 0 for cell in cells), default=0):
            has_markers = any(cell.has_seed_marker for cell in cells)
            subject = "Values marked \N{DAGGER}" if has_markers else "Values"
            sentences.append(
                f"{subject} are means over {seed_count} seeds, and their intervals include the "
                "variation between seeds."
            )
        if any(cell.published_text for cell in cells):
            sentences.append("Values marked “paper” are the paper's results on its private corpus.")
        reasons = (cell.note for cell in cells if math.isnan(cell.value) and ": " in cell.note)
        return sentences + [f"{capitalize_first(reason)}." for reason in dict.fromkeys(reasons)]


def _add_seed_marker(cell: Cell) -> Cell:
    if isinstance(cell, NumericCell) and cell.seed_count:
        return replace(cell, has_seed_marker=True)
    return cell
