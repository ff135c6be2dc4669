"""One-vs-rest linear classifiers of one vector per clip.

Supervectors have a common offset far larger than their differences, so every product is computed
on centered vectors. They are centered one block at a time, to avoid copying the data.
Shapes: n vectors of D features. A task is one binary problem: a class against the rest.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.errors import EarmarkError

# Above this many vectors, iterating over the data costs less than computing the Gram matrix.
MAX_GRAM_VECTORS = 3000
_VALUES_PER_BLOCK = 1 << 18
_GRAM_COLUMNS_PER_BLOCK = 1024
_SVM_TOLERANCE = 1e-3
_MAX_ITERATIONS = 20_000


@dataclass(frozen=True)
class LinearClassifier:
    """Float32 `weights` (classes, D) and `bias` (classes,)."""

    weights: np.ndarray
    bias: np.ndarray

    def compute_scores(self, vectors: np.ndarray) -> np.ndarray:
        """Compute the scores (n, classes) of `vectors` (n, D).

        Sums are in float64, so the batch size does not affect the result.
        """
        weights = self.weights.astype(np.float64).T
        scores = np.empty((len(vectors), len(self.bias)))
        for rows in _iter_row_slices(vectors):
            scores[rows] = vectors[rows] @ weights
        return scores + self.bias


@dataclass(frozen=True)
class _OneVsRestProblem:
    vectors: np.ndarray  # (n, D), float32
    mean: np.ndarray  # (D,), weighted by sample_weights
    sample_weights: np.ndarray  # (n,), with a mean of 1
    signs: np.ndarray  # (n, tasks), 1 for the task's class and -1 for the rest

    def iter_centered_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in _iter_row_slices(self.vectors):
            yield rows, self.vectors[rows] - self.mean

    def compute_penalties(self, cost: float) -> np.ndarray:
        """Compute each vector's C (n,), for a `cost` that is relative to the total variance."""
        squares = [np.einsum("ij,ij->i", block, block) for _, block in self.iter_centered_blocks()]
        total_variance = np.average(np.concatenate(squares), weights=self.sample_weights)
        return self.sample_weights * cost / (total_variance or 1.0)

    def compute_gram_matrix(self) -> np.ndarray:
        gram_matrix = np.zeros((len(self.vectors),) * 2)
        for start in range(0, len(self.mean), _GRAM_COLUMNS_PER_BLOCK):
            columns = slice(start, start + _GRAM_COLUMNS_PER_BLOCK)
            block = self.vectors[:, columns] - self.mean[columns]
            gram_matrix += block @ block.T
        return gram_matrix

    def combine_vectors(self, coefficients: np.ndarray) -> np.ndarray:
        """Sum the centered vectors with `coefficients` (n, tasks), to give (tasks, D)."""
        total = np.zeros((coefficients.shape[1], len(self.mean)))
        for rows, block in self.iter_centered_blocks():
            total += coefficients[rows].T.astype(np.float32) @ block
        return total


# Maps a problem and a cost to weights (tasks, D) and biases (tasks,) for the centered vectors.
_Solver = Callable[[_OneVsRestProblem, float], tuple[np.ndarray, np.ndarray]]


def fit_svm(
    vectors: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    *,
    cost: float = 1.0,
    balanced: bool = False,
) -> LinearClassifier:
    """Fit one soft-margin SVM per class. A class without vectors always scores -1.

    Args:
        vectors: The training vectors, (n, D).
        labels: Class indices from 0 to `class_count` - 1, (n,).
        class_count: The number of classes, including any without vectors.
        cost: C times the mean squared distance from the mean vector, so that the result does not
            depend on the scale of `vectors`.
        balanced: Give every class the same total weight.
    """
    solver = _solve_svm_on_gram if len(vectors) <= MAX_GRAM_VECTORS else _solve_svm_iteratively
    return _fit_one_vs_rest(solver, vectors, labels, class_count, cost, balanced, -1.0)


def fit_ls_svm(
    vectors: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    *,
    cost: float = 1.0,
    balanced: bool = False,
) -> LinearClassifier:
    """Fit one least-squares SVM per class. Arguments are as in `fit_svm`, with gamma for C."""
    use_gram = len(vectors) <= MAX_GRAM_VECTORS
    solver = _solve_ls_svm_on_gram if use_gram else _solve_ls_svm_iteratively
    return _fit_one_vs_rest(solver, vectors, labels, class_count, cost, balanced, -1.0)


def fit_logistic(
    vectors: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    *,
    cost: float = 1.0,
    balanced: bool = False,
) -> LinearClassifier:
    """Fit one logistic regression per class, whose scores are log odds.

    Arguments are as in `fit_svm`, except that `cost` is scikit-learn's C. A class without vectors
    always scores -log(n + 1).
    """
    log_odds = -float(np.log(len(vectors) + 1))
    return _fit_one_vs_rest(_solve_logistic, vectors, labels, class_count, cost, balanced, log_odds)


def _fit_one_vs_rest(
    solver: _Solver,
    vectors: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    cost: float,
    balanced: bool,
    absent_class_score: float,
) -> LinearClassifier:
    vectors, labels = np.ascontiguousarray(vectors, dtype=np.float32), np.asarray(labels)
    classes, class_indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise EarmarkError(
            f"Training a classifier requires clips of at least two classes, got {len(classes)}."
        )
    if not 0 < cost < np.inf:
        raise EarmarkError(f"A classifier's cost must be a finite positive number, got {cost}.")
    sample_weights = np.ones(len(labels))
    if balanced:
        sample_weights = (len(labels) / len(classes) / counts)[class_indices]
    mean = np.einsum("i,ij->j", sample_weights / len(labels), vectors).astype(np.float32)
    if not np.isfinite(mean).all():
        raise EarmarkError("The training vectors contain NaN or infinite values.")

    tasks = classes[1:] if len(classes) == 2 else classes
    signs = np.where(labels[:, None] == tasks, 1.0, -1.0)
    problem = _OneVsRestProblem(vectors, mean, sample_weights, signs)
    weights = np.zeros((class_count, len(mean)), np.float32)
    bias = np.full(class_count, absent_class_score)
    weights[tasks], bias[tasks] = solver(problem, cost)
    if len(classes) == 2:
        weights[classes[0]], bias[classes[0]] = -weights[classes[1]], -bias[classes[1]]
    return LinearClassifier(weights, (bias - weights @ mean.astype(np.float64)).astype(np.float32))


def _iter_row_slices(vectors: np.ndarray) -> Iterator[slice]:
    block_size = max(1, _VALUES_PER_BLOCK // max(1, vectors.shape[1]))
    return (slice(start, start + block_size) for start in range(0, len(vectors), block_size))


def _solve_svm_on_gram(problem: _OneVsRestProblem, cost: float) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.svm import SVC

    gram_matrix, penalties = problem.compute_gram_matrix(), problem.compute_penalties(cost)
    # SVC's tolerances are absolute, so the problem is normalized to unit scale.
    scale = gram_matrix.diagonal().mean() or 1.0
    gram_matrix /= scale
    duals, bias = np.zeros_like(problem.signs), np.zeros(problem.signs.shape[1])
    for task, signs in enumerate(problem.signs.T):
        svm = SVC(kernel="precomputed", tol=_SVM_TOLERANCE, random_state=0)
        svm.fit(gram_matrix, signs, sample_weight=penalties * scale)
        duals[svm.support_, task] = svm.dual_coef_[0]
        bias[task] = svm.intercept_[0]
    return problem.combine_vectors(duals) / scale, bias


def _solve_svm_iteratively(
    problem: _OneVsRestProblem, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    from earmark.models.svm_descent import solve_svm_dual

    vectors, mean, penalties = problem.vectors, problem.mean, problem.compute_penalties(cost)
    solutions = [
        solve_svm_dual(vectors, mean, signs, penalties, _SVM_TOLERANCE, _MAX_ITERATIONS)
        for signs in np.ascontiguousarray(problem.signs.T)
    ]
    weights, bias = zip(*solutions, strict=True)
    return np.array(weights), np.array(bias)


def _solve_ls_svm_on_gram(problem: _OneVsRestProblem, cost: float) -> tuple[np.ndarray, np.ndarray]:
    # Centering on the weighted mean eliminates the bias from the usual bordered system.
    bias = np.average(problem.signs, axis=0, weights=problem.sample_weights)
    matrix = problem.compute_gram_matrix()
    matrix[np.diag_indices_from(matrix)] += 1 / problem.compute_penalties(cost)
    return problem.combine_vectors(np.linalg.solve(matrix, problem.signs - bias)), bias


def _solve_ls_svm_iteratively(
    problem: _OneVsRestProblem, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (I + X' P X) w = X' P y for all tasks as one system, so that they share each pass."""
    # scikit-learn's Ridge solves this too, but allocates one or two more copies of the vectors.
    from scipy.sparse.linalg import LinearOperator, cg

    bias = np.average(problem.signs, axis=0, weights=problem.sample_weights)
    penalties = problem.compute_penalties(cost)[:, None]
    right_side = problem.combine_vectors(penalties * (problem.signs - bias))

    def apply_operator(flat_weights: np.ndarray) -> np.ndarray:
        product = flat_weights.reshape(right_side.shape).copy()
        weights = product.T.astype(np.float32)
        for rows, block in problem.iter_centered_blocks():
            product += (penalties[rows] * (block @ weights)).T.astype(np.float32) @ block
        return product.ravel()

    operator = LinearOperator((right_side.size,) * 2, apply_operator, dtype=np.float64)
    solution, exit_code = cg(operator, right_side.ravel(), rtol=1e-6, maxiter=_MAX_ITERATIONS)
    if exit_code:
        raise EarmarkError(
            f"The LS-SVM did not converge in {_MAX_ITERATIONS:,} iterations with cost={cost:g}. "
            "Lower its cost."
        )
    return solution.reshape(right_side.shape), bias


def _solve_logistic(problem: _OneVsRestProblem, cost: float) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    centered_vectors = problem.vectors - problem.mean
    models = [
        LogisticRegression(C=cost, tol=1e-5, max_iter=_MAX_ITERATIONS).fit(
            centered_vectors, signs, sample_weight=problem.sample_weights
        )
        for signs in problem.signs.T
    ]
    weights = np.vstack([model.coef_ for model in models])
    return weights, np.hstack([model.intercept_ for model in models])
