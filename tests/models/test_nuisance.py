import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.models import nuisance
from earmark.models.nuisance import estimate_nuisance_directions, remove_directions


def make_grouped_vectors(group_count, dimension, seed=0):
    """Make vectors whose classes differ along axis 0, and groups far more along axes 1 and 2."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), rng.integers(2, 7, group_count))
    vectors = rng.normal(100, 0.1, (len(groups), dimension))
    vectors[:, 0] += groups % 2
    vectors[:, 1:3] += rng.normal(0, [5, 3], (group_count, 2))[groups]
    return vectors.astype(np.float32), groups % 2, groups


@pytest.mark.parametrize("dimension", [12, 200])
@pytest.mark.parametrize("max_exact_size", [0, 2000])
def test_nuisance_directions_match_naive_svd(dimension, max_exact_size, monkeypatch):
    monkeypatch.setattr(nuisance, "_MAX_EXACT_SVD_SIZE", max_exact_size)
    vectors, labels, groups = make_grouped_vectors(40, dimension)
    means = np.array([vectors[groups == index].mean(axis=0, dtype=float) for index in range(40)])
    deviations = np.vstack([means[label::2] - means[label::2].mean(axis=0) for label in (0, 1)])
    expected = np.linalg.svd(deviations)[2][:2]
    actual = estimate_nuisance_directions(vectors, labels, groups.astype(str), 2)
    np.testing.assert_allclose(actual.T @ actual, expected.T @ expected, atol=1e-4)
    assert np.square(actual[:, 1:3]).sum() > 1.99


def test_nuisance_directions_preserve_class_direction_with_few_groups():
    vectors, labels, groups = make_grouped_vectors(6, 50)
    directions = estimate_nuisance_directions(vectors, labels, groups, 40)
    assert 0 < len(directions) <= 2
    assert np.linalg.norm(remove_directions(np.eye(50)[:1], directions)) > 0.99


def test_nuisance_directions_exclude_class_direction_along_which_groups_vary():
    vectors, labels, groups = make_grouped_vectors(40, 10)
    vectors[:, 0] += 100 * labels + np.random.default_rng(1).normal(0, 15, 40)[groups]
    directions = estimate_nuisance_directions(vectors, labels, groups, 3)
    assert len(directions) == 2
    assert np.abs(directions[:, 0]).max() < 0.2


def test_nuisance_directions_count_group_in_each_of_its_classes():
    groups, labels = np.repeat(np.arange(6), 2), np.tile([0, 1], 6)
    vectors = np.column_stack([50 * labels, groups, np.zeros(12)])
    actual = estimate_nuisance_directions(vectors, labels, groups, 3)
    np.testing.assert_allclose(np.abs(actual), [[0, 1, 0]], atol=1e-6)


def test_nuisance_directions_are_empty_without_group_variance():
    vectors, labels, groups = make_grouped_vectors(8, 5)
    assert estimate_nuisance_directions(vectors, labels, labels, 3).shape == (0, 5)
    assert estimate_nuisance_directions(np.ones_like(vectors), labels, groups, 3).shape == (0, 5)
    no_directions = estimate_nuisance_directions(vectors, labels, groups, 0)
    np.testing.assert_array_equal(remove_directions(vectors, no_directions), vectors)


@given(st.integers(3, 30), st.integers(3, 40), st.integers(1, 20))
def test_remove_directions_is_orthogonal_projection(group_count, dimension, rank):
    vectors, labels, groups = make_grouped_vectors(group_count, dimension, seed=rank)
    directions = estimate_nuisance_directions(vectors, labels, groups, rank)
    assert len(directions) <= rank
    np.testing.assert_allclose(directions @ directions.T, np.eye(len(directions)), atol=1e-6)
    expected = vectors @ (np.eye(dimension) - directions.T @ directions)
    np.testing.assert_allclose(remove_directions(vectors, directions), expected, atol=1e-4)
