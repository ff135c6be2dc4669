"""Detection of differences in bandwidth, level and duration between classes.

The result depends on the recordings' properties only, never on a system's scores.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from earmark.audio.chunking import MAX_UNSPLIT_SECONDS, WINDOW_SECONDS
from earmark.audio.measurements import ANALYSIS_SAMPLE_RATE, PASSBAND_FRACTION
from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.features.normalization import ConfoundNormalization

# A property is a confound if the empirical CDFs of one class and of the other classes differ by
# this much, after one of them is shifted by the property's margin.
_MIN_CDF_GAP = 1 / 3
_BANDWIDTH_MARGIN_RATIO, _DURATION_MARGIN_RATIO, _LEVEL_MARGIN_DB = 1.1, 1.25, 3.0
_MIN_CUTOFF_HZ, _MAX_CUTOFF_HZ = 1000, 48_000  # the limits of `ConfoundNormalization.band`
_KS_COEFFICIENT = 1.2  # of the Kolmogorov-Smirnov bound at 5%, with groups as the samples


def choose_confound_normalization(
    clips: Sequence[Clip],
    sample_rate: int = DEFAULT_SAMPLE_RATE,
    model_sample_rate: int = DEFAULT_SAMPLE_RATE,
) -> ConfoundNormalization:
    """Return the normalization that removes the confounds in the labelled training `clips`.

    A `sample_rate` above the default means that the target itself is at high frequencies. Energy
    there is then no confound, and only the files' own sample rates can limit the band. They also
    limit it above the analyzed frequencies, for a model that reads audio at `model_sample_rate`.
    """
    indices_by_label = defaultdict(list)
    for index, clip in enumerate(clips):
        indices_by_label[clip.label].append(index)
    if len(indices_by_label) < 2:
        return ConfoundNormalization()
    groups = np.unique([clip.group for clip in clips], return_inverse=True)[1]
    bandwidths_hz, levels_dbfs = np.array(
        [(clip.properties.bandwidth_hz, clip.properties.level_dbfs) for clip in clips]
    ).T
    nyquist_hz = np.array([clip.properties.sample_rate / 2 for clip in clips])
    # Each clip's bandwidth, and the highest bandwidth that counts as a limit.
    band_limits = []
    if sample_rate <= DEFAULT_SAMPLE_RATE:
        band_limits.append((bandwidths_hz, ANALYSIS_SAMPLE_RATE / 2))
    if (max_sample_rate := max(sample_rate, model_sample_rate)) > DEFAULT_SAMPLE_RATE:
        band_limits.append((nyquist_hz, PASSBAND_FRACTION * max_sample_rate / 2))
    durations = np.array([clip.seconds for clip in clips])
    durations[durations > MAX_UNSPLIT_SECONDS] = WINDOW_SECONDS

    def find_lowest_separation(
        values: np.ndarray, add_margin: Callable[[np.ndarray], np.ndarray]
    ) -> float:
        """Return the lowest value that separates some class from the others, or infinity."""
        thresholds = np.unique(np.quantile(values, np.linspace(0, 1, 1001), method="lower"))
        lowest_threshold = math.inf
        for indices in indices_by_label.values():
            samples = [np.sort(values[indices]), np.sort(np.delete(values, indices))]
            group_counts = (
                len(np.unique(sample_groups))
                for sample_groups in (groups[indices], np.delete(groups, indices))
            )
            ks_bound = _KS_COEFFICIENT * sum(1 / count for count in group_counts) ** 0.5
            min_gap = max(_MIN_CDF_GAP, min(1, ks_bound))
            for lower, upper in (samples, samples[::-1]):
                cdf_gaps = lower.searchsorted(thresholds, "right") / len(lower)
                cdf_gaps -= upper.searchsorted(add_margin(thresholds)) / len(upper)
                lowest_threshold = thresholds[cdf_gaps >= min_gap].min(initial=lowest_threshold)
        return lowest_threshold

    cutoff_hz = None
    for values_hz, max_bandwidth_hz in band_limits:
        bandwidth_hz = find_lowest_separation(values_hz, lambda hz: hz * _BANDWIDTH_MARGIN_RATIO)
        if bandwidth_hz <= max_bandwidth_hz:
            cutoff_hz = round(PASSBAND_FRACTION * bandwidth_hz / 100) * 100
            cutoff_hz = min(max(cutoff_hz, _MIN_CUTOFF_HZ), _MAX_CUTOFF_HZ)
            break

    part_seconds = None
    duration = find_lowest_separation(durations, lambda seconds: seconds * _DURATION_MARGIN_RATIO)
    if duration < math.inf:
        min_quartile = min(
            np.quantile(durations[indices], 0.25) for indices in indices_by_label.values()
        )
        # Quantized to powers of sqrt(2), so that a new row rarely changes it and reruns every job.
        part_seconds = round(2 ** (math.floor(2 * math.log2(max(min_quartile, 1))) / 2), 1)

    level_dbfs = find_lowest_separation(levels_dbfs, lambda dbfs: dbfs + _LEVEL_MARGIN_DB)
    return ConfoundNormalization(
        band=cutoff_hz, level=bool(level_dbfs < math.inf), seconds=part_seconds
    )
