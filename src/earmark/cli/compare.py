"""`earmark compare`."""

from argparse import Namespace

from earmark.api.comparison import compare, find_study_directory
from earmark.archive.overwriting import check_output
from earmark.cli.metric_output import write_metric_rows
from earmark.cli.terminal import choose_format


def run(options: Namespace) -> int:
    """Compare the two studies, write the rows, and return the exit status."""
    if options.output:
        inputs = [find_study_directory(study) / "metrics.csv" for study in (options.a, options.b)]
        check_output(options.output, options.force, inputs)
    rows = compare(options.a, options.b)
    write_metric_rows(rows, choose_format(options.format, options.output), options.output)
    return 0
