"""Choice of the sample rate that puts a detector's targets within the network's frequency range.

The network treats its input as 16 kHz audio, so decoding at another rate shifts the range that it
covers. The Snakefile imports this module: keep it light.
"""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from earmark.corpus.clip import Clip
from earmark.corpus.targets import ABSENT, PRESENT, get_target_presence
from earmark.errors import EarmarkError

logger = logging.getLogger(__name__)

DEFAULT_SAMPLE_RATE = 16_000
SAMPLE_RATES = tuple(1000 * 2**exponent for exponent in range(10))
LOW_COLUMN, HIGH_COLUMN = "low_hz", "high_hz"
RAVEN_COLUMNS = ("low freq (hz)", "high freq (hz)")
_NETWORK_RANGE_HZ = (125, 7500)
# A target is outside a range that contains less than this fraction of it.
_MIN_COVERAGE = 0.2
# Among the rates whose coverage is this close to the best, the nearest to 16 kHz is chosen.
_COVERAGE_TOLERANCE = 0.05
# A lower bound of 0 Hz is replaced by this fraction of the upper bound.
_OPEN_BOUND_FRACTION = 1 / 16
# A selection in a waveform view extends from 0 Hz to the Nyquist frequency, which is at least this.
_MIN_NYQUIST_HZ = 4000
_ROUND_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d00")


class Band(NamedTuple):
    """An interval of frequencies, with its relative `weight` in the distribution of a target."""

    low_hz: float
    high_hz: float
    weight: float = 1.0


def get_covered_range(sample_rate: int) -> tuple[float, float]:
    """Return the frequencies in Hz that reach the network from audio decoded at `sample_rate`."""
    low_hz, high_hz = (hz * sample_rate / DEFAULT_SAMPLE_RATE for hz in _NETWORK_RANGE_HZ)
    return low_hz, high_hz


def format_covered_range(sample_rate: int) -> str:
    """Return `get_covered_range(sample_rate)` as text, such as `125 to 7,500 Hz`."""
    low_hz, high_hz = get_covered_range(sample_rate)
    return f"{low_hz:,.0f} to {high_hz:,.0f} Hz"


def check_frequency_range(values: Sequence[float]) -> None:
    """Raise `EarmarkError` unless `values` is a `(low, high)` in Hz that some rate can cover."""
    if len(values) != 2 or not 0 <= values[0] < values[1] < math.inf:
        raise EarmarkError(
            f"frequency_range must be [low, high] in Hz with 0 <= low < high, not {list(values)}."
        )
    min_hz, max_hz = get_covered_range(SAMPLE_RATES[0])[0], get_covered_range(SAMPLE_RATES[-1])[1]
    if values[1] <= min_hz or values[0] >= max_hz:
        raise EarmarkError(
            f"frequency_range is {values[0]:g} to {values[1]:g} Hz, outside the supported range "
            f"of {min_hz:.0f} to {max_hz:,.0f} Hz."
        )


def choose_sample_rate(
    clips: Sequence[Clip], targets: Sequence[str], frequency_range: Sequence[float] | None = None
) -> int:
    """Return the one of `SAMPLE_RATES` at which to decode audio for a detector of `targets`.

    Without `frequency_range`, it is 16,000 Hz unless a target clearly lies outside that rate's
    range, according to the rows' frequency bounds or else to the spectra of a sample of `clips`.

    Args:
        clips: The inventory's training clips, including the negatives.
        targets: The labels to detect.
        frequency_range: The `(low, high)` in Hz to cover, whatever `clips` contain.

    Raises:
        EarmarkError: If `frequency_range` or a row's frequency bounds are invalid.
    """
    if frequency_range:
        check_frequency_range(frequency_range)
        band = _make_band(*frequency_range)
        return _select_rate(
            {rate: _compute_coverage([band], *get_covered_range(rate)) for rate in SAMPLE_RATES}
        )
    distributions = [_estimate_bands(clips, target, targets) for target in targets]

    def compute_min_coverage(low_hz: float, high_hz: float) -> float:
        return min((_compute_coverage(item, low_hz, high_hz) for item in distributions), default=1)

    # Up to the Nyquist frequency: the network was trained on sounds that extend to it.
    if compute_min_coverage(_NETWORK_RANGE_HZ[0], DEFAULT_SAMPLE_RATE / 2) >= _MIN_COVERAGE:
        return DEFAULT_SAMPLE_RATE
    coverages = {rate: compute_min_coverage(*get_covered_range(rate)) for rate in SAMPLE_RATES}
    if max(coverages.values()) < _MIN_COVERAGE:
        logger.warning(
            "no frequency range covers all targets (%s). Train a separate model for each target, "
            "or set --frequency-range",
            ", ".join(targets),
        )
        return DEFAULT_SAMPLE_RATE
    return _select_rate(coverages)


def parse_frequency_bounds(cells: Mapping[str, str]) -> tuple[float, float] | None:
    """Return the `(low, high)` in Hz from a row's extra `cells`, or None if it has no bounds.

    Raises:
        ValueError: If the cells are not two numbers with 0 <= low <= high.
    """
    for columns in ((LOW_COLUMN, HIGH_COLUMN), RAVEN_COLUMNS):
        low_cell, high_cell = (cells.get(column, "") for column in columns)
        if not (low_cell and high_cell):
            continue
        if _ROUND_THOUSANDS.fullmatch(high_cell) and not re.search(r",\d*[1-9]\d?$", low_cell):
            raise ValueError(
                f"{columns[1]} is {high_cell!r}, whose comma may be a thousands separator or a "
                "decimal mark: write it without a comma"
            )
        try:
            low_hz, high_hz = (float(cell.replace(",", ".")) for cell in (low_cell, high_cell))
        except ValueError:
            low_hz = high_hz = math.nan
        if not 0 <= low_hz <= high_hz < math.inf:
            raise ValueError(
                f"{columns[0]} and {columns[1]} must be numbers with 0 <= low <= high, "
                f"not {low_cell[:40]!r} and {high_cell[:40]!r}"
            )
        return low_hz, high_hz
    return None


def _estimate_bands(clips: Sequence[Clip], target: str, targets: Sequence[str]) -> list[Band]:
    """Return the distribution of `target` over frequency. Without evidence, it is the default."""
    presence = list(zip(clips, get_target_presence(clips, target, targets), strict=True))
    positives = [clip for clip, value in presence if value == PRESENT]
    bands = [band for clip in positives if (band := _get_annotated_band(clip))]
    if 2 * len(bands) <= len(positives):
        from earmark.corpus.target_spectrum import measure_excess_power

        negatives = [clip for clip, value in presence if value == ABSENT]
        bands = [Band(*row) for row in measure_excess_power(positives, negatives).tolist()]
    return bands or [Band(*_NETWORK_RANGE_HZ)]


def _get_annotated_band(clip: Clip) -> Band | None:
    try:
        low_hz, high_hz = parse_frequency_bounds(clip.extra) or (0, 0)
    except ValueError as error:
        raise EarmarkError(f"{clip.name} at {clip.start:g} s: {error}.") from None
    if low_hz == high_hz or (low_hz == 0 and high_hz >= _MIN_NYQUIST_HZ):
        return None
    return _make_band(low_hz, high_hz)


def _make_band(low_hz: float, high_hz: float) -> Band:
    return Band(low_hz or high_hz * _OPEN_BOUND_FRACTION, high_hz)


def _compute_coverage(bands: Sequence[Band], low_hz: float, high_hz: float) -> float:
    """Return the fraction of `bands` from `low_hz` to `high_hz`, on a logarithmic scale."""
    covered_weight = sum(
        band.weight
        * max(0.0, math.log(min(high_hz, band.high_hz) / max(low_hz, band.low_hz)))
        / math.log(band.high_hz / band.low_hz)
        for band in bands
    )
    return covered_weight / sum(band.weight for band in bands)


def _select_rate(coverages: Mapping[int, float]) -> int:
    min_coverage = (1 - _COVERAGE_TOLERANCE) * max(coverages.values())
    return min(
        (rate for rate, coverage in coverages.items() if coverage >= min_coverage),
        key=lambda rate: abs(math.log(rate / DEFAULT_SAMPLE_RATE)),
    )
