"""Each feature against its equations, written out as loops."""

import tracemalloc

import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from earmark.errors import EarmarkError
from earmark.features import MfccSettings, extract, families, mfcc
from earmark.features.cepstral import parse_feature
from earmark.features.families import segmental, shifted_deltas

SEGMENTAL_NAMES = ["TD", "CMS.TD", "CMVN.TD", "NTD"]
FEATURE_NAMES = [*SEGMENTAL_NAMES, "MFCC23,23", "SDC7,1,3,7", "MSDC13,2,4,2+c0"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(families, "FRAMES_PER_BLOCK", 64)
    monkeypatch.setattr(segmental, "SEGMENTS_PER_BLOCK", 3)
    monkeypatch.setattr(shifted_deltas, "FRAMES_PER_BLOCK", 50)


def from_cepstra(cepstra, name, mute=0):
    return parse_feature(name).from_cepstra(cepstra, mute=mute)


def make_random_cepstra(frame_count):
    """Return cepstra whose c0 is about 60, but 10 in frames 0 and 120 to 129."""
    rng = np.random.default_rng(frame_count)
    cepstra = rng.normal(rng.normal(0, 5, 24), rng.uniform(1, 6, 24), (frame_count, 24))
    cepstra[:, 0] = rng.uniform(50, 70, frame_count)
    cepstra[:1, 0] = cepstra[120:130, 0] = 10
    return cepstra.astype(np.float32)


def iter_naive_segmental(cepstra, name, mute):
    c = cepstra[:, :13].astype(float)
    is_audible = c[:, 0] >= mute
    mu, sigma = c[is_audible].mean(axis=0), c[is_audible].std(axis=0)
    source = {"CMS.TD": c - mu, "CMVN.TD": (c - mu) / sigma}.get(name, c)
    for t in range(0, len(c) - 47, 25):
        if not is_audible[t : t + 48].all():
            continue
        pooled = c[t : t + 48, 1:]
        sigma_s = np.sqrt(((pooled - pooled.mean()) ** 2).sum() / 575)
        vector = np.zeros(104)
        for q, n in np.ndindex(13, 8):
            value = sum(source[t : t + 48, q] * np.cos(np.pi / 48 * (np.arange(48) + 0.5) * n))
            if name == "NTD":
                value = (value - 48 * mu[q]) / sigma[q] if n == 0 else value / sigma_s
            vector[8 * q + n] = value
        yield vector


def make_normalized_lookup(cepstra, is_audible):
    """Return a function from t to frame t of the normalized cepstra, with t clamped."""
    c = cepstra.astype(float)
    c = (c - c[is_audible].mean(axis=0)) / c[is_audible].std(axis=0)
    return lambda t: c[min(max(t, 0), len(c) - 1)]


def compute_naive_sdc(c, t, n, d, p, k, first_coefficient=1):
    return np.ravel(
        [
            (c(t + i * p + d) - c(t + i * p - d))[first_coefficient : first_coefficient + n]
            for i in range(k)
        ]
    )


def compute_naive_delta(c, t):
    return (c(t + 1) - c(t - 1) + 2 * (c(t + 2) - c(t - 2))) / 10


FRAME_EQUATIONS = {
    "MFCC23,23": lambda c, t: [*c(t)[1:], *compute_naive_delta(c, t)[1:]],
    "MFCC13,5+c0": lambda c, t: [*c(t)[:13], *compute_naive_delta(c, t)[:5]],
    "MFCC12,0": lambda c, t: c(t)[1:13],
    "SDC7,1,3,7": lambda c, t: compute_naive_sdc(c, t, 7, 1, 3, 7),
    "MSDC19,1,2,2": lambda c, t: [*c(t)[1:20], *compute_naive_sdc(c, t, 19, 1, 2, 2)],
    "MSDC13,2,4,2+c0": lambda c, t: [
        *c(t)[:13],
        *compute_naive_sdc(c, t, 13, 2, 4, 2, first_coefficient=0),
    ],
    "FSDC2,{19,1,2,2}{17,2,4,2}": lambda c, t: [
        *compute_naive_sdc(c, t, 19, 1, 2, 2),
        *compute_naive_sdc(c, t, 17, 2, 4, 2),
    ],
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("mute", "segment_count"), [(0, 11), (10, 11), (30, 7)])
@pytest.mark.parametrize("name", SEGMENTAL_NAMES)
def test_segmental_features_match_equations(name, mute, segment_count):
    cepstra = make_random_cepstra(298)
    vectors = from_cepstra(cepstra, name, mute=mute)
    assert (vectors.shape, vectors.dtype) == ((segment_count, 104), np.float32)
    np.testing.assert_allclose(vectors, list(iter_naive_segmental(cepstra, name, mute)), 1e-6, 1e-6)


def test_compute_modulation_equals_half_of_dct():
    segment = make_random_cepstra(20).astype(float)
    expected = scipy.fft.dct(segment, axis=0)[:5].T / 2
    np.testing.assert_allclose(segmental.compute_modulation(segment, 5), expected, atol=1e-9)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("mute", [0, 30])
@pytest.mark.parametrize("name", FRAME_EQUATIONS)
def test_frame_features_match_equations(name, mute):
    cepstra = make_random_cepstra(160)
    is_audible = cepstra[:, 0] >= mute
    c = make_normalized_lookup(cepstra, is_audible)
    expected = [FRAME_EQUATIONS[name](c, t) for t in np.flatnonzero(is_audible)]
    np.testing.assert_allclose(from_cepstra(cepstra, name, mute=mute), expected, atol=1e-5)


@given(st.integers(2, 30), st.tuples(*[st.integers(1, 9)] * 4))
def test_sdc_matches_equation_on_clips_shorter_than_span(frame_count, sdc_parameters):
    cepstra = make_random_cepstra(frame_count)
    c = make_normalized_lookup(cepstra, slice(None))
    expected = [compute_naive_sdc(c, t, *sdc_parameters) for t in range(frame_count)]
    vectors = from_cepstra(cepstra, "SDC{},{},{},{}".format(*sdc_parameters))
    np.testing.assert_allclose(vectors, expected, atol=1e-3)


@pytest.mark.parametrize("name", FEATURE_NAMES[1:])
@pytest.mark.parametrize("level", [0, 1])
def test_constant_cepstra_yield_zeros_without_amplifying_rounding(name, level):
    rounding_noise = np.random.default_rng(0).normal(0, 1e-5, (200, 24))
    cepstra = (level * make_random_cepstra(2)[1] + rounding_noise).astype(np.float32)
    assert abs(from_cepstra(cepstra, name)).max() < 0.001


@pytest.mark.parametrize("name", FEATURE_NAMES)
def test_extract_returns_no_vectors_for_short_or_mute_audio(name):
    empty_shape = (0, parse_feature(name).dimension)
    assert extract(np.zeros(100), 8000, name).shape == empty_shape
    assert extract(np.zeros(8000), 8000, name, mute=30).shape == empty_shape
    assert not extract(np.zeros(8000), 8000, name).any()


def test_extract_uses_window_of_features_paper():
    samples = np.random.default_rng(0).uniform(-1, 1, 110250)
    assert extract(samples, 11025, "NTD").shape == (39, 104)
    cepstra = mfcc(samples, 8000, MfccSettings(window_ms=20, coefficients=26))
    expected = from_cepstra(cepstra, "MFCC23,23")
    np.testing.assert_array_equal(extract(samples, 8000, "MFCC23,23"), expected)
    long_shift_vectors = extract(
        samples[:80000], 8000, "MFCC23,23", settings=MfccSettings(shift_ms=20)
    )
    assert long_shift_vectors.shape == (499, 46)


@pytest.mark.parametrize("name", ["NTD", "MSDC19,1,2,2"])
def test_from_cepstra_needs_little_memory_beyond_output(name):
    cepstra = np.tile(make_random_cepstra(1000), (300, 1))
    tracemalloc.start()
    vectors = from_cepstra(cepstra, name, mute=30)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < vectors.nbytes + cepstra.nbytes / 4


def test_feature_extraction_rejects_invalid_arguments():
    with pytest.raises(EarmarkError, match="needs frames x 24 cepstra"):
        from_cepstra(np.zeros((100, 13)), "MFCC23,23")
    with pytest.raises(EarmarkError, match="mute threshold"):
        from_cepstra(np.zeros((100, 13)), "TD", mute=np.nan)
    with pytest.raises(EarmarkError, match="26 mel filters"):
        extract(np.zeros(8000), 8000, "MFCC26,26")
