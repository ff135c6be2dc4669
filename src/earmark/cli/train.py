"""`earmark train`."""

import signal
import sys
from argparse import Namespace

from earmark.api.chance_level import ChanceLevelError
from earmark.api.training import TrainingResult, train
from earmark.cli.arguments import get_keywords
from earmark.cli.card_text import format_metrics
from earmark.cli.terminal import print_lines, print_message, show_progress


def run(options: Namespace) -> int:
    """Train a model, print its held-out metrics, and return the exit status."""
    # As KeyboardInterrupt, SIGTERM also stops Snakemake, which holds the work directory's lock.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = _train_with_progress(options)
    except ChanceLevelError as error:
        print_lines(format_metrics(error.card))
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    print_lines(format_metrics(result.card))
    print_message(f"wrote {result.path}. {result.work_directory} is a cache and can be deleted")
    return 0


def _train_with_progress(options: Namespace) -> TrainingResult:
    """Train with a bar that names the current step, or without a terminal, with logged steps."""
    if not sys.stderr.isatty():
        return train(**get_keywords(options))
    step = ""
    job_counts: tuple[int, int] | None = None

    def set_job_counts(completed: int, total: int) -> None:
        nonlocal job_counts
        job_counts = completed, total
        update_bar(completed, total)

    def set_step(description: str) -> None:
        nonlocal step
        step = description
        if job_counts:
            update_bar(*job_counts)
        else:  # There is no bar until the first job has finished.
            print_message(description)

    with show_progress("jobs", get_description=lambda: step) as update_bar:
        return train(**get_keywords(options), progress=set_job_counts, on_step=set_step)
