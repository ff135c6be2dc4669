"""`earmark search`."""

from argparse import Namespace

from earmark.api.searching import search
from earmark.cli.examples import split_inputs
from earmark.cli.terminal import StdoutWriter, choose_format


def run(options: Namespace) -> int:
    """Write the hits, and return the exit status."""
    search(
        *split_inputs(options),
        top=options.top,
        positive=options.positive,
        output=options.output or StdoutWriter(),
        format=choose_format(options.format, options.output, has_segments=True),
        force=options.force,
    )
    return 0
