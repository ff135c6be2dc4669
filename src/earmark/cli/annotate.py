"""`earmark annotate`."""

from argparse import Namespace

from earmark.api.annotation import annotate
from earmark.cli.arguments import get_keywords
from earmark.cli.examples import split_inputs
from earmark.cli.terminal import print_message


def run(options: Namespace) -> int:
    """Serve the page until the user finishes, and return the exit status."""
    try:
        annotate(*split_inputs(options), **get_keywords(options, ["index", "examples"]))
    except KeyboardInterrupt:
        print_message(
            "no model was written. The verdicts are saved, and the same command continues"
        )
        raise
    return 0
