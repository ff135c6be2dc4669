"""Averaging of an experiment's measurements over its seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from earmark.evaluation.intervals import average_over_seeds
from earmark.experiment.results.result import Measurement


def get_run_name(experiment_name: str, run_number: int) -> str:
    """Return the name in the paths of a run, counted from 1. Experiment names contain no `+`."""
    return experiment_name if run_number == 1 else f"{experiment_name}+{run_number}"


def average_runs(runs: Sequence[Sequence[Measurement]]) -> Iterator[Measurement]:
    """Yield each measurement of `runs[0]`, averaged over the runs that have a value for it.

    If any run failed to train a system, the system gets no value, because the mean of the
    remaining runs would be optimistic.
    """
    repeat_runs = [
        {(measurement.key, measurement.metric): measurement for measurement in run}
        for run in runs[1:]
    ]
    for first in runs[0]:
        row_key = (first.key, first.metric)
        measurements = [first, *(run[row_key] for run in repeat_runs if row_key in run)]
        failures = [measurement for measurement in measurements if measurement.estimate is None]
        estimates = [
            measurement.estimate
            for measurement in measurements
            if measurement.estimate and not math.isnan(measurement.estimate.value)
        ]
        if failures:
            yield replace(first, estimate=None, note=failures[0].note)
        elif estimates:
            yield replace(first, estimate=average_over_seeds(estimates), seed_count=len(estimates))
        else:
            yield first
