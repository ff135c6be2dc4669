"""Print the expected counts of evaluation/test_events.py. Requires sed_scores_eval and pandas 2."""

import numpy as np

THRESHOLDS = (1.0, 1.5, 2.0, 2.5, 3.0)


def generate_scored_recordings():
    """Yield `(times, scores, events, seconds)` for five recordings with noisy frame scores."""
    rng = np.random.default_rng(0)
    edges = np.arange(241) / 2
    times = np.column_stack([edges[:-1], edges[1:]])
    for event_count in range(0, 10, 2):
        starts = 12 * np.arange(event_count) + rng.uniform(0, 8, event_count)
        events = np.column_stack([starts, starts + rng.uniform(0.3, 3, event_count)])
        scores = rng.normal(size=len(times))
        for start, end in events:
            scores[(times[:, 1] > start) & (times[:, 0] < end)] += 1
        yield times, scores, events, 120.0


if __name__ == "__main__":
    from sed_scores_eval import intersection_based
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    score_tables, reference_events = {}, {}
    for index, (times, scores, events, seconds) in enumerate(generate_scored_recordings()):
        edges = np.r_[times[:, 0], seconds]
        score_tables[str(index)] = create_score_dataframe(scores[:, None], edges, ["target"])
        reference_events[str(index)] = [(start, end, "target") for start, end in events]
    for threshold in THRESHOLDS:
        *_, counts = intersection_based.fscore(
            score_tables, reference_events, threshold, dtc_threshold=1e-4, gtc_threshold=1e-4
        )
        print(threshold, counts["target"])
