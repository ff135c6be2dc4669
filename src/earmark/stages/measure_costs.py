"""The stage of the rule `measure_costs`. Its timings stay out of metrics.csv."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from earmark.csv_format import write_csv
from earmark.experiment.fold_models import FoldModels
from earmark.experiment.held_out import FittedFusion
from earmark.experiment.job_arguments import PathsByFeature, PathsByName, PathsBySystem
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import read_record
from earmark.features.extractor import AudioChunk, FrontEnd
from earmark.inference.fusion_scoring import FusionEnsemble
from earmark.training.fusion import Fusion
from earmark.training.system import SystemSpec

_MAX_CHUNKS = 40
_MAX_TIMING_SECONDS = 0.5


def run(
    *,
    output: Path,
    audio: list[Path],
    trained_systems: PathsBySystem,
    weights: PathsByFeature,
    fusions: PathsByName,
    specs: list[SystemSpec],
    front_end: FrontEnd,
    class_count: int,
) -> None:
    """Write the CPU seconds that each system and fusion needs for an hour of decoded audio."""
    items = [item for _, item in RaggedArrayStore(audio)]
    chunks = [item.read() for item in items[:: len(items) // _MAX_CHUNKS + 1]]
    models = FoldModels(front_end, specs, trained_systems, weights)

    @cache
    def measure_cost(members: tuple[str, ...]) -> float:
        fusion = Fusion.from_arrays(members, np.ones(len(members)), np.zeros(class_count))
        ensemble = models.load_ensemble(0, fusion)
        return _time_ensemble(ensemble, chunks, front_end.sample_rate) if ensemble else np.nan

    costs = {spec.name: measure_cost((spec.name,)) for spec in specs}
    for name, path in fusions.items():
        partition_costs = [
            np.nan if isinstance(fit, str) else measure_cost(fit.fusion.members)
            for fit in read_record(path, list[FittedFusion | str])
        ]
        costs[name] = float(np.mean(partition_costs))
    rows = [(name, f"{seconds:.3g}") for name, seconds in costs.items() if np.isfinite(seconds)]
    write_csv(output, [("name", "cpu_seconds_per_hour"), *rows], escape_formulas=False)


def _time_ensemble(
    ensemble: FusionEnsemble, chunks: Sequence[np.ndarray], sample_rate: int
) -> float:
    """Return CPU seconds per hour of audio, excluding the one-time cost of loading."""
    ensemble.score_systems(AudioChunk.from_samples(chunks[0], sample_rate))
    start_time, sample_count = time.process_time(), 0
    for samples in chunks:
        ensemble.score_systems(AudioChunk.from_samples(samples, sample_rate))
        sample_count += len(samples)
        if time.process_time() - start_time > _MAX_TIMING_SECONDS:
            break
    return (time.process_time() - start_time) * 3600 * sample_rate / sample_count
