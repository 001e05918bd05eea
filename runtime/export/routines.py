"""The longer parts of NumPy, as plain Python. They are translated like any block's body."""

from __future__ import annotations

import math

import numpy as np

from ..language.kernels import dot, unchecked
from ..language.ports import Array


def fft_radix_2(z: Array, turns: Array) -> None:
    """The DFT in place, for a power of two. ``turns`` goes half way round the unit circle, clockwise."""
    mirror = 0
    for k in range(1, len(z)):
        bit = len(z) >> 1
        while mirror & bit:
            mirror, bit = mirror & ~bit, bit >> 1
        mirror = (mirror | bit) & (len(z) - 1)
        if k < mirror:
            z[k], z[mirror] = z[mirror], z[k]
    for stage in range(int(math.log2(len(z)))):
        half = 1 << stage
        for start in range(0, len(z), 2 * half):
            for k in range(half):
                odd = z[start + half + k] * turns[k * (len(turns) >> stage)]
                z[start + half + k] = z[start + k] - odd
                z[start + k] += odd


def fft_mixed_radix(z: Array, factors: Array, turns: Array) -> None:
    """Stockham's DFT in place, for a length with these factors. ``turns`` goes all the way round."""
    done, other = 1, np.empty_like(z)
    for radix in factors:
        left = len(z) // (done * radix)
        for k in range(done * radix):
            for j in range(left):
                total = 0j
                for r in range(radix):
                    total += z[((k % done) * radix + r) * left + j] * turns[r * k * left % len(z)]
                other[k * left + j] = total
        z[:] = other
        done *= radix


def unpack_real(spectrum: Array, turns: Array) -> None:
    """From the DFT of a real signal's pairs of samples, in all places but the last, to the signal's own."""
    last = len(spectrum) - 1
    spectrum[last] = spectrum[0]
    for k in range(last // 2 + 1):
        low, high = spectrum[k], spectrum[last - k].conjugate()
        even, odd = 0.5 * (low + high), -0.5j * turns[k] * (low - high)
        spectrum[k] = even + odd
        spectrum[last - k] = (even - odd).conjugate()


def pack_real(pairs: Array, spectrum: Array, turns: Array) -> None:
    """The reverse, conjugated and scaled so that a forward DFT finishes the inverse transform."""
    last = len(pairs)
    for k in range(last):
        low, high = spectrum[k], spectrum[last - k].conjugate()
        if k == 0:
            low, high = complex(low.real), complex(high.real)
        pairs[k] = (low + high + 1j * turns[k].conjugate() * (low - high)).conjugate() * (0.5 / last)


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    shortest, longest = min(len(a), len(v)), max(len(a), len(v))
    skipped = 0 if mode == "full" else shortest - 1 if mode == "valid" else (shortest - 1) // 2
    result = np.zeros(longest if mode == "same" else longest + shortest - 1 - 2 * skipped) * (a[0] * v[0] * 0)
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


def diff(a: Array) -> Array:
    return a[..., 1:] - a[..., :-1]


def argmax(a: Array) -> int:
    values, best = a.ravel(), 0
    for k in range(1, len(values)):
        if values[k] > values[best]:
            best = k
    return best


def argmin(a: Array) -> int:
    return argmax(-a)


@unchecked
def sort(a: Array) -> Array:
    result = a.copy()
    for k in range(1, len(result)):
        for j in range(k, 0, -1):
            if result[j - 1] <= result[j]:
                break
            result[j - 1], result[j] = result[j], result[j - 1]
    return result


def median(a: Array) -> float:
    ordered = sort(a.ravel())
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def outer(a: Array, b: Array) -> Array:
    return a.ravel()[:, None] * b.ravel()


def vdot(a: Array, b: Array) -> Array:
    return np.sum(np.conj(np.ravel(a)) * np.ravel(b))


def trace(a: Array) -> Array:
    total = a[0, 0]
    for k in range(1, min(a.shape)):
        total += a[k, k]
    return total


def solve(a: Array, b: Array) -> Array:
    """Gauss-Jordan elimination, with the largest pivot."""
    matrix, result = a * 1.0, b * (1.0 + 0 * a[0, 0])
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


def append(arr: Array, values: Array) -> Array:
    return np.concatenate((np.ravel(arr), np.ravel(values)))


def take(a: Array, indices: Array) -> Array:
    return np.ravel(a)[indices]


def rect(size: float, angle: float) -> complex:
    return complex(size * math.cos(angle), size * math.sin(angle))


def angle(z: complex) -> Array:
    return np.arctan2(np.imag(z), np.real(z))
