"""Write the expected values of evaluation/test_sed_metrics.py to evaluation/sed_metrics.json.

Requires sed_eval, sed_scores_eval, pandas 2 and a setuptools older than 81.
"""

from pathlib import Path

import numpy as np

EXPECTED_PATH = Path(__file__).parent / "evaluation" / "sed_metrics.json"
SEEDS = range(6)
THRESHOLDS = (-1.0, 0.0, 0.5, 1.5)
TARGET_COUNT = 3


def generate_separate_events(seed):
    """Yield `(detections, events, seconds)` for four recordings whose events do not overlap.

    Detections are shifted, split or missing events, and false positives. Some scores tie.
    """
    rng = np.random.default_rng(seed)
    for event_count in (0, 5, 20, 40):
        starts = 10 * np.arange(event_count) + rng.uniform(1, 4, event_count)
        events = np.column_stack([starts, starts + rng.uniform(0.8, 4, event_count)]).round(2)
        detections = []
        for start, end in events + rng.uniform(-0.3, 0.3, events.shape):
            middle = (start + end) / 2
            parts = [[], [(start, end)], [(start, middle - 0.04), (middle + 0.04, end)]]
            part = parts[rng.choice(3, p=[0.1, 0.6, 0.3])]
            detections += [(*interval, rng.normal(1)) for interval in part]
        for start in 10 * rng.choice(40, 20, replace=False):
            detections.append((start + 8.5, start + rng.uniform(8.6, 10.5), rng.normal(-0.5)))
        detections = np.array(sorted(detections))
        yield (
            np.column_stack([detections[:, :2].round(2), detections[:, 2].round(1)]),
            events,
            401.5,
        )


def generate_crowded_events(seed):
    """Yield `(detections, events, seconds)` for two recordings with many possible matchings."""
    rng = np.random.default_rng(seed)
    for event_count in (30, 80):
        starts = rng.uniform(0, 11, event_count)
        events = np.column_stack([starts, starts + rng.uniform(0.05, 0.5, event_count)]).round(2)
        bounds = np.sort(rng.choice(1200, 120, replace=False)).reshape(-1, 2) / 100
        yield np.column_stack([bounds, rng.normal(size=len(bounds)).round(1)]), events, 12.0


def compute_reference_f1(recordings, threshold):
    """Return sed_eval's segment F1 and event F1."""
    import sed_eval

    def format_events(intervals):
        return [
            {"filename": "a", "event_label": "target", "onset": start, "offset": end}
            for start, end in intervals.tolist()
        ]

    by_segment = sed_eval.sound_event.SegmentBasedMetrics(["target"], time_resolution=1.0)
    by_event = sed_eval.sound_event.EventBasedMetrics(
        ["target"], t_collar=0.2, percentage_of_length=0.2
    )
    for detections, events, seconds in recordings:
        kept = format_events(detections[detections[:, 2] > threshold, :2])
        by_segment.evaluate(format_events(events), kept, evaluated_length_seconds=seconds)
        by_event.evaluate(format_events(events), kept)
    return [metrics.overall_f_measure()["f_measure"] for metrics in (by_segment, by_event)]


def compute_reference_psds(recordings_by_target):
    """Return sed_scores_eval's PSDS for DCASE's scenario 1."""
    from sed_scores_eval import intersection_based
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    names = [f"target{index}" for index in range(len(recordings_by_target))]
    score_tables, reference_events, durations = {}, {}, {}
    for index, recordings in enumerate(zip(*recordings_by_target, strict=True)):
        key = str(index)
        durations[key], reference_events[key] = recordings[0][2], []
        bounds = [detections[:, :2].ravel() for detections, _, _ in recordings]
        edges = np.unique(np.concatenate([[0, durations[key]], *bounds]))
        scores = np.full((len(edges) - 1, len(names)), -100.0)
        for column, (detections, events, _) in enumerate(recordings):
            reference_events[key] += [(start, end, names[column]) for start, end in events]
            for start, end, score in detections:
                scores[(edges[:-1] >= start) & (edges[:-1] < end), column] = score
        score_tables[key] = create_score_dataframe(scores, edges, names)
    return intersection_based.psds(
        score_tables,
        reference_events,
        durations,
        dtc_threshold=0.7,
        gtc_threshold=0.7,
        alpha_ct=0,
        alpha_st=1,
        max_efpr=100,
    )[0]


if __name__ == "__main__":
    separate = [[*generate_separate_events(seed)] for seed in SEEDS]
    crowded = [[*generate_crowded_events(seed)] for seed in SEEDS]
    expected = {
        name: [[compute_reference_f1(case, value) for value in THRESHOLDS] for case in cases]
        for name, cases in (("separate-f1", separate), ("crowded-f1", crowded))
    }
    expected["psds"] = [compute_reference_psds([case]) for case in separate]
    expected["multi-target-psds"] = compute_reference_psds(separate[:TARGET_COUNT])
    lines = [f'"{key}": {np.round(values, 9).tolist()}' for key, values in expected.items()]
    EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
