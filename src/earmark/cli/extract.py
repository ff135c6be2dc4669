"""`earmark extract`."""

from argparse import Namespace

from earmark.api.extraction import extract
from earmark.cli.arguments import get_keywords
from earmark.cli.terminal import EXIT_PARTIAL_FAILURE, show_progress


def run(options: Namespace) -> int:
    """Save the clips, and return the exit status."""
    with show_progress("hits") as progress:
        result = extract(**get_keywords(options), progress=progress)
    return EXIT_PARTIAL_FAILURE if result.failed_count else 0
