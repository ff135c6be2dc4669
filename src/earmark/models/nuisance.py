"""Nuisance attribute projection, with the group (speaker, artist) as the nuisance."""

import numpy as np

_MAX_EXACT_SVD_SIZE = 2000
_ROWS_PER_BLOCK = 256


def estimate_nuisance_directions(
    vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray, rank: int
) -> np.ndarray:
    """Estimate the directions of largest variance between the groups of one class.

    Each group counts once in each of its classes, regardless of its number of clips. Two rules
    preserve class information when there are few groups: at most half of the directions that the
    groups span are selected, and none along which the classes differ more than their groups do.

    Args:
        vectors: One vector per clip, (n, D).
        labels: Each clip's class, (n,).
        groups: Each clip's group, (n,).
        rank: The maximum number of directions.

    Returns:
        Orthonormal float32 rows, (at most `rank`, D).
    """
    deviations, class_means = _compute_group_deviations(vectors, labels, groups)
    degrees_of_freedom = len(deviations) - len(class_means)
    rank = min(rank, (min(degrees_of_freedom, vectors.shape[1]) + 1) // 2)
    if rank <= 0:
        return np.zeros((0, vectors.shape[1]), np.float32)
    directions = _compute_principal_directions(deviations, rank)
    within_class_variances = np.square(deviations @ directions.T).sum(axis=0) / degrees_of_freedom
    between_class_variances = ((class_means - class_means.mean(axis=0)) @ directions.T).var(axis=0)
    return directions[between_class_variances <= within_class_variances]


def remove_directions(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Project a float32 copy of `vectors` (n, D) orthogonally to `directions` (r, D)."""
    projected = np.array(vectors, dtype=np.float32)
    basis = directions.astype(np.float64)
    for start in range(0, len(projected), _ROWS_PER_BLOCK):
        block = projected[start : start + _ROWS_PER_BLOCK]
        block -= (block @ basis.T) @ basis
    return projected


def _compute_group_deviations(
    vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each (class, group) cell minus its class mean, and the class means."""
    group_names, group_indices = np.unique(groups, return_inverse=True)
    class_indices = np.unique(labels, return_inverse=True)[1]
    cells, cell_indices, cell_sizes = np.unique(
        class_indices * len(group_names) + group_indices, return_inverse=True, return_counts=True
    )
    rows_by_cell = np.split(np.argsort(cell_indices, kind="stable"), cell_sizes.cumsum()[:-1])
    cell_means = np.empty((len(cells), vectors.shape[1]), np.float32)
    for index, rows in enumerate(rows_by_cell):
        cell_means[index] = vectors[rows].mean(axis=0, dtype=np.float64)
    class_starts = np.flatnonzero(np.diff(cells // len(group_names))) + 1
    class_means = []
    for class_cells in np.split(cell_means, class_starts):
        class_means.append(class_cells.mean(axis=0, dtype=np.float64))
        class_cells -= class_means[-1]
    return cell_means, np.array(class_means)


def _compute_principal_directions(matrix: np.ndarray, rank: int) -> np.ndarray:
    """Return up to `rank` leading right singular vectors, excluding the numerical null space."""
    if min(matrix.shape) > _MAX_EXACT_SVD_SIZE:
        from sklearn.utils.extmath import randomized_svd

        _, singular_values, directions = randomized_svd(
            matrix, rank, n_oversamples=rank + 10, random_state=0
        )
        eigenvalues = singular_values**2
    else:
        is_wide = len(matrix) < matrix.shape[1]
        gram_matrix = matrix @ matrix.T if is_wide else matrix.T @ matrix
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix.astype(np.float64))
        eigenvalues = eigenvalues[::-1][:rank]
        eigenvectors = eigenvectors.T[::-1][:rank].astype(np.float32)
        directions = eigenvectors @ matrix if is_wide else eigenvectors
    directions = directions[eigenvalues > 1e-6 * eigenvalues[0]].astype(np.float64)
    return np.ascontiguousarray(np.linalg.qr(directions.T)[0].T, dtype=np.float32)
