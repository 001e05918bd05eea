"""The FFT, as plain Python. It is translated like any block's body."""

from __future__ import annotations

import math

import numpy as np

from ..language.ports import Array


def fft_radix_2(z: Array, turns: Array, mirrors: Array) -> None:
    """The DFT in place, for a power of two. ``turns`` goes half way round the unit circle, clockwise."""
    for k in range(len(z)):
        mirror = mirrors[k]
        if k < mirror:
            z[k], z[mirror] = z[mirror], z[k]
    stages = int(math.log2(len(z)))
    for pair in range(len(z) // 2 if stages % 2 else 0):
        z[2 * pair], z[2 * pair + 1] = z[2 * pair] + z[2 * pair + 1], z[2 * pair] - z[2 * pair + 1]
    for stage in range(stages % 2, stages, 2):  # two at a time, which halves the loads and stores
        quarter = 1 << stage
        for k in range(quarter):
            once, twice = turns[k * (len(turns) >> (stage + 1))], turns[k * (len(turns) >> stage)]
            thrice = once * twice
            for group in range(len(z) >> (stage + 2)):
                a = 4 * quarter * group + k
                b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
                first, second, third, fourth = z[a], z[b] * twice, z[c] * once, z[d] * thrice
                even, odd, outer, inner = first + second, first - second, third + fourth, third - fourth
                inner = complex(inner.imag, -inner.real)
                z[a], z[b], z[c], z[d] = even + outer, odd + inner, even - outer, odd - inner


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
    spectrum[0], spectrum[last] = spectrum[0].real, spectrum[last].real  # with +0, so that the angle is π, not -π


def pack_real(pairs: Array, spectrum: Array, turns: Array) -> None:
    """The reverse, conjugated and scaled so that a forward DFT finishes the inverse transform."""
    last = len(pairs)
    for k in range(last):
        low, high = spectrum[k], spectrum[last - k].conjugate()
        if k == 0:
            low, high = complex(low.real), complex(high.real)
        pairs[k] = (low + high + 1j * turns[k].conjugate() * (low - high)).conjugate() * (0.5 / last)
