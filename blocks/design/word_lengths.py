"""Coefficients for a short word: rounding them, what that costs, and second-order sections that suit it."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ...runtime import Array, require

SHORT_WORD = 16  # the products of longer words could overflow a sum of 64 bits
FREQUENCIES, LOWEST_ANGLE = 512, 1e-5
USUAL_LEVEL = 0.1  # of full scale: the input's RMS, against which the noise of rounding counts
SWAP_REACH, MOST_PASSES, MOST_ARRANGED = 4, 8, 32


def words(values: Array | int, bits: int) -> Array:
    return np.asarray(values, np.int16 if bits <= SHORT_WORD else np.int32)


def least_shift(coefficients: Array, bits: int) -> int:
    """With it, they fit words w that stand for w 2^(shift - bits + 1)."""
    options = (np.round(np.ldexp(coefficients, bits - 1 - shift)) for shift in itertools.count())
    return next(
        k for k, found in enumerate(options) if -(2 ** (bits - 1)) <= found.min() <= found.max() < 2 ** (bits - 1)
    )


def quantised(coefficients: Array, bits: int) -> tuple[Array, int]:
    """As words, and their shift."""
    shift = least_shift(coefficients, bits)
    require(shift < bits, f"a coefficient of {np.abs(coefficients).max():.3g} is too large for a word of {bits} bits.")
    return words(np.round(np.ldexp(coefficients, bits - 1 - shift)), bits), shift


def as_rows(sos: Array) -> Array:
    """b0, b1, b2, -a1 and -a2 for each section, as firmware holds them."""
    return sos[:, [0, 1, 2, 4, 5]] * [1, 1, 1, -1, -1] / sos[:, 3:4]


def as_fractions(rows: Array) -> tuple[Array, Array]:
    """The numerators and the denominators of such rows."""
    return rows[:, :3], np.insert(-rows[:, 3:], 0, 1, axis=1)


def _angles(*polynomials: Array) -> Array:
    """Where to look at a response: all over, and at each pole and zero."""
    roots = [np.roots(row) for rows in polynomials for row in rows]
    spread = np.linspace(0, np.pi, FREQUENCIES), np.geomspace(LOWEST_ANGLE, np.pi, FREQUENCIES)
    return np.unique(np.concatenate([*spread, *(np.abs(np.angle(found)) for found in roots)]))


def _values(polynomials: Array, angles: Array) -> Array:
    return polynomials @ np.exp(-1j * np.outer(np.arange(polynomials.shape[1]), angles))


def response_error_db(exact: tuple[Array, Array], rounded: tuple[Array, Array]) -> float:
    """The largest difference between two cascades of (numerators, denominators), against the first one's peak."""
    angles = _angles(*exact)
    with np.errstate(all="ignore"):
        wanted, found = ((_values(b, angles) / _values(a, angles)).prod(axis=0) for b, a in (exact, rounded))
        return float(
            20
            * np.log10(np.nan_to_num(np.abs(found - wanted).max() / (np.abs(wanted).max() + 1e-300), nan=1.0) + 1e-300)
        )


def arranged(rows: Array, bits: int) -> Array:
    """The same filter, with its poles and zeros in the order that leaves the least error, by swapping near ones.

    Up to each section but the last, the largest gain is 1. So no sine clips inside, and none is needlessly small.
    """
    if not rows[:, :3].any(axis=1).all():
        return rows
    angles = _angles(*as_fractions(rows))
    powers, widths = np.exp(-1j * np.outer(np.arange(3), angles)), np.gradient(angles) / np.pi

    def scaled(candidate: Array) -> Array:
        numerators, denominators = as_fractions(candidate)
        peaks = np.abs(np.cumprod(numerators @ powers / (denominators @ powers), axis=0)).max(axis=1)[:-1]
        gains = np.append(1, peaks) / np.append(peaks, 1)
        return np.hstack([numerators * gains[:, None], candidate[:, 3:]])

    def error(candidate: Array) -> float:
        """From rounding the coefficients, and from cutting each section's sum down, which also leaves an offset."""
        step = 2.0 ** (least_shift(candidate, bits) + 1 - bits)
        (b, a), (rounded_b, rounded_a) = map(as_fractions, (candidate, np.round(candidate / step) * step))
        with np.errstate(all="ignore"):
            onwards = np.cumprod((b @ powers / (a @ powers))[::-1], axis=0)[::-1]
            off = np.abs((rounded_b @ powers / (rounded_a @ powers)).prod(axis=0) - onwards[0]) ** 2
        from_sums = np.vstack([onwards[1:], np.ones(len(angles))]) / (a @ powers)
        noise = (np.abs(from_sums) ** 2 @ widths).sum() / 12 + abs(from_sums[:, 0].sum()) ** 2 / 4
        return float(np.nan_to_num(USUAL_LEVEL**2 * off.mean(), nan=math.inf) + noise * 4.0 ** (1 - bits))

    best = scaled(rows)
    least, count = error(best), len(rows) if len(rows) <= MOST_ARRANGED else 0
    pairs = [[i, j] for i in range(count) for j in range(i + 1, min(i + 1 + SWAP_REACH, count))]
    for _ in range(MOST_PASSES):
        before = least
        for pair, columns in itertools.product(pairs, (slice(None), slice(3), slice(3, None))):
            swapped = best.copy()
            swapped[pair, columns] = best[pair[::-1], columns]
            if (found := error(swapped := scaled(swapped))) < least:
                best, least = swapped, found
        if least == before:
            break
    return best
