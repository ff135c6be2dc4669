"""Captions that describe only the results that their table or figure shows.

In a report spec, a caption or a table's title is a string or a list of parts. A part is a string,
or a mapping with its `text` and a condition on the rows of metrics.csv that are shown:

- `when` is a selector that must match one of them;
- `unless` is a selector that must match none.
"""

from collections.abc import Sequence

from earmark.experiment.selectors import MetricRow
from earmark.report.display_names import render_template
from earmark.report.results import ExperimentResults, Spec


def render_caption(
    caption: str | Sequence[str | Spec], results: ExperimentResults, shown_rows: Sequence[MetricRow]
) -> str:
    """Join the parts of `caption` that apply to `shown_rows`, and substitute their variables."""

    def is_applicable(part: Spec) -> bool:
        if "unless" in part and results.filter_rows(part["unless"], shown_rows):
            return False
        return "when" not in part or bool(results.filter_rows(part["when"], shown_rows))

    parts = [caption] if isinstance(caption, str) else caption
    specs = ({"text": part} if isinstance(part, str) else part for part in parts)
    template = " ".join(spec["text"] for spec in specs if is_applicable(spec))
    return render_template(template, results)
