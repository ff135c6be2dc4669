"""The scale of a DET plot, whose axes are extended to include every curve."""

from collections.abc import Iterable
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from earmark.report.style import GRAY

_TICKS_PERCENT = (0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99, 99.9, 99.999)
_DEFAULT_MIN_PERCENT, _DEFAULT_MAX_PERCENT = 0.1, 60
_EER_MARGIN = 0.15  # between an EER and the axis limit, in standard deviations
_MIN_TICK_SPACING = 0.1  # as a fraction of the axis
_inverse_cdf = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def to_normal_deviates(rates: ArrayLike) -> np.ndarray:
    """Return the DET coordinates of the fractions `rates`. 0 and 1 are beyond every axis limit."""
    return _inverse_cdf(np.clip(rates, 1e-6, 1 - 1e-6))


def to_det_curve(false_alarm_rates: np.ndarray, hit_rates: np.ndarray) -> np.ndarray:
    """Return the DET coordinates of an ROC's points, as (2, points).

    Tied scores give a straight ROC segment, which is curved on this scale. Points are interpolated
    along it, so that the curve meets the diagonal at its EER.
    """
    progress = false_alarm_rates + hit_rates  # increases from 0 to 2, and is 1 at the EER
    steps = np.union1d(progress, np.linspace(0, 2, 201))
    rates = [np.interp(steps, progress, rates) for rates in (false_alarm_rates, 1 - hit_rates)]
    return to_normal_deviates(rates)


def configure_det_axes(panel: Axes, clip_count: int, eers: Iterable[float]) -> None:
    """Set the axes of `panel` for curves of `clip_count` clips.

    The axes include each of the fractions `eers`, except those at 0 or 1, which are at infinity.
    """
    ticks = np.array(_TICKS_PERCENT)
    positions = to_normal_deviates(ticks / 100)
    min_percent = np.clip(50 / clip_count, _DEFAULT_MIN_PERCENT, 2)
    first, last = np.searchsorted(ticks, [min_percent, _DEFAULT_MAX_PERCENT])
    for position in to_normal_deviates([eer for eer in eers if 0 < eer < 1]):
        first = min(first, max(np.searchsorted(positions, position - _EER_MARGIN) - 1, 0))
        last = max(last, min(np.searchsorted(positions, position + _EER_MARGIN), len(ticks) - 1))
    limits = (positions[first], positions[last])
    indices = [first]
    for index in range(first + 1, last + 1):
        if positions[index] - positions[indices[-1]] > _MIN_TICK_SPACING * np.ptp(limits):
            indices.append(index)
    labels = [f"{tick:g}" for tick in ticks[indices]]
    panel.plot(limits, limits, color=GRAY, linewidth=0.5, zorder=1)
    panel.set_xticks(positions[indices], labels)
    panel.set_yticks(positions[indices], labels)
    panel.set(xlim=limits, ylim=limits, ylabel="Miss rate (%)")
