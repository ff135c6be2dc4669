"""Total-variability training and i-vector extraction against the equations in plain NumPy."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.frames import extract_sentence_frames
from benchmarks.harness import Comparison, measure_peak_megabytes, time_interleaved
from earmark.models.gmm import DiagonalGMM
from earmark.models.ivectors import TotalVariabilityModel, compute_whitened_statistics
from earmark.models.total_variability import (
    fit_total_variability,
    run_em_iteration,
    spool_statistics,
)

PEER_NAME = "the equations in NumPy, batched"
COMPONENT_COUNT = 256
RANK = 200
EXTRACTED_CHUNK_COUNT = 100
_MAX_RELATIVE_ERROR = 1e-4
_time_on_cpu = partial(time_interleaved, clock=time.process_time)


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time one EM iteration and extraction on one thread, on the Common Voice sentences."""
    sentences_by_language = extract_sentence_frames(data_directory, "MSDC19,1,2,2")
    sentences = [frames for language in sentences_by_language.values() for frames in language]
    with threadpool_limits(1):
        ubm = DiagonalGMM(COMPONENT_COUNT, max_iter=2).fit(np.concatenate(sentences[::2])).mixture_
        chunks = [compute_whitened_statistics(ubm, frames) for frames in sentences]
        counts, first_order = map(np.array, zip(*chunks, strict=True))
        with spool_statistics(chunks, (len(chunks), COMPONENT_COUNT, ubm.dimension)) as statistics:
            matrix = fit_total_variability(statistics, RANK, 1, 0).matrix
            functions = (
                lambda: run_em_iteration(matrix, statistics)[0],
                lambda: _run_peer_iteration(matrix.astype(float), counts, first_order),
            )
            seconds, matrices = _time_on_cpu(*functions, round_count=2, warm_up=False)
            megabytes, peer_megabytes = map(measure_peak_megabytes, functions)
        size = f"at {COMPONENT_COUNT} components and rank {RANK}"
        training = _make_comparison(
            f"One total-variability EM iteration, {len(chunks)} clips {size}",
            seconds,
            matrices,
            f"{megabytes:.0f} MB of working memory against {peer_megabytes:.0f} MB",
        )
        return [training, _compare_extraction(matrix, chunks[:EXTRACTED_CHUNK_COUNT], size)]


def _compare_extraction(
    matrix: np.ndarray, chunks: list[tuple[np.ndarray, np.ndarray]], size: str
) -> Comparison:
    model, peer_matrix = TotalVariabilityModel(matrix), matrix.astype(float)
    peer_grams = peer_matrix.mT @ peer_matrix

    def extract_peer_ivector(counts: np.ndarray, first_order: np.ndarray) -> np.ndarray:
        precision = np.eye(model.rank) + np.tensordot(counts, peer_grams, 1)
        return np.linalg.solve(precision, first_order @ peer_matrix.reshape(-1, model.rank))

    seconds, ivectors = _time_on_cpu(
        lambda: np.vstack([model.extract_ivectors(n[None], f[None]) for n, f in chunks]),
        lambda: np.vstack([extract_peer_ivector(n, f) for n, f in chunks]),
    )
    return _make_comparison(
        f"I-vectors of {len(chunks)} clips, one at a time, {size}",
        seconds,
        ivectors,
        "both start from the UBM's statistics, with precomputed products of T",
    )


def _run_peer_iteration(
    matrix: np.ndarray, counts: np.ndarray, first_order: np.ndarray
) -> np.ndarray:
    """Run the E, M and minimum-divergence steps on all chunks and components at once."""
    rank = matrix.shape[2]
    covariances = np.linalg.inv(np.eye(rank) + np.tensordot(counts, matrix.mT @ matrix, 1))
    means = np.matvec(covariances, first_order @ matrix.reshape(-1, rank))
    moments = covariances + means[:, :, None] * means[:, None]
    cross_sums = (first_order.T @ means).reshape(matrix.shape)
    estimate = np.linalg.solve(np.tensordot(counts.T, moments, 1), cross_sums.mT).mT
    return estimate @ np.linalg.cholesky(moments.mean(axis=0))


def _make_comparison(
    workload: str, seconds: list[float], outputs: list[np.ndarray], note: str
) -> Comparison:
    """Return the row for `seconds` and `outputs`, each of earmark and then of the peer."""
    actual, reference = outputs
    relative_error = np.linalg.norm(actual - reference) / np.linalg.norm(reference)
    return Comparison(
        workload=workload,
        peer=PEER_NAME,
        earmark_seconds=seconds[0],
        peer_seconds=seconds[1],
        target_speedup=None,
        check_description=f"relative difference {relative_error:.0e}",
        check_passed=bool(relative_error < _MAX_RELATIVE_ERROR),
        note=note,
    )
