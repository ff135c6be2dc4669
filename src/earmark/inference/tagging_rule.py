"""The decision rule for a tagger: hundreds of targets, of which some are categories of others."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from earmark.evaluation.events import HYSTERESIS, MAX_GAP_SECONDS
from earmark.inference.decision_rules import ThresholdRule
from earmark.inference.priors import MultiLabelPrior
from earmark.inference.records import Scan
from earmark.inference.scores import ClipScores, WindowScores

# Each target has a fixed cost for each block, so small blocks are concatenated first.
_BLOCKS_PER_BATCH = 8


class Category(NamedTuple):
    """A target that gives way to one of its `members` that is at most `max_difference` weaker."""

    members: Collection[str]
    max_difference: float


class TaggingRule(ThresholdRule):
    """Labels a recording with its strongest target or, if that is a category, with a member.

    `categories` may name classes that are not targets. The other arguments are `ThresholdRule`'s.
    """

    def __init__(
        self,
        prior: MultiLabelPrior,
        thresholds: Iterable[float],
        categories: Mapping[str, Category],
        *,
        fallback_target: str,
        omit_undetected: bool,
    ) -> None:
        super().__init__(
            prior,
            thresholds,
            max_gap_seconds=MAX_GAP_SECONDS,
            hysteresis=HYSTERESIS,
            fallback_target=fallback_target,
            omit_undetected=omit_undetected,
        )
        self._categories = categories

    def scan_blocks(self, path: str | None, blocks: Iterator[WindowScores]) -> Scan:
        """Return the result of `scan` without its `times` and `scores`, in constant memory."""
        peak_windows: list[WindowScores] = []

        def iter_batches() -> Iterator[WindowScores]:
            while batch := list(islice(blocks, _BLOCKS_PER_BATCH)):
                peak_windows[:] = [_select_peaks([*peak_windows, *batch])]
                yield WindowScores.from_blocks(batch)

        ranges = self._list_segments(iter_batches())
        # A target has a segment if its peak is detected, so the peaks decide all other fields.
        scan, empty = self.scan(path, peak_windows[0], ClipScores()), Scan(path)
        return replace(scan, ranges=ranges, times=empty.times, scores=empty.scores)

    def _select_target(self, target_scores: np.ndarray) -> tuple[int, bool]:
        index, is_detected = super()._select_target(target_scores)
        targets, margins = list(self.thresholds), target_scores - list(self.thresholds.values())
        while category := self._categories.get(targets[index]):
            member_margins = np.where(np.isin(targets, list(category.members)), margins, -np.inf)
            if member_margins.max() <= max(margins[index] - category.max_difference, 0):
                break
            index = int(member_margins.argmax())
        return index, is_detected


def _select_peaks(blocks: Iterable[WindowScores]) -> WindowScores:
    """Return each class's highest-scoring window, and the last window, in order of time."""
    windows = WindowScores.from_blocks(blocks)
    indices = np.union1d(windows.log_likelihoods.argmax(axis=0), len(windows.times) - 1)
    scores = windows.log_likelihoods[indices]
    return WindowScores.from_scores(windows.times[indices], scores, windows.skip_reason)
