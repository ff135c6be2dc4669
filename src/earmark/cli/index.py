"""`earmark index`."""

import sys
from argparse import Namespace

from earmark.api.indexing import index
from earmark.cli.arguments import get_keywords
from earmark.cli.terminal import EXIT_PARTIAL_FAILURE, show_progress


def run(options: Namespace) -> int:
    """Create or update the index, and return the exit status."""
    files_from = sys.stdin.buffer if options.files_from == "-" else options.files_from
    with show_progress("files") as progress:
        keywords = get_keywords(options, ["files_from"])
        result = index(**keywords, files_from=files_from, progress=progress)
    return EXIT_PARTIAL_FAILURE if result.failed_count else 0
