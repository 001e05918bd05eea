"""NumPy's FFTs, from the routines and from tables of their turns. Importing it adds them to the library."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..language import kernels
from . import fft_routines as routines
from . import numbers as n
from .arrays import Lazy, Tensor, View, indexed, transposed
from .form import COMPLEX, REAL, Type
from .library import LIBRARY, Entry, fixed
from .numbers import ZERO, number

if TYPE_CHECKING:
    from .expressions import Expressions

NORMS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # a forward transform is divided by size ** this
EVEN, ODD = slice(None, None, number(2)), slice(number(1), None, number(2))


def _turns(here: Expressions, size: int, count: int) -> View:
    return here.module.table(np.exp(-2j * np.pi * np.arange(count) / size), f"turns_of_{size}")


def _factors(size: int) -> list[int]:
    least = next((factor for factor in range(2, size + 1) if size % factor == 0), None)
    return [least, *_factors(size // least)] if least else []


def _transform(here: Expressions, z: View, turns: View | None = None) -> None:
    """In place. A power of two can use the ``turns`` of a longer transform."""
    (size,) = z.fixed_shape()
    if size & (size - 1):
        factors = here.module.table(np.array(_factors(size)), f"factors_of_{size}")
        here.call(routines.fft_mixed_radix, (z, factors, _turns(here, size, size)), {})
    elif size > 1:
        mirrors = here.module.table(
            np.arange(size).reshape([2] * (size.bit_length() - 1)).T.ravel(), f"mirrors_of_{size}"
        )
        here.call(routines.fft_radix_2, (z, turns or _turns(here, size, size // 2), mirrors), {})


def _resized(here: Expressions, values: Tensor, size: int) -> Tensor:
    """Cut, or padded with zeros."""
    (length,) = values.fixed_shape()
    if length >= size:
        return indexed(values, slice(number(size)))
    padded = here.body.temporary(values.type, (number(size),), "padded")
    here.body.store(indexed(padded, slice(number(length))), values)
    here.body.store(indexed(padded, slice(number(length), None)), ZERO)
    return padded


def _fft(here: Expressions, out: View, values: Tensor, size: int) -> None:
    here.body.store(out, _resized(here, values, size))
    _transform(here, out)


def _ifft(here: Expressions, out: View, values: Tensor, size: int) -> None:
    _fft(here, out, here.body.mapped(n.conjugate, values), size)
    here.body.store(out, here.body.mapped(lambda z: n.multiply(n.conjugate(z), number(1 / size)), out))


def _rfft(here: Expressions, out: View, values: Tensor, size: int) -> None:
    if size % 2:
        _fft(here, whole := here.body.temporary(COMPLEX, (number(size),)), values, size)
        here.body.store(out, _resized(here, whole, size // 2 + 1))
        here.body.assign(out.at((ZERO,)), n.real(out.at((ZERO,))))
        return
    signal, pairs, turns = _resized(here, values, size), indexed(out, slice(number(-1))), _turns(here, size, size // 2)
    here.body.store(pairs, here.body.mapped(n.rectangular, indexed(signal, EVEN), indexed(signal, ODD)))
    _transform(here, pairs, turns)
    here.call(routines.unpack_real, (out, turns), {})


def _irfft(here: Expressions, out: View, values: Tensor, size: int) -> None:
    spectrum = here.body.mapped(lambda z: n.converted(z, COMPLEX), values) if values.type != COMPLEX else values
    spectrum = _resized(here, spectrum, size // 2 + 1)
    if size % 2:
        both = Lazy.of(spectrum.shape, lambda k: n.multiply(spectrum.at(k), n.select(k[0], number(2.0), number(1.0))))
        _ifft(here, whole := here.body.temporary(COMPLEX, (number(size),)), both, size)
        here.body.store(out, here.body.mapped(n.real, whole))
        return
    pairs, turns = here.body.temporary(COMPLEX, (number(size // 2),), "pairs"), _turns(here, size, size // 2)
    here.call(routines.pack_real, (pairs, spectrum, turns), {})
    _transform(here, pairs, turns)
    here.body.store(indexed(out, EVEN), here.body.mapped(n.real, pairs))
    here.body.store(indexed(out, ODD), here.body.mapped(lambda z: n.negative(n.imag(z)), pairs))


def _along_an_axis(transform: Callable[..., None], result: Type) -> Entry:
    def form(here: Expressions, a: Any, n: Any = None, axis: Any = number(-1), norm: str | None = None) -> Any:
        tensor = here.body.as_array(a)
        order = list(range(len(tensor.shape)))
        order.append(order.pop(fixed(axis, "an axis")))
        rows = transposed(tensor, order)
        length = rows.fixed_shape()[-1]
        size = fixed(n, "a length") or (2 * length - 2 if transform is _irfft else length)
        out = here.body.temporary(result, (*rows.shape[:-1], number(size // 2 + 1 if transform is _rfft else size)))
        with here.body.loops(rows.shape[:-1]) as index:
            transform(here, indexed(out, index), indexed(rows, index), size)
        whole = transposed(out, np.argsort(order).tolist())
        power = NORMS[norm] if transform in (_ifft, _irfft) else -NORMS[norm]
        return LIBRARY[np.multiply](here, whole, number(size**power)) if power else whole

    return form


LIBRARY |= {
    np.fft.fft: _along_an_axis(_fft, COMPLEX),
    np.fft.ifft: _along_an_axis(_ifft, COMPLEX),
    np.fft.rfft: _along_an_axis(_rfft, COMPLEX),
    np.fft.irfft: _along_an_axis(_irfft, REAL),
    kernels.rfft_into: lambda here, spectrum, signal: _rfft(here, spectrum, signal, *signal.fixed_shape()),
    kernels.irfft_into: lambda here, signal, spectrum: _irfft(here, signal, spectrum, *signal.fixed_shape()),
}
