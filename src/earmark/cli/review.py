"""`earmark review`."""

from argparse import Namespace

from earmark.api.review import write_review_page
from earmark.cli.arguments import get_keywords
from earmark.cli.terminal import EXIT_PARTIAL_FAILURE, show_progress


def run(options: Namespace) -> int:
    """Write the review page, and return the exit status."""
    with show_progress("hits") as progress:
        page = write_review_page(**get_keywords(options), progress=progress)
    return EXIT_PARTIAL_FAILURE if page.unplayable_count else 0
