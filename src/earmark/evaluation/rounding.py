"""The precision of metric values in every output file."""

import math

METRIC_DECIMALS = 4


def round_metric(value: float) -> float | None:
    """Round `value` to `METRIC_DECIMALS` decimals. Return None if it is NaN or infinite."""
    # Adding 0.0 turns -0.0 into 0.0.
    return round(value, METRIC_DECIMALS) + 0.0 if math.isfinite(value) else None
