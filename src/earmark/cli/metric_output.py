"""Write the result rows of `evaluate` and `compare`."""

from collections.abc import Sequence

from earmark.archive.formats import ResultRow, format_metric_rows
from earmark.cli.terminal import write_stdout
from earmark.files import write_text


def write_metric_rows(rows: Sequence[ResultRow], format_name: str, output: str | None) -> None:
    """Write `rows` to the file `output`, or else to standard output."""
    text = format_metric_rows(rows, format_name)
    if output:
        write_text(output, text)
    else:
        write_stdout(text)
