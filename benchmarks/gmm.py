"""EM, complete fits, adapted-model scoring and supervectors against scikit-learn in float32."""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import binom
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.frames import extract_music_frames, extract_sentence_frames, extract_voice_frames
from benchmarks.harness import Comparison, measure_peak_megabytes, time_interleaved
from earmark.models.adaptation import AdaptedGmmScorer, adapt_gmm
from earmark.models.em import compute_variance_floor, fit_single_gaussian, run_m_step
from earmark.models.gmm import DiagonalGMM
from earmark.models.mixture import GmmParameters, compute_log_likelihoods, compute_statistics
from earmark.models.supervectors import compute_supervector

PEER_NAME = "scikit-learn, float32"
# (feature, frame count, component count, target speedup)
EM_CASES = (
    ("TD", 160_000, 128, 3.5),
    ("MSDC19,1,2,2", 400_000, 256, 5),
    ("MFCC23,23", 200_000, 2048, 8),
)
FIT_FRAME_COUNT = 60_000
# (component count, target speedup of scoring, target speedup of supervectors)
ADAPTATION_CASES = ((256, 9, 3.5), (2048, 20, 7))
_RELEVANCE_FACTOR = 16.0
# An earlier fit has loaded the kernels, and only the fastest round is reported.
_time_without_warm_up = partial(time_interleaved, warm_up=False)


class LanguageFold(NamedTuple):
    """One adapted model per language, and the sentences that they were not trained on."""

    scorer: AdaptedGmmScorer
    test_sentences: list[tuple[int, np.ndarray]]  # (language index, frames)


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time the GMM operations on one thread, on the public corpora in `data_directory`."""
    comparisons = []
    with threadpool_limits(1):
        peak_flops = _measure_peak_flops()
        for feature, frame_count, component_count, target_speedup in EM_CASES:
            frames, _ = extract_voice_frames(data_directory, feature, frame_count)
            comparisons.append(
                _compare_em_iteration(frames, component_count, target_speedup, peak_flops)
            )
        for extract_frames, feature, component_count, workload_suffix in (
            (extract_voice_frames, "TD", 128, ""),
            (extract_voice_frames, "MSDC19,1,2,2", 256, ""),
            (extract_music_frames, "MFCC23,23", 192, " on songs"),
        ):
            frames, held_out_frames = extract_frames(data_directory, feature, FIT_FRAME_COUNT)
            comparisons.append(
                _compare_fit(frames, held_out_frames, component_count, workload_suffix)
            )

        language_sentences = list(extract_sentence_frames(data_directory, "MSDC19,1,2,2").values())
        # The sentences are concatenated into clips of 10 s, the duration in the language paper.
        concatenated_frames = np.concatenate(
            [frames for sentences in language_sentences for frames in sentences[1::8]]
        )
        clips = np.split(concatenated_frames[:20_000], 20)
        for component_count, scoring_target, supervector_target in ADAPTATION_CASES:
            folds = [_train_fold(language_sentences, parity, component_count) for parity in (0, 1)]
            ubm = folds[0].scorer.ubm
            comparisons.append(_compare_scoring(folds, clips, scoring_target))
            comparisons.append(_compare_supervectors(ubm, clips, supervector_target))
    return comparisons


def _measure_peak_flops() -> float:
    """Return the floating-point operations per second of a large square float32 matmul."""
    matrix = np.ones((2048, 2048), np.float32)
    (seconds,), _ = time_interleaved(lambda: matrix @ matrix)
    return 2 * len(matrix) ** 3 / seconds


def _compare_em_iteration(
    frames: np.ndarray, component_count: int, target_speedup: float, peak_flops: float
) -> Comparison:
    initial_gmm = DiagonalGMM(component_count, max_iter=1).fit(frames).mixture_
    variance_floor = compute_variance_floor(fit_single_gaussian(frames), DiagonalGMM.variance_floor)

    def run_earmark_iteration() -> np.ndarray:
        statistics = compute_statistics(initial_gmm, frames)
        return run_m_step(initial_gmm, statistics, variance_floor).means

    def run_peer_iteration() -> np.ndarray:
        # `fit` would add an initialization and a second E-step.
        peer = _convert_to_sklearn(initial_gmm)
        peer._m_step(frames, peer._e_step(frames)[1])
        return peer.means_

    (earmark_seconds, peer_seconds), (earmark_means, peer_means) = _time_without_warm_up(
        run_earmark_iteration, run_peer_iteration, round_count=2
    )
    # An empty component has no mean: earmark leaves it unchanged, and the peer sets it to zero.
    is_occupied = initial_gmm.weights * len(frames) >= 1
    max_error = np.abs((earmark_means - peer_means)[is_occupied] / frames.std(axis=0)).max()
    megabytes = measure_peak_megabytes(run_earmark_iteration)
    frame_count, dimension = frames.shape
    flops = 2 * frame_count * component_count * (1 + 2 * dimension) / earmark_seconds
    return Comparison(
        workload=f"One EM iteration, {_format_problem_size(frames, component_count)}",
        peer=PEER_NAME,
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=target_speedup,
        check_description=f"means within {max_error:.0e} standard deviations; "
        f"{megabytes:.0f} MB of working memory",
        check_passed=bool(max_error < 0.01 and megabytes < 100),
        note=f"{flops / peak_flops:.0%} of the matrix-product peak of "
        f"{peak_flops / 1e9:.0f} GFLOPS",
    )


def _compare_fit(
    frames: np.ndarray, held_out_frames: np.ndarray, component_count: int, workload_suffix: str
) -> Comparison:
    peer = GaussianMixture(component_count, covariance_type="diag", random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        (earmark_seconds, peer_seconds), (gmm, _) = _time_without_warm_up(
            lambda: DiagonalGMM(component_count).fit(frames),
            lambda: peer.fit(frames),
            round_count=1,
        )
    # Only the variance floor bounds the likelihood of identical frames, so also use equal floors.
    variance_floor = compute_variance_floor(fit_single_gaussian(frames), gmm.variance_floor)
    floored_peer = GmmParameters(
        peer.weights_, peer.means_, np.maximum(peer.covariances_, variance_floor)
    )
    log_likelihood = gmm.score(held_out_frames)
    floored_gain = log_likelihood - compute_log_likelihoods(floored_peer, held_out_frames).mean()
    default_gain = log_likelihood - peer.score(held_out_frames)
    problem_size = _format_problem_size(frames, component_count)
    return Comparison(
        workload=f"A complete fit{workload_suffix}, {problem_size}",
        peer=PEER_NAME,
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=10,
        check_description=f"held-out log-likelihood {floored_gain:+.2f} nats per frame with "
        f"earmark's variance floor on both, {default_gain:+.2f} with the default floors",
        check_passed=bool(floored_gain > -0.1),
        note=f"default settings for both; scikit-learn ran {peer.n_iter_} iterations",
    )


def _compare_scoring(
    folds: list[LanguageFold], clips: list[np.ndarray], target_speedup: float
) -> Comparison:
    scorer = folds[0].scorer
    peer_ubm, *peer_models = map(_convert_to_sklearn, [scorer.ubm, *scorer.models])

    def compute_peer_ratios(clip: np.ndarray) -> np.ndarray:
        return np.array([model.score(clip) for model in peer_models]) - peer_ubm.score(clip)

    (earmark_seconds, peer_seconds), (earmark_ratios, peer_ratios) = _time_without_warm_up(
        lambda: [scorer.compute_log_likelihood_ratios(clip) for clip in clips],
        lambda: [compute_peer_ratios(clip) for clip in clips],
        round_count=2,
    )
    # The AER uses earmark's full scoring instead of the peer's slower one, so verify that too.
    ubm_log_likelihood = compute_log_likelihoods(scorer.ubm, clips[0]).mean()
    full_ratios = _score_all_components(scorer, clips[0]) - ubm_log_likelihood
    full_scoring_agrees = np.allclose(full_ratios, peer_ratios[0], atol=1e-3)
    reference_ratios = [_compute_reference_top_k_ratios(scorer, clip) for clip in clips[:3]]
    max_error = np.abs(np.subtract(earmark_ratios[:3], reference_ratios)).max()
    top_k_errors, full_errors = np.transpose(
        [
            (
                fold.scorer.compute_log_likelihood_ratios(frames).argmax() != language_index,
                _score_all_components(fold.scorer, frames).argmax() != language_index,
            )
            for fold in folds
            for language_index, frames in fold.test_sentences
        ]
    )
    # Near ties change in both directions, so a sign test checks for a significant degradation.
    degraded_count = int(np.sum(top_k_errors & ~full_errors))
    improved_count = int(np.sum(full_errors & ~top_k_errors))
    p_value = binom.sf(degraded_count - 1, degraded_count + improved_count, 0.5)
    matmul_note = _describe_matmul_time(scorer.ubm, clips, earmark_seconds)
    return Comparison(
        workload=f"Scoring six adapted models at {scorer.ubm.n_components:,} components",
        peer=PEER_NAME,
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=target_speedup,
        check_description=f"within {max_error:.0e} nats of the peer's on the same five components; "
        f"AER {top_k_errors.mean():.1%} against {full_errors.mean():.1%} with full scoring "
        f"({degraded_count} of {len(top_k_errors)} sentences degraded, {improved_count} improved)",
        check_passed=bool(max_error < 1e-3 and p_value > 0.05 and full_scoring_agrees),
        note=f"{matmul_note}; the AER's folds share speakers",
    )


def _compare_supervectors(
    ubm: GmmParameters, clips: list[np.ndarray], target_speedup: float
) -> Comparison:
    peer = _convert_to_sklearn(ubm)
    scale = np.sqrt(peer.weights_[:, None] / peer.covariances_)

    def compute_peer_supervector(clip: np.ndarray) -> np.ndarray:
        posteriors = peer.predict_proba(clip)
        counts = posteriors.sum(axis=0)[:, None]
        weighted_sums = posteriors.T @ clip + _RELEVANCE_FACTOR * peer.means_
        adapted_means = weighted_sums / (counts + _RELEVANCE_FACTOR)
        return (adapted_means * scale).ravel()

    (earmark_seconds, peer_seconds), (actual, reference) = _time_without_warm_up(
        lambda: [compute_supervector(ubm, clip, relevance=_RELEVANCE_FACTOR) for clip in clips],
        lambda: [compute_peer_supervector(clip) for clip in clips],
        round_count=3,
    )
    relative_error = np.linalg.norm(np.subtract(actual, reference)) / np.linalg.norm(reference)
    return Comparison(
        workload=f"Supervectors at {ubm.n_components:,} components",
        peer=PEER_NAME,
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=target_speedup,
        check_description=f"relative difference {relative_error:.0e}",
        check_passed=bool(relative_error < 1e-3),
        note=_describe_matmul_time(ubm, clips, earmark_seconds),
    )


def _train_fold(
    language_sentences: list[list[np.ndarray]], parity: int, component_count: int
) -> LanguageFold:
    """Train on each language's sentences whose index has `parity`, and hold out the others."""
    language_frames = [np.concatenate(sentences[parity::2]) for sentences in language_sentences]
    ubm = DiagonalGMM(component_count, max_iter=2).fit(np.concatenate(language_frames)).mixture_
    models = [adapt_gmm(ubm, compute_statistics(ubm, frames)) for frames in language_frames]
    test_sentences = [
        (language_index, frames)
        for language_index, sentences in enumerate(language_sentences)
        for frames in sentences[1 - parity :: 2]
    ]
    return LanguageFold(AdaptedGmmScorer(ubm, models), test_sentences)


def _score_all_components(scorer: AdaptedGmmScorer, clip: np.ndarray) -> np.ndarray:
    """Return each adapted model's mean log-likelihood of `clip`, without top-k selection."""
    return np.array([compute_log_likelihoods(model, clip).mean() for model in scorer.models])


def _compute_reference_top_k_ratios(scorer: AdaptedGmmScorer, clip: np.ndarray) -> np.ndarray:
    """Compute the log-likelihood ratios on each frame's top-k UBM components, with scikit-learn."""
    peers = map(_convert_to_sklearn, [scorer.ubm, *scorer.models])
    scores = np.array([peer._estimate_weighted_log_prob(clip.astype(float)) for peer in peers])
    top_indices = np.argsort(scores[:1], axis=2)[:, :, -scorer.top_k :]
    top_scores = np.take_along_axis(scores, top_indices, axis=2)
    log_likelihoods = logsumexp(top_scores, axis=2).mean(axis=1)
    return log_likelihoods[1:] - log_likelihoods[0]


def _describe_matmul_time(ubm: GmmParameters, clips: list[np.ndarray], total_seconds: float) -> str:
    """Describe the fraction of `total_seconds` that scores every component on every frame.

    That time is a lower bound for any exact method.
    """
    blocks = [terms.copy() for clip in clips for _, terms in ubm.scorer.iter_term_blocks(clip)]
    (matmul_seconds,), _ = time_interleaved(
        lambda: [len(ubm.scorer.score_by_frame(terms)) for terms in blocks]
    )
    return f"{matmul_seconds / total_seconds:.0%} of earmark's time is the UBM's matrix product"


def _format_problem_size(frames: np.ndarray, component_count: int) -> str:
    frame_count, dimension = frames.shape
    return f"{frame_count:,} x {dimension} at {component_count:,} components"


def _convert_to_sklearn(gmm: GmmParameters) -> GaussianMixture:
    peer = GaussianMixture(gmm.n_components, covariance_type="diag")
    peer.weights_ = gmm.weights.astype(np.float32)
    peer.means_ = gmm.means.astype(np.float32)
    peer.covariances_ = gmm.variances.astype(np.float32)
    peer.precisions_cholesky_ = peer.covariances_**-0.5
    return peer
