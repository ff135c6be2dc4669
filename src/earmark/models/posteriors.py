"""Posterior-weighted sums of frames, over only the (component, frame) pairs that are significant.

Most components have a negligible posterior for any one frame. Pruning them saves EM nearly every
exponential and its second matrix product. Indices are unsigned because numba checks a signed index
for wrap-around, which prevents loop vectorization.
"""

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from earmark.models.deterministic_matmul import compute_deterministic_scores
from earmark.models.jit import compile_kernel
from earmark.models.scoring import FRAMES_PER_BLOCK, ComponentScorer, allocate_aligned_zeros

# A component that scores this far below a frame's maximum has a posterior below 5e-5.
_PRUNING_NATS = np.float32(10)


def accumulate_posterior_sums(
    scorer: ComponentScorer, frames: np.ndarray, second_order: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Sum the terms ``[1, z]`` of `frames` (T, D), weighted by each component's posterior.

    Returns:
        The float64 sums of the terms, (M, 1 + D); the sums of their squares, which have that shape
        with `second_order` and no rows without; and the total log-likelihood, in nats.
    """
    n_components, term_count = len(scorer.coefficients), 1 + len(scorer.center)
    sums = allocate_aligned_zeros(n_components, term_count, np.float64)
    squares = allocate_aligned_zeros(n_components if second_order else 0, term_count, np.float64)
    partial_sums, partial_squares = allocate_aligned_zeros(2, term_count, np.float32)
    max_pairs = n_components * min(len(frames), FRAMES_PER_BLOCK)
    pair_frames = np.empty(max_pairs, np.uint16)
    pair_values = np.empty(max_pairs, np.float32)
    pair_ends = np.empty(n_components, np.uint64)
    log_likelihood = 0.0
    for _, terms in scorer.iter_term_blocks(frames):
        scores, max_scores = compute_deterministic_scores(scorer.coefficients, terms)
        pair_count = _find_pairs(scores, max_scores, pair_ends, pair_frames, pair_values)
        del scores  # so that the next block reuses this memory while it is still cached
        posteriors = pair_values[:pair_count]
        normalizers = np.zeros(len(terms), np.float32)
        _normalize_posteriors(pair_frames, np.exp(posteriors, out=posteriors), normalizers)
        _accumulate_pairs(
            terms, pair_ends, pair_frames, posteriors, partial_sums, partial_squares, sums, squares
        )
        log_likelihood += max_scores.sum(dtype=float) + np.log(normalizers).sum(dtype=float)
    return sums[:, :term_count], squares[:, :term_count], float(log_likelihood)


@compile_kernel("u8(f4[:, ::1], f4[::1], u8[::1], u2[::1], f4[::1])")
def _find_pairs(
    scores: np.ndarray,
    max_scores: np.ndarray,
    pair_ends: np.ndarray,
    pair_frames: np.ndarray,
    relative_scores: np.ndarray,
) -> np.uint64:
    """Write the unpruned pairs in component order, and return their number.

    Each pair's frame index goes to `pair_frames`, and its score minus the frame's maximum to
    `relative_scores`. `pair_ends` (M,) receives the index after each component's last pair.
    """
    one, mask_bits, frame_count = uint64(1), uint64(64), uint64(len(max_scores))
    pair_count = uint64(0)
    for component in range(uint64(len(scores))):
        start = uint64(0)
        while start < frame_count:
            # Comparing into a bit mask is vectorized, whereas a branch per frame would not be.
            mask = uint64(0)
            for bit in range(min(mask_bits, frame_count - start)):
                relative_score = scores[component, start + bit] - max_scores[start + bit]
                mask |= uint64(relative_score > -_PRUNING_NATS) << bit
            while mask:
                frame = start + trailing_zeros(mask)  # type: ignore[call-arg]
                pair_frames[pair_count] = frame
                relative_scores[pair_count] = scores[component, frame] - max_scores[frame]
                pair_count += one
                mask &= mask - one
            start += mask_bits
        pair_ends[component] = pair_count
    return pair_count


@compile_kernel("void(u2[::1], f4[::1], f4[::1])")
def _normalize_posteriors(
    pair_frames: np.ndarray, posteriors: np.ndarray, normalizers: np.ndarray
) -> None:
    """Sum each frame's unnormalized `posteriors` into `normalizers`, and divide by that sum."""
    for pair in range(uint64(len(posteriors))):
        normalizers[pair_frames[pair]] += posteriors[pair]
    for pair in range(uint64(len(posteriors))):
        posteriors[pair] /= normalizers[pair_frames[pair]]


@compile_kernel(
    "void(f4[:, ::1], u8[::1], u2[::1], f4[::1], f4[::1], f4[::1], f8[:, ::1], f8[:, ::1])"
)
def _accumulate_pairs(
    terms: np.ndarray,
    pair_ends: np.ndarray,
    pair_frames: np.ndarray,
    posteriors: np.ndarray,
    partial_sums: np.ndarray,
    partial_squares: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add each pair's terms, weighted by its posterior, to its component's `sums` and `squares`.

    `partial_sums` and `partial_squares` are zeroed float32 accumulators for one component.
    """
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    term_count, second_order, zero = uint64(len(partial_sums)), len(squares) > 0, np.float32(0)
    pair = uint64(0)
    for component in range(uint64(len(pair_ends))):
        end = pair_ends[component]
        if pair == end:
            continue
        # Unrolled: the frames a to d, with posteriors p, share one load and store of the sums.
        # The last pair is repeated with a posterior of zero as padding.
        last = end - one
        while pair < end:
            a, p_a = pair_frames[pair], posteriors[pair]
            b, p_b = pair_frames[min(pair + one, last)], posteriors[min(pair + one, last)]
            c, p_c = pair_frames[min(pair + two, last)], posteriors[min(pair + two, last)]
            d, p_d = pair_frames[min(pair + three, last)], posteriors[min(pair + three, last)]
            p_b = p_b if pair + one < end else zero
            p_c = p_c if pair + two < end else zero
            p_d = p_d if pair + three < end else zero
            for term in range(term_count):
                z_a, z_b, z_c, z_d = terms[a, term], terms[b, term], terms[c, term], terms[d, term]
                w_a, w_b, w_c, w_d = p_a * z_a, p_b * z_b, p_c * z_c, p_d * z_d
                partial_sums[term] += w_a + w_b + w_c + w_d
                if second_order:
                    partial_squares[term] += w_a * z_a + w_b * z_b + w_c * z_c + w_d * z_d
            pair += four
        pair = end
        for term in range(term_count):
            sums[component, term] += partial_sums[term]
        if second_order:
            for term in range(term_count):
                squares[component, term] += partial_squares[term]
        for term in range(term_count):
            partial_sums[term] = partial_squares[term] = 0
