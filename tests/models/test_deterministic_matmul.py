import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding

from earmark.models.deterministic_matmul import compute_deterministic_scores

FIT_SCRIPT = """
import hashlib
import numpy as np
from earmark.audio.noise import generate_white_noise, make_training_copy
from earmark.features import extract
from earmark.models.gmm import DiagonalGMM

rng = np.random.default_rng(0)
samples = make_training_copy(generate_white_noise(400_000, rng) / 9, 8000, rng, channel=True)
for name in ("NTD", "MSDC19,1,2,2"):
    means = DiagonalGMM(11).fit(extract(samples, 8000, name)).means_
    print(hashlib.sha256(means).hexdigest())
"""


@given(st.integers(1, 20), st.integers(1, 150), st.integers(1, 40))
def test_deterministic_scores_equal_matrix_product_for_any_shape(
    n_components, frame_count, term_count
):
    rng = np.random.default_rng(n_components)
    coefficients = rng.standard_normal((n_components, term_count), np.float32) - 3
    terms = rng.random((frame_count, term_count + 3), np.float32)
    scores, max_scores = compute_deterministic_scores(coefficients, terms)
    expected = coefficients.astype(float) @ terms[:, :term_count].T
    np.testing.assert_allclose(scores[:, :frame_count], expected, rtol=1e-5, atol=1e-5)
    assert np.array_equal(max_scores, scores[:, :frame_count].max(axis=0))


@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx512f"), reason="needs AVX-512")
def test_gmm_fit_is_bit_identical_with_avx2_and_avx512():
    avx2_environment = {
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL",
    }
    avx512_output, avx2_output = (
        subprocess.check_output([sys.executable, "-c", FIT_SCRIPT], env=os.environ | overrides)
        for overrides in ({}, avx2_environment)
    )
    assert len(avx512_output.split()) == 2
    assert avx512_output == avx2_output
