"""`earmark scan`."""

from argparse import Namespace
from functools import partial

from earmark.api.batch import scan
from earmark.cli.batch import run_batch_command


def run(options: Namespace) -> int:
    """Find time ranges in each file, and return the exit status."""
    command = partial(
        scan,
        summary=options.summary,
        timeline=options.timeline or None,
        window=options.window,
        hop=options.hop,
    )
    return run_batch_command(command, options, sorts_table=options.summary)
