"""`earmark.search`: find the events in an index that resemble examples."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

from earmark.archive.arguments import FilePath, check_count, check_paths
from earmark.archive.file_list import BatchFile, make_indexed_file
from earmark.archive.formats import (
    SEGMENT_COLUMNS,
    SEGMENT_FORMATS,
    TIMESTAMP_WIDTH,
    FileResult,
    ResultFormat,
    ResultRow,
)
from earmark.archive.index.collection import IndexCollection
from earmark.archive.index.database import IndexedRecording
from earmark.archive.label_formats import LABEL_SUFFIXES
from earmark.archive.options import OutputOptions, TextWriter
from earmark.archive.output import check_label_output, open_row_writer
from earmark.archive.search.examples import read_examples
from earmark.archive.search.results import SearchHit, locate_hits
from earmark.archive.search.searcher import Searcher
from earmark.inference.blas import limit_blas_threads
from earmark.messages import format_count
from earmark.review.saved_verdicts import select_newest_saves

logger = logging.getLogger(__name__)

MAX_HITS = 100_000
_CHANGED_NOTE = "the file has changed since it was indexed"


def search(
    index: FilePath | Sequence[FilePath],
    examples: FilePath | Sequence[FilePath],
    *,
    top: int = 100,
    positive: str | None = None,
    output: FilePath | TextWriter | None = None,
    format: str | None = None,
    force: bool = False,
) -> list[SearchHit]:
    """Return the events that most resemble `examples`, best first, as `earmark search` does.

    It is safe to call from several threads, and while the index is being written.

    Args:
        index: One or more indexes with the same embeddings.
        examples: Recordings of the sound, directories of them, and manifests of intervals or of
            verdicts. Intervals that a manifest labels as something else are never returned.
        top: The maximum number of hits, up to 100,000.
        positive: The label to find in the manifests, and that of the hits. The default is the
            manifests' only label, or else the name of the first example.
        output: A file, a directory or a text stream to write the hits to, as for `earmark.scan`.
        format: As for `earmark.scan`.
        force: Replace `output` if it exists.

    Raises:
        EarmarkError: If an argument, an index or an example is invalid, or `output` exists.
    """
    index_paths, top = check_paths("index", index), check_count("--top", top, MAX_HITS)
    example_paths = select_newest_saves(check_paths("examples", examples))
    options = OutputOptions(output=output, format_name=format, formats=SEGMENT_FORMATS, force=force)
    archive = IndexCollection(index_paths)
    with limit_blas_threads():
        target, labeled = read_examples(example_paths, positive, archive)
        negatives = [(item.digest, item.frame_range) for item in labeled if not item.is_positive]
        hits = Searcher(archive).rank_archive(labeled).find_best_hits(top, negatives)
    located_hits = [(recording, hit) for _, recording, hit in locate_hits(hits, target, archive)]
    _write_hits(located_hits, target, archive, options, [*index_paths, *example_paths])
    return [hit for _, hit in located_hits]


def _write_hits(
    hits: Sequence[tuple[IndexedRecording, SearchHit]],
    target: str,
    archive: IndexCollection,
    options: OutputOptions,
    input_paths: Sequence[str],
) -> None:
    recordings = {hit.path: recording for recording, hit in hits}
    changed_paths = {path for path, recording in recordings.items() if recording.has_changed()}
    if changed_paths:
        logger.warning(
            "the index has outdated embeddings of %s with hits; run `earmark index` again",
            format_count(len(changed_paths), "changed file"),
        )
    rows: list[ResultRow] = [
        dict.fromkeys(SEGMENT_COLUMNS)
        | vars(hit)
        | {"note": _CHANGED_NOTE if hit.path in changed_paths else None}
        for _, hit in hits
    ]
    widths = {"start": TIMESTAMP_WIDTH, "end": TIMESTAMP_WIDTH, "label": max(len(target), 5)}
    result_format = ResultFormat(
        options.format_name,
        SEGMENT_COLUMNS,
        widths | {"score": 7, "path": 0},
        max_hz=archive.source.geometry.sample_rate / 2,
    )
    files = [make_indexed_file("", recordings[path]) for path in sorted(recordings)]
    check_label_output(options, files)
    with open_row_writer(options, result_format, files, input_paths) as write_rows:
        if options.format_name not in LABEL_SUFFIXES:
            write_rows(BatchFile(""), FileResult(rows))
            return
        rows_by_path = defaultdict(list)
        for row in sorted(rows, key=itemgetter("start")):
            rows_by_path[row["path"]].append(row)
        for file in files:
            content_index = archive.find_content_index(recordings[file.path].digest)
            assert content_index is not None
            seconds = archive.contents[content_index].seconds
            write_rows(file, FileResult(rows_by_path[file.path], seconds=seconds))
