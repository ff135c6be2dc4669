"""`earmark.extract`: save the hits of a scan or a search as audio clips."""

import logging
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from earmark.archive.arguments import (
    FilePath,
    check_count,
    check_number,
    check_path,
    check_progress,
)
from earmark.archive.overwriting import check_output
from earmark.archive.workers import resolve_jobs
from earmark.corpus.manifest import write_manifest
from earmark.errors import EarmarkError
from earmark.messages import ProgressCallback, format_count
from earmark.review.clips import PlannedClip, plan_clips, write_file_clips
from earmark.review.detections import read_top_detections

logger = logging.getLogger(__name__)

_MANIFEST_NAME = "clips.csv"
_MAX_PADDING_SECONDS = 3600


@dataclass(frozen=True)
class ExtractionResult:
    """The clips that `extract` wrote, best first, and the number of hits that it could not read."""

    paths: list[Path]
    failed_count: int


def extract(
    hits: FilePath,
    *,
    output: FilePath,
    top: int | None = None,
    padding: float = 0.0,
    force: bool = False,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> ExtractionResult:
    """Save each hit as a WAV file with its own rate and channels, as `earmark extract` does.

    Args:
        hits: The CSV or JSON Lines file that `scan` or `search` wrote.
        output: The directory. It gets a subdirectory for each label, and the manifest `clips.csv`.
        top: How many of the highest-scoring hits to save. The default is all.
        padding: The seconds to add on each side of a hit.
        force: Replace existing files.
        jobs: How many recordings to read at once. The default is one per core.
        progress: Called in the calling thread with the completed and the total number of hits.

    Raises:
        EarmarkError: If an argument or a row is invalid, there are no hits, or a file exists.
    """
    results_path, directory = check_path("hits", hits), Path(check_path("output", output))
    top = sys.maxsize if top is None else check_count("--top", top, 10**9)
    thread_count, progress = resolve_jobs(jobs), check_progress(progress)
    if not 0 <= (padding := check_number("padding", padding) or 0.0) <= _MAX_PADDING_SECONDS:
        raise EarmarkError(f"--padding must be from 0 to {_MAX_PADDING_SECONDS} s, got {padding}.")
    detections, messages = read_top_detections(results_path, top)
    for message in messages:
        logger.warning(message)
    if not detections:
        raise EarmarkError(f"{results_path} contains no hits to extract.")
    clips = plan_clips(detections, directory, padding)
    check_output(directory / _MANIFEST_NAME, force, [results_path])
    clips_by_source: defaultdict[str, list[PlannedClip]] = defaultdict(list)
    for clip in clips:
        check_output(clip.path, force, [clip.detection.path])
        clips_by_source[clip.detection.path].append(clip)

    errors: dict[PlannedClip, str] = {}
    executor = ThreadPoolExecutor(thread_count)
    try:
        progress(0, len(clips))
        for file_errors in executor.map(write_file_clips, clips_by_source.values()):
            errors |= file_errors
            progress(len(errors), len(clips))
    finally:
        executor.shutdown(cancel_futures=True)
    for message in dict.fromkeys(
        f"{clip.detection.display_path}: {error}" for clip, error in errors.items() if error
    ):
        logger.warning(message)
    if written_clips := [clip for clip in clips if not errors[clip]]:
        write_manifest(directory / _MANIFEST_NAME, map(PlannedClip.to_row, written_clips))
    logger.info("wrote %s to %s", format_count(len(written_clips), "clip"), directory)
    return ExtractionResult([clip.path for clip in written_clips], len(clips) - len(written_clips))
