"""`earmark predict`."""

from argparse import Namespace

from earmark.api.batch import predict
from earmark.cli.batch import run_batch_command


def run(options: Namespace) -> int:
    """Label each file, and return the exit status."""
    return run_batch_command(predict, options)
