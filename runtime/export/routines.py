"""What numba has and C lacks, as plain Python. Each is translated like any block's body."""

from __future__ import annotations

import math

import numpy as np

from ..functions.routines import diagonal_of, stable_order
from ..language.kernels import dot, squared_norm
from ..language.ports import Array

MOST_SWEEPS, ORTHOGONAL = 30, 1e-15


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    shortest, longest = min(len(a), len(v)), max(len(a), len(v))
    skipped = 0 if mode == "full" else shortest - 1 if mode == "valid" else (shortest - 1) // 2
    result = np.zeros(longest if mode == "same" else longest + shortest - 1 - 2 * skipped, (a[0] * v).dtype)
    for k in range(len(result)):
        for j in range(max(k + skipped - len(a) + 1, 0), min(k + skipped + 1, len(v))):
            result[k] += v[j] * a[k + skipped - j]
    return result


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    if len(a) < len(v):
        return np.conj(convolve(v, np.conj(a[::-1]), mode))[::-1]
    return convolve(a, np.conj(v[::-1]), mode)


def add_correlation(out: Array, taps: Array, x: Array) -> None:
    for i in range(len(out)):
        out[i] += dot(taps, x[i:])


def dots_into(out: Array, vectors: Array, rows: Array) -> None:
    for row in range(len(rows)):
        out[..., row] = vectors @ rows[row]


def cumsum(a: Array) -> Array:
    result = a.ravel() * 1
    for k in range(1, len(result)):
        result[k] += result[k - 1]
    return result


def cumprod(a: Array) -> Array:
    result = a.ravel() * 1
    for k in range(1, len(result)):
        result[k] *= result[k - 1]
    return result


def argmax(a: Array) -> int:
    """The first NaN counts as the largest."""
    values, best = a.ravel(), 0
    for k in range(1, len(values)):
        if not values[k] <= values[best] and values[best] == values[best]:
            best = k
    return best


def argmin(a: Array) -> int:
    return argmax(-1 * a)


def sort(a: Array) -> Array:
    return a[stable_order(a)]


def outer(a: Array, b: Array) -> Array:
    return a.ravel()[:, None] * b.ravel()


def vdot(a: Array, b: Array) -> Array:
    return np.sum(np.conj(np.ravel(a)) * np.ravel(b))


def solve(a: Array, b: Array) -> Array:
    """Gauss-Jordan elimination, with the largest pivot."""
    matrix, result = a * 1.0, b * np.ones_like(a[0, 0] * 1.0)
    for column in range(len(matrix)):
        best = column + np.argmax(np.abs(matrix[column:, column]))
        pivot, row, side = matrix[best, column], matrix[best].copy(), result[best] * 1
        matrix[best], result[best] = matrix[column], result[column]
        matrix[column], result[column] = row / pivot, side / pivot
        for other in range(len(matrix)):
            if other != column:
                result[other] -= matrix[other, column] * result[column]
                matrix[other] -= matrix[other, column] * matrix[column]
    return result


def inv(a: Array) -> Array:
    return solve(a, np.eye(len(a)))


def det(a: Array) -> complex:
    matrix, result = a * 1.0, np.ones_like(a[0, 0] * 1.0)
    for column in range(len(matrix)):
        best = column + np.argmax(np.abs(matrix[column:, column]))
        row = matrix[best].copy()
        matrix[best], result = matrix[column], result * (row[column] if best == column else -row[column])
        for other in range(column + 1, len(matrix)):
            if row[column] != 0:
                matrix[other] -= matrix[other, column] / row[column] * row
    return result


def cholesky(a: Array) -> Array:
    lower = np.zeros_like(a * 1.0)
    for row in range(len(a)):
        for column in range(row + 1):
            left = a[row, column] - np.sum(lower[row, :column] * np.conj(lower[column, :column]))
            lower[row, column] = math.sqrt(left.real) if row == column else left / lower[column, column]
    return lower


def orthogonalised(a: Array) -> tuple[Array, Array]:
    """One-sided Jacobi rotations. Gives (a V)ᵀ, whose rows are orthogonal, and Vᵀ."""
    columns = a.T * 1.0
    turns = np.eye(len(columns)) + np.zeros_like(columns[0, 0])
    for _ in range(MOST_SWEEPS):
        is_done = True
        for p in range(len(columns)):
            for q in range(p):
                first, second, cross = (
                    squared_norm(columns[p]),
                    squared_norm(columns[q]),
                    np.vdot(columns[p], columns[q]),
                )
                if abs(cross) > ORTHOGONAL * math.sqrt(first * second):
                    is_done, gap = False, (second - first) / (2 * abs(cross))
                    slope = math.copysign(1.0, gap) / (abs(gap) + math.hypot(1.0, gap))
                    cosine, phase = 1 / math.hypot(1.0, slope), np.conj(cross) / abs(cross)
                    for rows in (columns, turns):
                        one, other = cosine * rows[p], cosine * phase * rows[q]
                        rows[p], rows[q] = one - slope * other, other + slope * one
        if is_done:
            break
    return columns, turns


def least_squares(a: Array, rcond: float) -> tuple[Array, int, Array]:
    """The pseudo-inverse, the rank and the singular values."""
    if len(a) < a.shape[1]:  # of so many columns some would shrink towards 0, for ever
        inverse, rank, sizes = _least_squares_of_tall(np.conj(a.T), rcond)
        return np.conj(inverse.T), rank, sizes
    return _least_squares_of_tall(a, rcond)


def _least_squares_of_tall(a: Array, rcond: float) -> tuple[Array, int, Array]:
    columns, turns = orthogonalised(a)
    sizes = np.linalg.norm(columns, axis=1)
    counts = sizes > rcond * sizes.max()
    scaled = np.conj(columns) * (counts / np.where(counts, sizes**2, 1.0))[:, None]
    return turns.T @ scaled, np.sum(counts), np.sort(sizes)[::-1]


def pinv(a: Array) -> Array:
    return least_squares(a, 1e-15)[0]


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, None, int, Array]:
    """It gives no residuals, because their number depends on the rank."""
    eps = np.finfo(float).eps
    limit = eps * max(a.shape) if rcond is None else rcond
    inverse, rank, sizes = least_squares(a, eps / 2 if limit <= 0 or limit >= 1 else limit)  # as LAPACK reads it
    return inverse @ b, None, rank, sizes


def fill_diagonal(a: Array, val: Array) -> None:
    diagonal_of(a)[:] = val


def rect(size: float, angle: float) -> complex:
    return complex(size * math.cos(angle), size * math.sin(angle))


def angle(z: complex, deg: bool = False) -> Array:
    radians = np.arctan2(np.imag(z), np.real(z))
    return np.rad2deg(radians) if deg else radians
