"""Pairing of time intervals, and bipartite matching, in time proportional to the pairs."""

import numpy as np


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs `(i, j)` with `starts[i] <= j < stops[i]`, sorted, as two index arrays."""
    counts = np.maximum(stops - starts, 0)
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) + (starts + counts - np.cumsum(counts))[indices]


def find_overlapping_pairs(
    intervals: np.ndarray, disjoint_intervals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each pair of one of `intervals` and one of the sorted `disjoint_intervals` that overlap.

    The first two columns of each array are start and end times. Touching is not overlapping.

    Returns:
        The ascending indices into `intervals`, the indices into `disjoint_intervals`, and the
        lengths of the overlaps. Each is (pairs,).
    """
    left, right = expand_ranges(
        disjoint_intervals[:, 1].searchsorted(intervals[:, 0], "right"),
        disjoint_intervals[:, 0].searchsorted(intervals[:, 1], "left"),
    )
    starts = np.maximum(intervals[left, 0], disjoint_intervals[right, 0])
    return left, right, np.minimum(intervals[left, 1], disjoint_intervals[right, 1]) - starts


def match_in_order(left: np.ndarray, right: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Find a bipartite matching that is maximum for every prefix of the left vertices in `order`.

    Vertices are added one at a time by shortest augmenting paths, which never unmatch a vertex.

    Args:
        left: Each edge's left vertex, ascending, (edges,).
        right: Each edge's right vertex, (edges,).
        order: A permutation of the n left vertices, (n,).

    Returns:
        Whether each left vertex is matched, (n,).
    """
    left_degrees = np.bincount(left, minlength=len(order))
    is_matched = np.zeros(len(order), bool)
    # A vertex with an uncontested neighbor is always matched, and no other vertex depends on it.
    is_matched[left[np.bincount(right)[right] == 1]] = True
    bounds, right_vertices = np.r_[0, np.cumsum(left_degrees)].tolist(), right.tolist()
    contested = order[(~is_matched & (left_degrees > 0))[order]].tolist()
    neighbors = {
        vertex: right_vertices[bounds[vertex] : bounds[vertex + 1]] for vertex in contested
    }
    matching = _IncrementalMatching(neighbors)
    is_matched[contested] = [matching.add_vertex(vertex) for vertex in contested]
    return is_matched


class _IncrementalMatching:
    """A matching in the graph that `neighbors` gives as the right vertices of each left vertex."""

    def __init__(self, neighbors: dict[int, list[int]]) -> None:
        self._neighbors = neighbors
        self._left_by_right: dict[int, int] = {}
        self._right_by_left: dict[int, int] = {}
        # Right vertices that a failed search visited. No later augmenting path can contain them.
        self._saturated: set[int] = set()

    def add_vertex(self, source: int) -> bool:
        """Match the left vertex `source` by a breadth-first search, and return whether it was."""
        parents: dict[int, int] = {}
        queue = [source]
        for left in queue:
            for right in self._neighbors[left]:
                if right in parents or right in self._saturated:
                    continue
                parents[right] = left
                if right not in self._left_by_right:
                    self._augment_path(right, parents)
                    return True
                queue.append(self._left_by_right[right])
        self._saturated.update(parents)
        return False

    def _augment_path(self, right: int, parents: dict[int, int]) -> None:
        """Flip the edges on the path from the unmatched vertex `right` back to the source."""
        while right >= 0:
            left = self._left_by_right[right] = parents[right]
            self._right_by_left[left], right = right, self._right_by_left.get(left, -1)
