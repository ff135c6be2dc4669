"""`earmark.write_review_page`: an HTML page for reviewing the results of a scan."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark.archive.arguments import (
    FilePath,
    check_count,
    check_path,
    check_progress,
    choose_range_sample_rate,
)
from earmark.archive.overwriting import check_output
from earmark.archive.workers import resolve_jobs
from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.errors import EarmarkError
from earmark.files import replace_file_atomically
from earmark.messages import ProgressCallback, escape_control_characters, format_count
from earmark.review.detections import read_top_detections
from earmark.review.excerpts import Excerpt, iter_excerpts
from earmark.review.page import iter_review_page, render_cards

logger = logging.getLogger(__name__)

# A page with this many hits is up to 370 MB, and a browser needs several times that in memory.
MAX_HITS = 5_000


@dataclass(frozen=True)
class ReviewPage:
    """The page at `path`, with `hit_count` hits, of which `unplayable_count` have no audio."""

    path: Path
    hit_count: int
    unplayable_count: int


def write_review_page(
    hits: FilePath,
    *,
    output: FilePath = "review.html",
    top: int = 200,
    frequency_range: Sequence[float] | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> ReviewPage:
    """Write a page for playing and labeling a scan's hits, as `earmark review` does.

    The page contains excerpts of the audio and the absolute paths of its files. This function is
    safe to call from several threads.

    Args:
        hits: The CSV or JSON Lines file that `scan` or `search` wrote.
        output: The HTML file to write.
        top: How many of the highest-scoring hits to include, from 1 to 5,000.
        frequency_range: The `(low, high)` in Hz to make audible and visible, by a change of the
            playback speed. By default, excerpts play at their own speed and reach 11 kHz.
        force: Replace `output` if it exists.
        jobs: How many audio files to read at once. The default is one per core.
        progress: Called in the calling thread with `(completed, total)` before the first hit and
            after each hit.

    Raises:
        EarmarkError: If an argument or a row is invalid, there are no hits, or `output` cannot be
            replaced.
    """
    results_path, output_path = check_path("hits", hits), check_path("output", output)
    top = check_count("--top", top, MAX_HITS)
    speed = DEFAULT_SAMPLE_RATE / (choose_range_sample_rate(frequency_range) or DEFAULT_SAMPLE_RATE)
    thread_count = resolve_jobs(jobs)
    report_progress = check_progress(progress)
    detections, messages = read_top_detections(results_path, top)
    check_output(output_path, force, [results_path, *{detection.path for detection in detections}])
    for message in messages:
        logger.warning(message)
    if not detections:
        raise EarmarkError(f"{results_path} contains no hits to review.")

    page_path, title = Path(output_path), escape_control_characters(Path(results_path).name)
    numbers = {detection: number for number, detection in enumerate(detections, 1)}
    page_path.parent.mkdir(parents=True, exist_ok=True)
    # Cards are made in the order of the files, and wait on the disk so that memory stays constant.
    with (
        replace_file_atomically(page_path) as temporary_path,
        TemporaryDirectory(
            prefix=".cards-", dir=page_path.parent, ignore_cleanup_errors=True
        ) as spool,
    ):

        def store_card(excerpt: Excerpt) -> Excerpt:
            number = numbers[excerpt.detection]
            [card] = render_cards({number: excerpt})
            Path(spool, str(number)).write_text(card, encoding="utf-8")
            return replace(excerpt, mp3=b"", webp=b"")

        excerpts = []
        report_progress(0, len(detections))
        with closing(iter_excerpts(detections, thread_count, speed, store_card)) as stored_excerpts:
            for excerpt in stored_excerpts:
                excerpts.append(excerpt)
                report_progress(len(excerpts), len(detections))
        excerpts.sort(key=lambda excerpt: numbers[excerpt.detection])
        cards = (Path(spool, str(number)).read_text("utf-8") for number in numbers.values())
        with temporary_path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(
                iter_review_page(cards, excerpts, title, messages, str(page_path.resolve()))
            )

    errors = [
        f"{excerpt.detection.display_path}: {excerpt.error}"
        for excerpt in excerpts
        if excerpt.error
    ]
    for message in dict.fromkeys(errors):
        logger.warning(message)
    logger.info(
        "wrote %s (%.1f MB) with %s%s. Open it in a browser.\nIt contains excerpts of your audio "
        "and the paths of the files, so share it only if you would share those.",
        page_path,
        page_path.stat().st_size / 1e6,
        format_count(len(detections), "hit"),
        f", of which {len(errors):,} cannot be played" if errors else "",
    )
    return ReviewPage(page_path, len(detections), len(errors))
