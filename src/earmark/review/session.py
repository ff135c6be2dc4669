"""The state of `annotate`: the verdicts so far, and the batch of hits that awaits its verdicts."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from earmark.archive.index.collection import IndexCollection
from earmark.archive.journal import hash_content
from earmark.archive.search.detector import train_search_detector
from earmark.archive.search.examples import Example, embed_example
from earmark.archive.search.results import locate_hits
from earmark.archive.search.searcher import Hit, Searcher
from earmark.archive.search.selection import select_batch
from earmark.archive.workers import get_cpu_count
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.verdicts import (
    RIGHT,
    UNSURE,
    WRONG,
    check_verdicts,
    get_reviewed_target,
    get_verdict_cell,
)
from earmark.errors import EarmarkError
from earmark.inference.blas import limit_blas_threads
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.messages import escape_control_characters, format_count
from earmark.review import verdict_log
from earmark.review.detections import Detection
from earmark.review.excerpts import Excerpt, iter_excerpts

_MIN_EVENT_SECONDS = 0.001


@dataclass(frozen=True)
class _Verdict:
    row: Clip
    example: Example  # labeled as a negative if the verdict is `unsure`, and then not learned from

    @property
    def name(self) -> str:
        return get_verdict_cell(self.row) or (RIGHT if self.example.is_positive else WRONG)


class AnnotationSession:
    """Proposes batches of hits, and stores each verdict. Threads may use it one at a time.

    Args:
        archive: The audio to search.
        target: The label of the sound.
        examples: At least one of them is positive.
        verdicts_path: The manifest of the verdicts, which is continued if it exists.

    Attributes:
        batch: The hits that were proposed last, by their ids.
        messages: What the user should know about that batch.
    """

    def __init__(
        self,
        archive: IndexCollection,
        target: str,
        examples: Sequence[Example],
        verdicts_path: Path,
    ) -> None:
        self.archive, self.target, self.verdicts_path = archive, target, verdicts_path
        self.batch: dict[int, Excerpt] = {}
        self.messages: list[str] = []
        self._examples, self._ids = examples, count(1)
        self._proposals: dict[int, tuple[Excerpt, str]] = {}  # by id, with the file's digest
        self._log_digest = self._hash_log()
        with limit_blas_threads():
            self._searcher = Searcher(archive)
            self._verdicts = {-index: item for index, item in enumerate(self._load_verdicts())}

    def count_verdicts(self) -> dict[str, int]:
        """Return how many hits are right, wrong and unsure, including those of earlier runs."""
        counts = Counter(verdict.name for verdict in self._verdicts.values())
        return {name: counts[name] for name in (RIGHT, WRONG, UNSURE)}

    def get_verdict(self, hit_id: int) -> tuple[str, float, float | None] | None:
        """Return the verdict on a hit with its start and end, or None if it has none."""
        verdict = self._verdicts.get(hit_id)
        return (verdict.name, verdict.row.start, verdict.row.end) if verdict else None

    def set_verdict(
        self, hit_id: int, verdict: str | None, interval: tuple[float, float] | None = None
    ) -> None:
        """Store `verdict` on a proposed hit, or remove it if None. It is on the disk on return.

        `interval` is the event's start and end in seconds, by default the hit's.
        """
        if hit_id not in self._proposals or verdict not in (RIGHT, WRONG, UNSURE, None):
            raise EarmarkError(f"There is no hit {hit_id}, or no verdict {verdict!r}.")
        excerpt, digest = self._proposals[hit_id]
        verdicts = dict(self._verdicts)
        if verdict is None:
            verdicts.pop(hit_id, None)
        else:
            start, end = interval or excerpt.reviewed_interval
            start, end = max(start, excerpt.start), min(end, excerpt.end)
            if not end - start >= _MIN_EVENT_SECONDS:
                raise EarmarkError(f"The interval {interval} is not within the hit's excerpt.")
            row = verdict_log.make_verdict_row(excerpt.detection, digest, verdict, start, end)
            example = embed_example(row, verdict == RIGHT, self.archive, digest=digest)
            verdicts[hit_id] = _Verdict(row, example)
        if self._hash_log() != self._log_digest:
            raise EarmarkError(
                f"Another program has changed {self.verdicts_path}. Run the command again to "
                "continue from its contents."
            )
        verdict_log.write_verdict_rows(self.verdicts_path, [item.row for item in verdicts.values()])
        self._verdicts, self._log_digest = verdicts, self._hash_log()

    def propose_batch(self) -> dict[int, Excerpt]:
        """Refit the scorer, and return the new `batch`. It is empty if no hit is left."""
        archive, examples = self.archive, self._get_examples()
        judged_frames = self._get_judged_frames()
        unplayable_paths = set()

        @cache
        def is_playable(content_index: int) -> bool:
            if not (recording := archive.find_recording(content_index)):
                return False
            if not os.access(recording.resolved_path, os.R_OK) or recording.has_changed():
                unplayable_paths.add(recording.resolved_path)
            return recording.resolved_path not in unplayable_paths

        with limit_blas_threads():
            hits = select_batch(
                self._searcher.rank_archive(examples),
                examples,
                judged_frames,
                {archive.find_content_index(digest) for digest, _ in judged_frames},
                lambda hit: is_playable(hit.content_index),
            )
        self.batch = {}
        for excerpt, digest in self._read_excerpts(hits):
            if excerpt.error:
                unplayable_paths.add(excerpt.detection.path)
            else:
                self.batch[hit_id := next(self._ids)] = excerpt
                self._proposals[hit_id] = replace(excerpt, mp3=b"", webp=b""), digest
        self.messages = [_format_unplayable_files(unplayable_paths)] if unplayable_paths else []
        return self.batch

    def train_detector(self) -> DetectorArtifact:
        """Train a detector on the examples and the verdicts so far."""
        with limit_blas_threads():
            return train_search_detector(self.target, self._get_examples(), self._searcher)

    def _hash_log(self) -> str:
        return hash_content(str(self.verdicts_path))

    def _get_examples(self) -> list[Example]:
        verdicts = self._verdicts.values()
        return [*self._examples, *(item.example for item in verdicts if item.name != UNSURE)]

    def _get_judged_frames(self) -> list[tuple[str, range]]:
        hop_seconds = self.archive.source.geometry.hop_seconds
        examples = [*self._examples, *(verdict.example for verdict in self._verdicts.values())]
        return [
            *((example.digest, example.frame_range) for example in examples),
            *(
                (item.example.digest, range(round(start / hop_seconds), round(end / hop_seconds)))
                for item in self._verdicts.values()
                for start, end in verdict_log.get_proposed_intervals(item.row)
            ),
        ]

    def _read_excerpts(self, hits: Sequence[Hit]) -> list[tuple[Excerpt, str]]:
        digests = {
            Detection(
                path=recording.resolved_path,
                display_path=escape_control_characters(hit.path),
                target=self.target,
                start=hit.start,
                end=hit.end,
                score=hit.score,
                peak=hit.peak,
            ): recording.digest
            for _, recording, hit in locate_hits(hits, self.target, self.archive)
        }
        speed = self.archive.embedder.model.playback_speed
        excerpts = {item.detection: item for item in iter_excerpts(digests, get_cpu_count(), speed)}
        return [(excerpts[detection], digest) for detection, digest in digests.items()]

    def _load_verdicts(self) -> list[_Verdict]:
        rows = verdict_log.read_verdict_rows(self.verdicts_path)
        verdicts, issues = [], check_verdicts(rows, [self.target])
        for row in rows:
            try:
                verdicts.append(self._load_verdict(row))
            except EarmarkError as error:
                issues.append(ValidationIssue("unusable verdicts", row.line_number, str(error)))
        raise_for_issues(self.verdicts_path, issues)
        return verdicts

    def _load_verdict(self, row: Clip) -> _Verdict:
        if normalize_name(get_reviewed_target(row)) != normalize_name(self.target):
            raise EarmarkError(
                f"the label {row.label!r} is not about {self.target!r}: name another file with "
                "--verdicts"
            )
        digest = verdict_log.get_row_digest(row)
        content_index = self.archive.find_content_index(digest)
        if content_index is None:
            digest = ""
        elif self.archive.find_digest(row.path) != digest:  # The file has moved.
            recording = self.archive.find_recording(content_index)
            row = replace(row, path=recording.resolved_path) if recording else row
        is_positive = normalize_name(row.label) == normalize_name(self.target)
        is_positive &= get_verdict_cell(row) != UNSURE
        return _Verdict(row, embed_example(row, is_positive, self.archive, digest=digest))


def _format_unplayable_files(paths: set[str]) -> str:
    return (
        f"Skipped the hits of {format_count(len(paths), 'file')} that cannot be read or changed "
        f"after indexing, such as {escape_control_characters(min(paths))}."
    )
