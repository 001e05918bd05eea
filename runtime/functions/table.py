"""The one table of what a block's body may call. The manual's list and a test of each entry come from it.

In an example, x is a number, k an integer, v and u vectors of 4, z a complex one, P a positive definite 3 x 3 matrix,
M is 2 x 3, and T is 2 x 3 x 4.
"""

from __future__ import annotations

import cmath
import math
import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import axes, layouts, products
from .writing import Form

ALWAYS, MOST_AXES = -1, 64
MANUAL = """# Functions in a block

A [block's methods](writing-blocks.md) may call these functions, and the methods of an array that have the same names.
Each is tested against NumPy, both compiled and [exported](exporting.md). A star marks those that have no form in C.

Reductions take `axis` and `keepdims`, and `np.var` and `np.std` take `ddof`. An axis, a mode or a subscript must be
written out in the call. In C, `np.linalg.lstsq` gives None for its residuals. numba compiles
[more of NumPy](https://numba.readthedocs.io/en/stable/reference/numpysupported.html), which is not tested here.

| Group | Functions |
| --- | --- |
"""


@dataclass(frozen=True)
class Entry:
    """A call with at most ``usual`` arguments, none of them named, is left to each engine, and not to ``form``."""

    name: str
    examples: tuple[str, ...]
    form: Form | None = None
    usual: int = ALWAYS
    exports: bool = True

    @property
    def function(self) -> Any:
        return eval(self.name, {"np": np, "math": math, "cmath": cmath})


def _one(name: str, form: Form | None, *examples: str, usual: int = ALWAYS, exports: bool = True) -> list[Entry]:
    """In an example, f stands for the function."""
    return [Entry(name, tuple(re.sub(r"\bf\b", name, text) for text in examples), form, usual, exports)]


def _own(home: str, names: str, *examples: str, exports: bool = True) -> list[Entry]:
    """Functions that each engine has its own version of."""
    return [e for name in names.split() for e in _one(f"{home}.{name}".lstrip("."), None, *examples, exports=exports)]


def _reductions(names: str, *examples: str, usual: int = 1, whole: str = "") -> list[Entry]:
    forms = {name: axes.reduction(getattr(np, name), whole) for name in names.split()}
    return [entry for name, form in forms.items() for entry in _one(f"np.{name}", form, *examples, usual=usual)]


def _matrices(name: str, *examples: str) -> list[Entry]:
    return _one(f"np.linalg.{name}", axes.on_matrices(getattr(np.linalg, name)), *examples)


BY_AXIS = "f(T, axis=1)", "f(M, -1, keepdims=True)"
RESHAPED = "T[:, ::2].reshape((2, 2, 2, 2))[0]", "M.reshape(3, 2, order='F')"
CONVERTED = "(v * 3).astype(int)", "(v > 0).astype(dtype=float)", "v.astype(complex, copy=False)", "v[k].astype(bool)"
OUTER = np.add, np.subtract, np.multiply
STACKED = "np.stack((P, P + 1))"
TABLE: dict[str, list[Entry]] = {
    "Arithmetic": [
        *_own(
            "np", "add subtract multiply divide floor_divide remainder fmod minimum maximum fmin fmax hypot", "f(v, u)"
        ),
        *_own("np", "arctan2 copysign less less_equal greater greater_equal equal not_equal", "f(v, u)"),
        *_own("np", "logical_and logical_or logical_xor", "f(v > 0, u > 0)"),
        *_own("np", "bitwise_and bitwise_or bitwise_xor left_shift right_shift", "f(k + 5, 2)"),
        *_own("np", "negative positive absolute square reciprocal sign conj real imag angle", "f(v)", "f(z)"),
        *_own("np", "fabs rint floor ceil trunc isnan isinf isfinite cbrt exp2 expm1 deg2rad rad2deg", "f(v)"),
        *_own("np", "radians degrees", "f(v)"),
        *_own("np", "logical_not invert", "f(v > 0)"),
        *_own("np", "power", "f(abs(v), u)"),
        *_one("np.clip", axes.clip, "f(v, -0.5, x)", "v.clip(min=0)", "a = v * 1; f(a, 0, 1, out=a); a", usual=3),
        *_one("np.isclose", axes.closeness(""), "f(v, u, atol=1)", "f(x, 0.5, 0.7)"),
        *_one("np.allclose", axes.closeness("np.all"), "f(v, v + x, atol=0.5)"),
        *_one("np.ndarray.astype", layouts.astype, *CONVERTED, usual=2),
        *_own("np", "where", "f(v > 0, v, x)"),
        *_own("np", "exp sqrt log sin cos tan sinh cosh tanh", "f(abs(v))", "f(z)"),
        *_own("np", "log2 log10 log1p arcsin arccos arctan arcsinh arctanh", "f(abs(v) / 9)"),
        *_own("np", "arccosh", "f(2 + abs(v))"),
        *_one("np.sinc", lambda x: axes.each("sine_over_angle({})", "np.float64", x), "f(np.r_[v, 0])"),
        *_one("np.round", axes.rounded, "f(v / 3, 2)", "f(z / 3, 1)", "f(x)", "v.round(decimals=1)"),
        *_one("np.around", axes.rounded, "f(v / 3, 2)"),
        *_one("np.nan_to_num", axes.nan_to_num, "f(np.sqrt(v), nan=x)"),
        *_one("np.interp", axes.interp, "f(v, np.sort(u), z)", "f(x, [-1, 0, 2], [3.0, 1.0, 5.0], right=0.0)"),
        *_one("np.polyval", axes.polyval, "f(v, z)", "f([1, 0, -2], x)"),
        *_one("np.finfo", axes.finfo, "f(float).eps * 1e16 + x"),
        *_own("math", "exp sqrt log log10 log2 log1p expm1 sin cos tan asin acos atan sinh cosh tanh", "f(abs(x) / 9)"),
        *_own("math", "erf erfc lgamma fabs floor ceil trunc isnan isinf isfinite asinh", "f(x)"),
        *_own("math", "atan2 hypot copysign pow", "f(x, 3.0)"),
        *_own("cmath", "exp sqrt log sin cos tan sinh cosh tanh phase", "f(z[0])"),
        *_own("", "abs int float bool complex", "f(x)"),
        *_own("", "min max pow", "f(x, 2.0)"),
        *_one("round", axes.rounded, "f(x)", "f(x / 3, 2)", usual=1),
    ],
    "Sums and other reductions": [
        *_reductions("sum prod mean", "f(T)", "T.sum(axis=(0, 2))", "f(z, 0)", *BY_AXIS),
        *_reductions("max min amax amin argmax argmin", "f(T)", *BY_AXIS),
        *_reductions("any all count_nonzero", "f(v > 0)", "f(T > 0, axis=1)"),
        *_reductions("median", "f(v)", *BY_AXIS, usual=ALWAYS, whole="median_of({})"),
        *_reductions("ptp", "f(v)", *BY_AXIS, usual=ALWAYS, whole="np.max({0}) - np.min({0})"),
        *_one("np.var", axes.spread(np.var, ""), "f(z)", "v.var(ddof=1)", *BY_AXIS),
        *_one("np.std", axes.spread(np.std, "np.sqrt"), "f(v, ddof=1)", *BY_AXIS),
        *_one("np.average", axes.average, "f(T, axis=2, weights=abs(v))"),
        *_one("np.percentile", axes.quantiles(100), "f(T, 30)", "f(v, [10, 75])", "f(T, 90, axis=1)"),
        *_one("np.quantile", axes.quantiles(1), "f(v, 0.8)"),
        *_one("np.linalg.norm", axes.norm, "f(z)", "f(T)", "f(v, 1)", "f(M, np.inf, 0)", "f(M, 2)", "f(T, axis=2)"),
        *_one("np.cumsum", axes.running(np.cumsum), "f(M)", "f(T, axis=1)", usual=1),
        *_one("np.cumprod", axes.running(np.cumprod), "f(v)", "f(M, 0)", usual=1),
        *_one("np.diff", layouts.diff, "f(v)", "f(T, 2, axis=1)", "f(M, prepend=x)"),
        *_own("", "sum len", "f(v)"),
        *_one("any", axes.over_items("any"), "f(v > 1)", "f([x > 0, k > 2])"),
        *_one("all", axes.over_items("all"), "f(v > -1)"),
    ],
    "Sorting and selecting": [
        *_one("np.sort", axes.sort, "f(v)", "f(T, axis=1)", "f(v[v < v.max()])[:1].sum()"),
        *_one("np.argsort", axes.argsort, "f(v)", "f(np.sign(T), axis=1, kind='stable')"),
        *_one("np.searchsorted", axes.searchsorted, "f(np.sort(v), u)", "f([0, 1, 1, 2], k, side='right')"),
        *_one("np.take", layouts.take, "f(M, k)", "f(T, np.array([2, 0]), axis=1)", "f(v, k + 3, mode='wrap')"),
        *_one("np.ix_", layouts.grid, "P[f([0, 2], [1, 0])]"),
        *_one("np.diag_indices", lambda size: f"return np.arange({size}), np.arange({size})", "P[f(3)]"),
        *_one("np.unravel_index", layouts.unravel_index, "f(np.argmax(T), T.shape)[1]"),
        *_one("np.meshgrid", layouts.meshgrid, "f(v, u[:3])[0]", "f(v, z, indexing='ij')[1]"),
        *_own("np", "triu_indices tril_indices", "P[f(3)]"),
        *_own("np", "flatnonzero", "f(v > 0).sum() + v[v > x].sum()"),
        *_own("np", "nonzero", "f(v > 0)[0].sum() + np.where(v > x)[0].sum()"),
    ],
    "Products and linear algebra": [
        *_one("np.matmul", products.matmul, "M @ P", "T @ v", "P @ T", "T.transpose(0, 2, 1) @ T[:1]", "M[0] @ T"),
        *_one("np.dot", products.dot, "f(v, z)", "f(T, v)", "M.dot(T)"),
        *_one("np.einsum", products.einsum, "f('mlk,k->ml', T, z)", "f('ml,mlk', M, T)", "f('...i,ij,...j', M, P, M)"),
        *_one("np.tensordot", products.tensordot, "f(M, T)", "f(T, P, axes=([1], [0]))"),
        *_one("np.inner", products.inner, "f(v, u)", "f(T, z)"),
        *_one("np.vecdot", products.vecdot, "f(z, T)"),
        *_one("np.trace", axes.trace, "f(P)", "f(M, 1)", f"f({STACKED}, axis1=1, axis2=2)"),
        *_one("np.kron", products.kron, "f(M, P)"),
        *_one("np.vdot", products.vdot, "f(z, v)", "f(z, z[::-1])", "f(M, M)"),
        *_own("np", "outer convolve correlate", "f(v, z)"),
        *(e for f in OUTER for e in _one(f"np.{f.__name__}.outer", axes.pairs(f), "f(v, z)", "f(M, v)")),
        *_matrices("solve", "f(P, z[:3])", f"f({STACKED}, T)"),
        *_matrices("inv", "f(P)", f"f({STACKED})"),
        *_matrices("cholesky", "f(P)"),
        *_matrices("det", "f(P)"),
        *_matrices("pinv", "f(M)", "f(T * z)"),
        *_one("np.linalg.lstsq", axes.lstsq, "f(T[0].T, v, rcond=None)[0]", "f(M, z[:2])[0]"),
        *_own("np.linalg", "eigvalsh matrix_rank cond", "f(P)", exports=False),
        *_own("np.linalg", "eigh svd qr", "abs(f(P)[0])", exports=False),
    ],
    "FFTs": [
        *_own("np.fft", "fft ifft rfft irfft", "f(v)", "f(T, 6, axis=1)"),
        *_one("np.fft.fftshift", layouts.centring(""), "f(M)"),
        *_one("np.fft.ifftshift", layouts.centring("-"), "f(M, axes=1)"),
    ],
    "Making and joining arrays": [
        *_own("np", "zeros ones", "f((2, 3), complex) + x"),
        *_own("np", "empty", "f((2, 3)).size * x"),
        *_own("np", "zeros_like ones_like", "f(M) + x"),
        *_own("np", "empty_like", "f(M).size * x"),
        *_own("np", "shape", "f(M)[1] * x"),
        *_one("np.size", lambda a: None if a.ndim else "return 1", "f(M) * x", "f(x) * x"),
        *_one("np.ndim", lambda a: f"return {a.ndim}", "f(M) * x"),
        *_own("np", "full", "f(3, x)", "f(3, x * 3, int)"),
        *_own("np", "full_like", "f(M, x)"),
        *_one("np.array", layouts.array(copies=True), "f([x, 2.0])", "f([v, z])", "f([[k], [1]], float)", usual=1),
        *_one("np.asarray", layouts.array(copies=False), "f([x, 2.0])", "f([M[j] * j for j in range(2)])", usual=1),
        *_own("np", "eye identity hanning hamming blackman", "f(3) * x"),
        *_one("np.arange", layouts.arange, "f(3) * x", "f(1, 4, dtype=float) * x", usual=3),
        *_one("np.linspace", layouts.linspace, "f(0, 1, 5) * x", "f(x, 2, 4, endpoint=False)"),
        *_one("np.copyto", lambda dst, src: f"{dst}[...] = {src}", "a = M * 1; f(a, v[:3]); a"),
        *_own("np", "concatenate", "f((v, z))", "f([M, P], axis=0)"),
        *_one("np.r_", layouts.joining(lambda piece: piece.with_axes(1), 0), "f[x, v[:-1], 0]"),
        *_one("np.c_", layouts.joining(layouts.as_column, -1), "f[v, u]"),
        *_one("np.hstack", layouts.joining(lambda piece: piece.with_axes(1), 1), "f((x, v))", "f([M, M])"),
        *_one("np.vstack", layouts.joining(lambda piece: piece.with_axes(2), 0), "f((P[0], M))"),
        *_one("np.column_stack", layouts.joining(layouts.as_column, 1), "f((M[:, 0], M))"),
        *_one("np.stack", layouts.stack, "f((v, z), axis=-1)", "f([M[j] * j for j in range(2)])"),
        *_one("np.block", layouts.block, "f([[P, M.T], [M, np.eye(2)]])", "f([v, x])"),
        *_one("np.append", layouts.append, "f(v, x)", "f(M, P, axis=0)"),
        *_one("np.insert", layouts.insert, "f(v, k, x)", "f(P, 1, M[0], axis=1)"),
        *_one("np.delete", layouts.delete, "f(v, k)", "f(T, -1, axis=1)"),
        *_one("np.pad", layouts.pad, "f(v, (1, 2))", "f(M, ((0, 0), (4, 1)), 'reflect')", "f(v, 2, constant_values=x)"),
        *_one("np.tile", layouts.tile, "f(v, 2)", "f(v, (2, 1))"),
        *_one("np.repeat", layouts.repeat, "f(v, 2)", "f(M, 2, axis=0)"),
        *_one("np.roll", axes.roll, "f(M, k)", "f(T, 1, axis=2)", "f(M, (1, k), (0, 1))", usual=2),
        *_own("np", "fill_diagonal", "A = P * 1; f(A, x); A"),
        *_one("np.diag", layouts.diag, "f(v)", "f(P)", "f(v, -1)"),
        *_one("np.triu", layouts.triangle(">="), "f(P, 1)"),
        *_one("np.tril", layouts.triangle("<="), "f(T)"),
    ],
    "Views": [
        *_own("np", "transpose copy ascontiguousarray", "f(T)"),
        *_one("np.ravel", layouts.ravel, "f(T)", "M.ravel('F')", usual=1),
        *_one("np.ndarray.flatten", layouts.flatten, "T.flatten()", "M.flatten(order='F')", usual=1),
        *_one("np.reshape", layouts.reshape, "f(T, (4, -1))", "T.T.reshape(2, -1)", *RESHAPED, usual=MOST_AXES),
        *_one("np.flip", layouts.flip, "f(M)", "f(T, axis=1)"),
        *_one("np.fliplr", lambda m: layouts.flip(m, 1), "f(M)"),
        *_one("np.flipud", lambda m: layouts.flip(m, 0), "f(M)"),
        *_one("np.moveaxis", layouts.moveaxis, "f(T, 0, -1)"),
        *_one("np.swapaxes", layouts.swapaxes, "T.swapaxes(1, 2)"),
        *_one("np.expand_dims", layouts.expand_dims, "f(M, 1)"),
        *_one("np.squeeze", layouts.squeeze, "f(T[:1], axis=0)"),
        *_one("np.atleast_1d", lambda a: f"return {a.with_axes(1)}", "f(x)"),
        *_one("np.atleast_2d", lambda a: f"return {a.with_axes(2)}", "f(v)"),
        *_one("np.diagonal", layouts.diagonal, "P.diagonal()", "f(M, 1)"),
        *_own("np", "broadcast_to", "f(v, (2, 4))"),
        *_own("np.lib.stride_tricks", "sliding_window_view", "f(v, 2)"),
    ],
}
FORMS = {entry.function: entry for entries in TABLE.values() for entry in entries if entry.form}
# Those that an array also has as a method, with the same meaning. Its own sort works in place.
METHODS = {name: FORMS[f] for name in dir(np.ndarray) if name != "sort" and (f := vars(np).get(name)) in [*FORMS]}
METHODS |= {name: FORMS[getattr(np.ndarray, name)] for name in ("flatten", "astype")}


HALF_PRECISION = "gives truth values to a function that NumPy then computes in 16 bits. Use .astype(float)"
TRUTH_OR_NUMBER = "takes min() or max() of a truth value and a number, so Python may give either kind. Use int(...)"


def is_in_half_precision(function: Any) -> bool:
    """On truth values alone."""
    try:
        return function.resolve_dtypes((*[np.dtype(bool)] * function.nin, None))[-1] == np.float16
    except (AttributeError, TypeError):
        return False


def manual() -> str:
    rows = (
        f"| {group} | {', '.join(f'`{entry.name}`' + (' *' if not entry.exports else '') for entry in entries)} |\n"
        for group, entries in TABLE.items()
    )
    return MANUAL + "".join(rows)


if __name__ == "__main__":
    sys.stdout.buffer.write(manual().encode())
