"""Interleaved timing, and the result record that every benchmark returns."""

import os
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Comparison:
    """One row of the speed table: earmark against a peer implementation on one workload."""

    workload: str
    peer: str
    earmark_seconds: float
    peer_seconds: float
    target_speedup: float | None
    check_description: str
    check_passed: bool  # whether the outputs of earmark and the peer agree
    note: str = ""

    @property
    def speedup(self) -> float:
        """The ratio of `peer_seconds` to `earmark_seconds`."""
        return self.peer_seconds / self.earmark_seconds


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of the child processes that it has waited for."""
    return sum(os.times()[:4])


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Call `function`, and return the peak of the memory that it allocates, in MB."""
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def time_interleaved(
    *functions: Callable[[], object],
    round_count: int = 3,
    warm_up: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[list[float], list[Any]]:
    """Call `functions` round-robin, and return each one's minimum time and last return value.

    Args:
        *functions: The functions to time.
        round_count: The number of timed calls of each function.
        warm_up: Whether to call each function once, untimed, before the first round.
        clock: Returns the current time in seconds.
    """
    min_seconds = [float("inf")] * len(functions)
    outputs = [function() if warm_up else None for function in functions]
    for _ in range(round_count):
        for index, function in enumerate(functions):
            start_time = clock()
            outputs[index] = function()
            min_seconds[index] = min(min_seconds[index], clock() - start_time)
    return min_seconds, outputs
