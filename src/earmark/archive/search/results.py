"""A search's hits as time ranges of files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from earmark.archive.index.collection import IndexCollection
from earmark.archive.index.database import IndexedRecording
from earmark.archive.search.searcher import Hit


@dataclass(frozen=True)
class SearchHit:
    """An interval of a recording that resembles the examples. Times are in seconds.

    Attributes:
        score: A cosine similarity, up to 1. It ranks the hits of one search, and is no probability.
        peak: The start of the highest-scoring frame.
    """

    path: str
    start: float
    end: float
    label: str
    score: float
    peak: float


def locate_hits(
    hits: Iterable[Hit], label: str, archive: IndexCollection
) -> Iterator[tuple[Hit, IndexedRecording, SearchHit]]:
    """Yield each of `hits` with its file and its times, unless the file has just been dropped."""
    geometry = archive.source.geometry
    for hit in hits:
        if recording := archive.find_recording(hit.content_index):
            content = archive.contents[hit.content_index]
            # One more frame, since the last one that is requested extends to the end of the file.
            frame_count = min(hit.stop + 1, archive.count_frames(content.seconds))
            times = geometry.get_frame_times(frame_count, content.seconds, hit.start).tolist()
            start, end = times[0][0], times[hit.stop - hit.start - 1][1]
            path, peak = recording.get_usable_path(), times[hit.peak - hit.start][0]
            yield hit, recording, SearchHit(path, start, end, label, hit.score, peak)
