"""Active learning: which hits to ask about next."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from earmark.archive.search.examples import Example
from earmark.archive.search.searcher import Hit, Ranking

BATCH_SIZE = 10
_UNCERTAIN_COUNT = 3
_BEST_HIT_COUNT = 100
_EXPECTED_WRONG_FRACTION, _MIN_BOUNDARY_SCALE = 0.3, 0.4
# In a large archive the decision boundary may be at any rank, so ranks are sampled geometrically.
_SAMPLED_BLOCK_COUNT = 64


def select_batch(
    ranking: Ranking,
    examples: Sequence[Example],
    judged_frames: Sequence[tuple[str, range]],
    seen_contents: Collection[int | None],
    is_playable: Callable[[Hit], bool],
) -> list[Hit]:
    """Return likely hits, from different files not yet seen if possible, and then uncertain ones.

    Args:
        ranking: The archive under the scorer of `examples`.
        examples: The examples and the verdicts so far.
        judged_frames: The digests and frames that no hit may overlap.
        seen_contents: The `content_index` of each file that the user has reviewed.
        is_playable: Whether a hit can be shown.
    """
    best_hits = ranking.find_best_hits(_BEST_HIT_COUNT, judged_frames)
    boundary = _estimate_boundary(ranking, examples)
    contents, batch = set(seen_contents), list[Hit]()

    def add_hits(hits: Sequence[Hit], batch_size: int, needs_new_file: bool = False) -> None:
        for hit in hits:
            is_repeated = needs_new_file and hit.content_index in contents
            if len(batch) < batch_size and not is_repeated and is_new(hit) and is_playable(hit):
                batch.append(hit)
                contents.add(hit.content_index)

    def is_new(hit: Hit) -> bool:
        return not any(
            hit.content_index == other.content_index
            and hit.start <= other.stop
            and other.start <= hit.stop
            for other in batch
        )

    likely_count = BATCH_SIZE - _UNCERTAIN_COUNT
    add_hits([hit for hit in best_hits if hit.score > boundary], likely_count, needs_new_file=True)
    add_hits(best_hits, likely_count)
    ranks = np.geomspace(1, len(ranking.block_numbers), _SAMPLED_BLOCK_COUNT).astype(int) - 1
    sampled_blocks = ranking.block_numbers[np.unique(ranks)]
    hits = [*best_hits, *ranking.find_hits(sampled_blocks, _BEST_HIT_COUNT, judged_frames)]
    add_hits(sorted(hits, key=lambda hit: abs(hit.score - boundary)), BATCH_SIZE)
    return batch


def _estimate_boundary(ranking: Ranking, examples: Sequence[Example]) -> float:
    """Return the score midway between the positive and the negative examples' peaks.

    While few verdicts are wrong, those are the hardest negatives, and the boundary lies lower.
    """
    peaks = np.array([ranking.score_frames(item.vectors)[item.frames].max() for item in examples])
    is_positive = np.array([example.is_positive for example in examples])
    negative_score = 0.0 if is_positive.all() else peaks[~is_positive].mean()
    scale = np.interp(
        1 - is_positive.mean(), [0, _EXPECTED_WRONG_FRACTION], [_MIN_BOUNDARY_SCALE, 1]
    )
    return float(scale * (peaks[is_positive].mean() + negative_score) / 2)
