import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from earmark.errors import EarmarkError
from earmark.models import linear
from earmark.models.linear import fit_logistic, fit_ls_svm, fit_svm

FIT_FUNCTIONS = [fit_svm, fit_ls_svm, fit_logistic]


def make_gaussian_classes(clip_count=150, dimension=20, class_count=3, seed=0):
    rng = np.random.default_rng(seed)
    class_weights = np.arange(1, class_count + 1) ** 2.0
    labels = rng.choice(class_count, clip_count, p=class_weights / class_weights.sum())
    labels[:class_count] = range(class_count)
    centers = rng.normal(size=(class_count, dimension)) * 2 / np.sqrt(dimension)
    return (centers[labels] + rng.normal(size=(clip_count, dimension))).astype(np.float32), labels


def compute_penalties(vectors, labels, cost, balanced):
    weights = compute_sample_weight("balanced" if balanced else None, labels)
    squared_distances = np.square(vectors - np.average(vectors, 0, weights)).sum(axis=1)
    return weights * cost / np.average(squared_distances, weights=weights)


@pytest.fixture(params=["gram", "iterative"])
def solver_kind(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(linear, "MAX_GRAM_VECTORS", 0)


@pytest.mark.usefixtures("solver_kind")
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(("dimension", "cost"), [(20, 1.0), (20, 30.0), (1500, 3.0)])
class TestAgainstIndependentSolvers:
    def test_svm_matches_scikit_learn(self, dimension, cost, balanced):
        vectors, labels = make_gaussian_classes(dimension=dimension)
        scores = fit_svm(vectors, labels, 3, cost=cost, balanced=balanced).compute_scores(vectors)
        weights = compute_penalties(vectors, labels, cost, balanced)
        for label in range(3):
            reference = SVC(kernel="linear", tol=1e-6).fit(vectors, labels == label, weights)
            np.testing.assert_allclose(
                scores[:, label], reference.decision_function(vectors), atol=0.02
            )

    def test_ls_svm_matches_bordered_system_solution(self, dimension, cost, balanced):
        vectors, labels = make_gaussian_classes(dimension=dimension)
        scores = fit_ls_svm(vectors, labels, 3, cost=cost, balanced=balanced).compute_scores(
            vectors
        )
        kernel, ones = vectors.astype(float) @ vectors.T, np.ones((len(labels), 1))
        ridge = np.diag(1 / compute_penalties(vectors, labels, cost, balanced))
        system = np.block([[np.zeros((1, 1)), ones.T], [ones, kernel + ridge]])
        targets = np.vstack([np.zeros(3), 2 * np.eye(3)[labels] - 1])
        solution = np.linalg.solve(system, targets)
        np.testing.assert_allclose(scores, kernel @ solution[1:] + solution[0], atol=1e-4)


@pytest.mark.parametrize("balanced", [False, True])
def test_logistic_matches_scikit_learn(balanced):
    vectors, labels = make_gaussian_classes()
    scores = fit_logistic(vectors, labels, 3, cost=0.3, balanced=balanced).compute_scores(vectors)
    weights = compute_sample_weight("balanced" if balanced else None, labels)
    for label in range(3):
        reference = LogisticRegression(C=0.3, tol=1e-9)
        reference.fit(vectors.astype(float), labels == label, weights)
        np.testing.assert_allclose(
            scores[:, label], reference.decision_function(vectors), atol=0.01
        )


@pytest.mark.usefixtures("solver_kind")
@pytest.mark.parametrize("fit_classifier", [fit_svm, fit_ls_svm])
@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_svm_is_invariant_to_scale_and_large_offset(fit_classifier, scale):
    vectors, labels = make_gaussian_classes(dimension=2000)
    transformed = ((vectors + np.linspace(-1000, 1000, 2000)) * scale).astype(np.float32)
    expected = fit_classifier(vectors, labels, 3).compute_scores(vectors)
    np.testing.assert_allclose(
        fit_classifier(transformed, labels, 3).compute_scores(transformed), expected, atol=0.01
    )


@pytest.mark.parametrize("fit_classifier", [fit_svm, fit_ls_svm])
def test_svm_allocates_no_gram_matrix_or_copy_for_many_vectors(fit_classifier):
    vectors, labels = make_gaussian_classes(20_001, 200, class_count=2)
    fit_classifier(vectors[: linear.MAX_GRAM_VECTORS + 1], labels[: linear.MAX_GRAM_VECTORS + 1], 2)
    tracemalloc.start()
    model = fit_classifier(vectors, labels, 2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < vectors.nbytes / 2
    assert np.mean(model.compute_scores(vectors).argmax(axis=1) == labels) > 0.9


@pytest.mark.parametrize("fit_classifier", [fit_svm, fit_ls_svm])
def test_iterative_solver_converges_or_raises_at_high_cost(monkeypatch, fit_classifier):
    vectors, labels = make_gaussian_classes(300, 5, class_count=2)
    expected = fit_classifier(vectors, labels, 2, cost=300).compute_scores(vectors)
    monkeypatch.setattr(linear, "MAX_GRAM_VECTORS", 0)
    actual = fit_classifier(vectors, labels, 2, cost=300).compute_scores(vectors)
    np.testing.assert_allclose(actual, expected, atol=0.02)
    monkeypatch.setattr(linear, "_MAX_ITERATIONS", 2)
    with pytest.raises(EarmarkError, match="Lower its cost"):
        fit_classifier(vectors, labels, 2, cost=300)


def test_iterative_ls_svm_is_accurate_for_rare_class(monkeypatch):
    vectors, labels = make_gaussian_classes(2000, 50, class_count=2)
    labels[0] = 2
    expected = fit_ls_svm(vectors, labels, 3, cost=10).weights
    monkeypatch.setattr(linear, "MAX_GRAM_VECTORS", 0)
    errors = fit_ls_svm(vectors, labels, 3, cost=10).weights - expected
    assert (np.linalg.norm(errors, axis=1) < 1e-3 * np.linalg.norm(expected, axis=1)).all()


@given(st.integers(0, 999), st.sampled_from(FIT_FUNCTIONS))
def test_binary_fit_is_antisymmetric_and_deterministic(seed, fit_classifier):
    vectors, labels = make_gaussian_classes(30, 5, class_count=2, seed=seed)
    model = fit_classifier(vectors, labels, 2, balanced=True)
    scores = model.compute_scores(vectors)
    assert model.weights.dtype == model.bias.dtype == np.float32
    np.testing.assert_allclose(scores[:, 0], -scores[:, 1])
    assert scores[labels == 1, 1].mean() > scores[labels == 0, 1].mean()
    np.testing.assert_array_equal(
        fit_classifier(vectors, labels, 2, balanced=True).weights, model.weights
    )


@pytest.mark.parametrize("fit_classifier", FIT_FUNCTIONS)
def test_absent_class_is_never_predicted(fit_classifier):
    vectors, labels = make_gaussian_classes(class_count=2)
    scores = fit_classifier(vectors, 2 * labels, 3).compute_scores(vectors)
    np.testing.assert_allclose(
        scores[:, ::2], fit_classifier(vectors, labels, 2).compute_scores(vectors), atol=1e-6
    )
    assert (scores.argmax(axis=1) != 1).all()


@pytest.mark.usefixtures("solver_kind")
@pytest.mark.parametrize("fit_classifier", FIT_FUNCTIONS)
def test_fit_predicts_majority_class_for_identical_vectors(fit_classifier):
    vectors = np.full((10, 4), 0.1, np.float32)
    scores = fit_classifier(vectors, np.array([0] * 3 + [1] * 7), 2).compute_scores(vectors)
    assert (scores[:, 1] > 0.3).all()


@pytest.mark.parametrize("fit_classifier", FIT_FUNCTIONS)
def test_fit_rejects_invalid_input(fit_classifier):
    vectors, labels = make_gaussian_classes()
    with pytest.raises(EarmarkError, match="two classes"):
        fit_classifier(vectors, 0 * labels, 3)
    with pytest.raises(EarmarkError, match="cost"):
        fit_classifier(vectors, labels, 3, cost=0)
    vectors[3, 3] = np.nan
    with pytest.raises(EarmarkError, match="NaN"):
        fit_classifier(vectors, labels, 3)
