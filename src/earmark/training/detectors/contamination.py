"""Remove probable occurrences of the target from the peaks of unlabeled audio."""

import numpy as np

from earmark.evaluation.false_alarms import PeakScores

# An excess of peaks is evidence of the target if it is this many standard deviations.
_MIN_EXCESS_DEVIATIONS = 2
_MAX_TARGETS_PER_HOUR = 200


def remove_probable_positives(
    peaks: PeakScores, negative_peaks: PeakScores, event_scores: np.ndarray
) -> PeakScores:
    """Return the `peaks` of unlabeled audio without those that the target probably caused.

    Half of the target's events exceed their median score. So its count is twice the number of
    peaks above that score in excess of those that labeled negatives would give. Its fainter
    occurrences cannot be told from false alarms, so for each quantile of `event_scores` the
    nearest peak is removed. That subtracts the target's distribution from that of the peaks.

    Args:
        peaks: Held-out peaks of audio that may contain the target.
        negative_peaks: Held-out peaks of audio that does not.
        event_scores: The held-out peak score of each of the target's events, (events,).
    """
    if not (len(peaks.scores) and len(negative_peaks.scores)):
        return peaks
    median_score = np.median(event_scores)
    expected_count = (
        np.sum(negative_peaks.scores > median_score) * peaks.hours / negative_peaks.hours
    )
    excess_count = int(np.sum(peaks.scores > median_score) - expected_count)
    if excess_count < _MIN_EXCESS_DEVIATIONS * np.sqrt(expected_count + 1):
        return peaks
    count = min(2 * excess_count, int(_MAX_TARGETS_PER_HOUR * peaks.hours), len(peaks.scores) // 2)
    quantiles = np.quantile(event_scores, 1 - (np.arange(count) + 0.5) / max(count, 1))
    # Both are in descending order. The highest peaks are removed first, and no peak twice.
    indices = (-peaks.scores).searchsorted(-quantiles)
    indices[:excess_count] = 0
    ranks = np.arange(count)
    indices = np.maximum.accumulate(indices - ranks) + ranks
    return peaks._replace(scores=np.delete(peaks.scores, indices[indices < len(peaks.scores)]))
