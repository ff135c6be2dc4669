from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from earmark.errors import EarmarkError
from earmark.features.extractor import FeatureSpec
from earmark.models.linear import fit_logistic
from earmark.training.examples import ClassifierDataset, InsufficientDataError
from earmark.training.fusion import (
    choose_fusion,
    choose_unknown_threshold,
    estimate_extraction_cost,
)
from earmark.training.system import System, SystemSpec

FEATURE = FeatureSpec("TD")


def make_dataset(chunks, labels):
    vector_counts = np.array([len(chunk) for chunk in chunks])
    clip_indices = np.arange(len(labels))
    return ClassifierDataset(
        ["a", "b"], clip_indices, np.array(labels), clip_indices, vector_counts, chunks.__getitem__
    )


@pytest.fixture
def dataset():
    rng = np.random.default_rng(0)
    labels = [0, 1] * 10
    return make_dataset([rng.normal(label, 1, (30, 3)).astype("f4") for label in labels], labels)


def test_gmm_detection_score_is_logit_of_equation_8(dataset):
    spec = SystemSpec("gmm", FEATURE, 2)
    arrays = spec.train_arrays(dataset)
    vectors = dataset.read_vectors(1)
    geometric_means = []
    for label in (0, 1):
        reference = GaussianMixture(2, covariance_type="diag")
        reference.weights_, reference.means_ = (
            arrays["class_weights"][label],
            arrays["class_means"][label],
        )
        reference.precisions_cholesky_ = arrays["class_variances"][label] ** -0.5
        geometric_means.append(
            np.prod(np.exp(reference.score_samples(vectors))) ** (1 / len(vectors))
        )
    negative_score, target_score = System(spec, arrays).make_scorer(2)(vectors)
    assert 1 / (1 + np.exp(negative_score - target_score)) == pytest.approx(
        geometric_means[1] / sum(geometric_means), abs=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"system": "gmm-ubm"},
        {"system": "gmm-ubm", "adapt": "all"},
        {"system": "svm"},
        {"system": "ls-svm"},
        {"system": "svm", "centred": True, "nuisance_rank": 2},
        {"system": "i-vector"},
    ],
)
def test_system_classifies_new_chunks_and_returns_nan_for_empty_chunk(dataset, options):
    spec = SystemSpec(feature=FEATURE, mixtures=4, **options)
    system = System(spec, spec.train_arrays(dataset))
    assert system.validate_dimension(2) == 3
    with pytest.raises(EarmarkError, match="should be"):
        system.validate_dimension(3)
    score_chunk = system.make_scorer(2)
    rng = np.random.default_rng(1)
    assert [
        score_chunk(rng.normal(label, 1, (30, 3)).astype("f4")).argmax() for label in (0, 1)
    ] == [0, 1]
    assert np.isnan(score_chunk(np.empty((0, 3)))).all()


@pytest.mark.parametrize(
    ("mixtures", "ivector_dimension", "expected_rank"), [(4, 2, 2), (4, 400, 10), (1, 400, 3)]
)
def test_ivector_rank_is_limited_by_setting_chunk_count_and_supervector_size(
    dataset, mixtures, ivector_dimension, expected_rank
):
    spec = SystemSpec("i-vector", FEATURE, mixtures, ivector_dimension=ivector_dimension)
    assert spec.train_arrays(dataset)["total_variability"].shape == (mixtures, 3, expected_rank)


def test_ivector_scores_are_linear_in_centered_unit_length_ivector(dataset):
    spec = SystemSpec("i-vector", FEATURE, 1)
    arrays = spec.train_arrays(dataset)
    (matrix,), scales = arrays["total_variability"], np.sqrt(arrays["ubm_variances"][0])
    precision = np.eye(3) + 30 * matrix.T @ matrix
    sums = [((chunk - arrays["ubm_means"][0]) / scales).sum(axis=0) for chunk in dataset]
    ivectors = sums @ matrix @ np.linalg.inv(precision)
    ivectors -= ivectors.mean(axis=0)
    ivectors /= np.linalg.norm(ivectors, axis=1, keepdims=True)
    expected = fit_logistic(ivectors, dataset.labels, 2).compute_scores(ivectors)
    scores = list(map(System(spec, arrays).make_scorer(2), dataset))
    np.testing.assert_allclose(scores, expected, rtol=1e-3)


def test_ivector_requires_four_chunks(dataset):
    with pytest.raises(InsufficientDataError, match="need 4 training chunks, and there are 3"):
        SystemSpec("i-vector", FEATURE, 2).train_arrays(
            make_dataset(list(dataset)[:3], dataset.labels[:3])
        )


def test_gmm_requires_ten_vectors_per_component(dataset):
    assert SystemSpec("gmm", FEATURE, 30).train_arrays(dataset)["class_weights"].size == 60
    with pytest.raises(InsufficientDataError, match="31 mixtures need 310"):
        SystemSpec("gmm", FEATURE, 31).train_arrays(dataset)
    arrays = SystemSpec("gmm", FEATURE, 64, shrink=True).train_arrays(dataset)
    assert arrays["class_weights"].shape == (2, 16)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=8), st.integers(1, 200))
def test_sample_vectors_draws_distinct_vectors_in_proportion_to_chunk_size(
    vector_counts, max_vectors
):
    chunks = [
        np.column_stack([np.full(count, index), np.arange(count)])
        for index, count in enumerate(vector_counts)
    ]
    labels = np.arange(len(vector_counts)) % 2
    sample = make_dataset(chunks, labels).sample_vectors(
        np.arange(len(vector_counts)), max_vectors, 0
    )
    assert len(np.unique(sample, axis=0)) == len(sample) == min(max_vectors, sum(vector_counts))
    sampled_counts = np.bincount(sample[:, 0].astype(int), minlength=len(vector_counts))
    assert (
        np.abs(sampled_counts - np.array(vector_counts) * len(sample) / sum(vector_counts)).max()
        <= 1
    )


def make_scores(rng, labels, strength):
    return strength * np.eye(2)[labels] + rng.normal(size=(len(labels), 2))


def test_choose_fusion_selects_useful_members_and_skips_untrained_ones():
    rng = np.random.default_rng(0)
    labels, groups = np.arange(600) % 2, np.arange(600) // 10
    scores = {
        name: make_scores(rng, labels, strength)
        for name, strength in (("a", 2), ("b", 2), ("noise", 0))
    }
    candidates = [["untrained"], ["noise"], ["a"], ["a", "b"]]
    assert choose_fusion(candidates, scores, labels, groups).members == ("a", "b")
    with pytest.raises(InsufficientDataError):
        choose_fusion([["untrained"]], scores, labels, groups)


@pytest.mark.parametrize(
    ("noise_scale", "costs", "expected"),
    [
        (0.1, (1, 9), "cheap"),
        (0.1, (9, 1), "costly"),
        (0.1, (1, 1), "costly"),
        (2, (1, 9), "costly"),
    ],
)
def test_choose_fusion_prefers_cheapest_candidate_unless_significantly_worse(
    noise_scale, costs, expected
):
    rng = np.random.default_rng(0)
    labels, groups = np.arange(400) % 2, np.arange(400) // 10
    expensive_scores = make_scores(rng, labels, 2)
    scores = {
        "costly": expensive_scores,
        "cheap": expensive_scores + noise_scale * rng.normal(size=expensive_scores.shape),
    }
    cost = {("cheap",): costs[0], ("costly",): costs[1]}.get
    assert choose_fusion([["cheap"], ["costly"]], scores, labels, groups, cost).members == (
        expected,
    )


def test_estimate_extraction_cost_counts_each_extractor_once():
    whisper, cepstral = FeatureSpec("w", source="pretrained"), FeatureSpec("TD")
    costs = {"w": 40.0, "unused": 7.0}
    cepstral_cost = estimate_extraction_cost([cepstral], costs)
    assert (
        estimate_extraction_cost([whisper, cepstral, whisper, FeatureSpec("NTD")], costs)
        == 40 + cepstral_cost
    )


def test_choose_fusion_drops_member_with_zero_weight():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    scores = {"inverted": make_scores(rng, labels, -2), "good": make_scores(rng, labels, 2)}
    assert choose_fusion([list(scores)], scores, labels, np.arange(200)).members == ("good",)


def test_fusion_ignores_member_without_score():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    scores = {name: make_scores(rng, labels, 2) for name in "ab"}
    fusion = choose_fusion([["a", "b"]], scores, labels, np.arange(200))
    unscored = [np.nan, np.nan]
    fused_scores = fusion.compute_log_likelihoods(
        {"a": np.array([[0, 3], unscored]), "b": np.array([unscored] * 2)}
    )
    assert fused_scores[0] == pytest.approx(fusion.weights[0] * np.array([0, 3]) + fusion.bias)
    assert np.isnan(fused_scores[1]).all()


@given(st.integers(0, 1000), st.floats(0.05, 0.95))
def test_choose_unknown_threshold_minimizes_error_rate(seed, unseen_fraction):
    rng = np.random.default_rng(seed)
    is_unseen = np.arange(40) < 12
    is_correct = ~is_unseen & (rng.random(40) < 0.8)
    familiarity = np.round(rng.normal(is_correct * 1.0), 1)

    def compute_error_rate(threshold):
        is_accepted = familiarity >= threshold
        seen_error_rate = (~(is_accepted & is_correct))[12:].mean()
        return (
            unseen_fraction * is_accepted[is_unseen].mean()
            + (1 - unseen_fraction) * seen_error_rate
        )

    threshold = choose_unknown_threshold(familiarity, is_unseen, is_correct, unseen_fraction)
    assert compute_error_rate(threshold) == pytest.approx(min(map(compute_error_rate, familiarity)))


@pytest.mark.parametrize(
    "kind", ["gmm", "gmm-ubm", "i-vector", "ls-svm", "own", "pretrained", "pretrained-guess", "svm"]
)
def test_system_module_resolves_stored_kind(kind):
    module = import_module(SystemSpec(kind, FEATURE).module)
    assert {"SHAPES", "train_arrays", "make_scorer"} <= vars(module).keys()


@pytest.mark.parametrize("module_name", ["custom", "pretrained-zero-shot", "gmm_ubm"])
def test_system_spec_rejects_module_name_that_is_not_stored_kind(module_name):
    with pytest.raises(EarmarkError, match=f"unknown system kind '{module_name}'"):
        SystemSpec(module_name, FEATURE)
