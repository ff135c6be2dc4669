"""`earmark evaluate`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from earmark.api.evaluation import evaluate
from earmark.archive.formats import ResultRow
from earmark.archive.overwriting import check_output
from earmark.cli.arguments import get_keywords
from earmark.cli.card_text import format_metric_name
from earmark.cli.metric_output import write_metric_rows
from earmark.cli.terminal import choose_format, show_progress


def run(options: Namespace) -> int:
    """Evaluate the model, write its metrics, and return the exit status."""
    if options.output:
        check_output(options.output, options.force, [options.model, options.manifest])
    keywords = get_keywords(options, exclude=("format", "output", "force", "feature_file"))
    # What a custom feature prints must not be mixed with the results.
    with show_progress("files") as progress, redirect_stdout(sys.stderr):
        result = evaluate(**keywords, feature_files=options.feature_file, progress=progress)
    format_name = choose_format(options.format, options.output)
    rows: list[ResultRow] = [
        {
            "metric": format_metric_name(name) if format_name == "table" else name,
            "value": metric.value,
            "low": metric.low,
            "high": metric.high,
        }
        for name, metric in result.metrics.items()
    ]
    write_metric_rows(rows, format_name, options.output)
    return 0
