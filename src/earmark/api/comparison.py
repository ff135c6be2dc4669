"""Compare the errors of two studies on the clips that they share."""

import logging
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.report.study_comparison import compare_studies

logger = logging.getLogger(__name__)


def compare(a: str | Path, b: str | Path) -> list[dict[str, object]]:
    """Return the rows of `earmark compare`: each system's error in both studies.

    `a` and `b` are each a study's name, its results directory, or the work directory of `train`.
    A row's `difference` is b minus a in percentage points, with a paired 95% interval.
    """
    directory_a, directory_b = find_study_directory(a), find_study_directory(b)
    try:
        comparison = compare_studies(directory_a, directory_b)
    except (ValueError, LookupError, StopIteration) as error:
        raise EarmarkError(
            f"The result files in {directory_a} or {directory_b} were modified or are corrupt "
            f"({error}). Delete the modified file, and run that study again."
        ) from None
    logger.info(
        "a is %s and b is %s. The difference is b minus a, in percentage points",
        directory_a,
        directory_b,
    )
    for description, count in comparison.skipped_counts.items():
        if count:
            logger.warning("excluded the %s: %s", description, f"{count:,}")
    return [row.to_record() for row in comparison.rows]


def find_study_directory(study: str | Path) -> Path:
    """Return the results directory of a study, given as `compare` accepts it."""
    for directory in (Path(study), Path("results", study), Path(study, "results", "train")):
        if (directory / "scores").is_dir():
            return directory
    raise EarmarkError(
        f"{study} is not a study with per-clip scores; expected a directory such as results/mine. "
        "results/published contains no scores: run its study to create them."
    )
