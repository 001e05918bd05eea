"""What Python's, NumPy's and the runtime's functions mean for terms and tensors.

Each entry takes the function that is being translated, and then the call's own arguments.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..errors import is_ours
from ..functions import table, writing
from ..functions.routines import diagonal_of
from ..language import kernels
from . import numbers as n
from . import routines
from .arrays import Lazy, Shape, Tensor, View, indexed, shape_of, strides_for, transposed
from .body import common_type
from .form import BOOL, COMPLEX, INT, REAL, Kind, Term, Type, Untranslatable
from .numbers import ONE, ZERO, number
from .objects import NotConstant, lowered
from .selections import places_of

if TYPE_CHECKING:
    from .expressions import Expressions

Entry = Callable[..., Any]
LIBRARY: dict[Any, Entry] = {}
IN_LIBM = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
atanh hypot erf erfc lgamma fabs fmod fmin fmax copysign isnan isinf isfinite"""
BITWISE = {"and": "&", "or": "|", "xor": "^"}
ORDERS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LINEAR_ALGEBRA = ("solve", "inv", "det", "cholesky", "pinv", "lstsq")
ROUNDINGS = ("floor", "ceil", "trunc")


def entry(*functions: Any) -> Callable[[Entry], Entry]:
    def register(form: Entry) -> Entry:
        LIBRARY.update(dict.fromkeys(functions, form))
        return form

    return register


def fixed(value: Any, what: str) -> Any:
    try:
        return lowered(value)
    except NotConstant:
        raise Untranslatable(f"needs {what} that is fixed, and this one changes as it runs") from None


def _elementwise(function: Callable[..., Term], count: int) -> Entry:
    def form(here: Expressions, *operands: Any, out: Any = None, where: Any = None) -> Any:
        result, out = here.body.mapped(function, *operands[:count]), operands[count] if operands[count:] else out
        out = here.body.in_memory(out) if isinstance(out, Tensor) else out
        if where is not None:
            result = here.body.mapped(n.select, where, result, out)
        if out is not None:
            here.body.store(out, result)
        return result if out is None else out

    return form


def _cast(wanted: Type) -> Entry:
    return _elementwise(lambda value: n.converted(value, wanted), 1)


def _part(function: Callable[[Term], Term]) -> Entry:
    def form(here: Expressions, a: Any) -> Any:
        found = here.body.mapped(function, a)
        return replace(found, is_stand_in=True) if isinstance(found, Lazy) else found

    return form


def _rounded(name: str, to_integer: bool) -> Callable[[Term], Term]:
    def rounded(value: Term) -> Term:
        whole = value if value.type.is_whole else n.libm(name, value)
        return n.converted(whole, INT) if to_integer else whole

    return rounded


def _added(here: Expressions, *operands: Any, **named: Any) -> Any:
    """No built-in block goes by the sign of a zero."""

    def add(a: Term, b: Term) -> Term:
        if a.type.kind is b.type.kind is Kind.BOOL:
            raise Untranslatable(
                "adds two truth values, which NumPy takes for 'or'. Convert one with int(...), or use |"
            )
        return n.add(a, b, drops_zero=not here.function or is_ours(here.function.__module__))

    return _elementwise(add, 2)(here, *operands, **named)


def _fmod(a: Term, b: Term) -> Term:
    """Of integers it is an integer, and 0 where libm's would be NaN."""
    if not (a.type.is_whole and b.type.is_whole):
        return n.libm("fmod", a, b)
    a, b = n.converted(a, INT), n.converted(b, INT)
    return n.multiply(n.sign(a), n.remainder(n.absolute(a), n.absolute(b)))


def _reciprocal(a: Term) -> Term:
    if a.type.is_whole:
        raise Untranslatable("takes np.reciprocal of an integer, which NumPy cuts to an integer. Write 1 / a")
    return n.divide(ONE, a)


def _of_reals(name: str, *operands: Term) -> Term:
    if any(one.type.kind is Kind.COMPLEX for one in operands):
        raise Untranslatable(f"gives a complex number to math.{name}, which drops its imaginary part. Use NumPy's")
    return n.libm(name, *operands)


def _where(here: Expressions, condition: Any, *choices: Any) -> Any:
    return here.body.mapped(n.select, condition, *choices) if choices else places_of(here.body, condition)


def _keeping_truth(form: Entry) -> Entry:
    """From arrays of truth values, NumPy gives truth values, and not the integers 0 and 1."""

    def kept(here: Expressions, *operands: Any, **named: Any) -> Any:
        result = form(here, *operands, **named)
        are_truths = all(isinstance(one, Term | Tensor) and one.type.kind is Kind.BOOL for one in operands)
        return here.body.mapped(n.truth, result) if are_truths and isinstance(result, Lazy) else result

    return kept


ELEMENTWISE: dict[Any, Callable[..., Term]] = {
    np.subtract: n.subtract, np.multiply: n.multiply, np.divide: n.divide, np.power: n.power,
    np.floor_divide: n.floor_divide, np.remainder: n.remainder, np.negative: n.negative, np.positive: lambda a: a,
    np.absolute: n.absolute, np.sign: n.sign, np.minimum: n.smallest, np.maximum: n.largest, np.conj: n.conjugate,
    np.left_shift: n.shift_left, np.right_shift: n.shift_right, np.invert: n.invert, np.logical_not: n.negation,
    np.logical_xor: lambda a, b: n.compare("!=", n.truth(a), n.truth(b)),
    **dict.fromkeys((np.deg2rad, np.radians), lambda a: n.multiply(a, number(math.pi / 180))),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda a: n.multiply(a, number(180 / math.pi))),
    np.square: lambda a: n.power(a, number(2)), np.reciprocal: _reciprocal,
    np.rint: _rounded("rint", False), **{getattr(np, name): _rounded(name, False) for name in ROUNDINGS},
    **{f: functools.partial(n.logical, s) for f, s in {np.logical_and: "&&", np.logical_or: "||"}.items()},
    **{getattr(np, f"bitwise_{name}"): functools.partial(n.bitwise, symbol) for name, symbol in BITWISE.items()},
    **{getattr(np, name): functools.partial(n.compare, s) for name, s in zip(ORDERS, n.COMPARISONS, strict=True)},
    **{getattr(np, name): functools.partial(n.libm, name) for name in IN_LIBM.split() if hasattr(np, name)},
    np.fmod: _fmod,
}  # fmt: skip
LIBRARY |= {ufunc: _elementwise(function, ufunc.nin) for ufunc, function in ELEMENTWISE.items()}
LIBRARY |= {f: _keeping_truth(LIBRARY[f]) for f in (np.multiply, np.minimum, np.maximum, np.absolute)}
LIBRARY |= {
    getattr(math, name): _elementwise(functools.partial(_of_reals, name), 2)
    for name in (*IN_LIBM.split(), "pow")
    if hasattr(math, name)
}
LIBRARY |= {getattr(math, name): _elementwise(_rounded(name, True), 1) for name in ROUNDINGS}
LIBRARY |= {
    getattr(cmath, name): _elementwise(lambda z, name=name: n.libm(name, n.converted(z, COMPLEX)), 1)
    for name in n.COMPLEX_FUNCTIONS
    if hasattr(cmath, name)
}
LIBRARY |= {
    kind: _cast(Type.of(kind))
    for kind in (bool, int, float, *set(np.sctypeDict.values()))
    if np.dtype(cast(Any, kind)).kind in "biuf"
}
LIBRARY |= {
    float: lambda here, value: number(float(value)) if isinstance(value, str) else _cast(REAL)(here, value),
    np.add: _added, abs: LIBRARY[np.absolute], pow: LIBRARY[np.power],
    round: lambda here, value: _rounded("rint", True)(value),
    np.real: _part(n.real), np.imag: _part(n.imag), np.where: _where,
    complex: _elementwise(n.rectangular, 2), np.complex128: _cast(COMPLEX),
    divmod: lambda here, a, b: (n.floor_divide(a, b), n.remainder(a, b)),
    math.log: lambda here, x, *base: functools.reduce(n.divide, [_of_reals("log", one) for one in (x, *base)]),
}  # fmt: skip
ROUTINES: dict[Any, Any] = {
    **{getattr(np.linalg, name): getattr(routines, name) for name in LINEAR_ALGEBRA},
    kernels.add_correlation: routines.add_correlation, kernels.dots_into: routines.dots_into,
    cmath.rect: routines.rect, cmath.phase: routines.angle,
    **{getattr(np, name): function for name, function in vars(routines).items() if name in dir(np) and name[0] != "_"},
}  # fmt: skip


def _routine(own: Any) -> Entry:
    def form(here: Expressions, *arguments: Any, **named: Any) -> Any:
        return here.call(own, [here.body.as_array(one) if isinstance(one, tuple) else one for one in arguments], named)

    return form


LIBRARY |= {known_as: _routine(own) for known_as, own in ROUTINES.items()}


@entry(np.clip)
def _clip(here: Expressions, a: Any, low: Any = None, high: Any = None) -> Any:
    for bound, limit in ((low, n.largest), (high, n.smallest)):
        a = a if bound is None else here.body.mapped(limit, a, bound)
    return LIBRARY[np.positive](here, a)


def _tensor(here: Expressions, value: Any) -> Tensor:
    array = here.body.as_array(value)
    return array if isinstance(array, Tensor) else here.body.as_array((array,))


@entry(len)
def _length(here: Expressions, value: Any) -> Term:
    if isinstance(value, tuple | str):
        return number(len(value))
    return value.shape[0] if isinstance(value, Tensor) else here.steps_of(value).length


LIBRARY |= {
    np.shape: lambda here, a: shape_of(a),
    np.ndim: lambda here, a: number(len(shape_of(a))),
    np.size: lambda here, a: a.size if isinstance(a, Tensor) else ONE,
    np.transpose: lambda here, a, *axes: transposed(a, np.ravel(fixed(axes, "an axis")).tolist()) if shape_of(a) else a,
    np.copy: lambda here, a: here.body.stored(a) if shape_of(a) else a,
    tuple: lambda here, items: tuple(here.items_of(items)),
}


def _as_shape(given: Any) -> Shape:
    sizes = given if isinstance(given, tuple) else (given,)
    return tuple(n.within(size, 0) for size in sizes)


def _type(dtype: Any, otherwise: Type) -> Type:
    return otherwise if dtype is None else Type.of(dtype)


def dtype_of(value: Any) -> np.dtype:
    return np.dtype((bool, int, np.float32, float, complex)[value.type.kind])


@entry(np.full)
def _full(here: Expressions, shape: Any, fill_value: Term, dtype: Any = None) -> Any:
    value = here.body.held(n.converted(fill_value, _type(dtype, fill_value.type)))
    return Lazy.of(_as_shape(shape), lambda _: value) if shape != () else value


for _new, _like, _value in (
    (np.zeros, np.zeros_like, ZERO),
    (np.ones, np.ones_like, ONE),
    (np.empty, np.empty_like, ZERO),
):
    LIBRARY[_new] = lambda here, shape, dtype=float, value=_value: _full(here, shape, value, dtype)
    LIBRARY[_like] = lambda here, a, dtype=None, value=_value: _full(here, shape_of(a), value, dtype or dtype_of(a))


LIBRARY[np.full_like] = lambda here, a, value, dtype=None: _full(here, shape_of(a), value, dtype or dtype_of(a))
LIBRARY[np.ndarray.flatten] = lambda here, a: here.body.stored(_flat(here, a))
LIBRARY[np.nonzero] = _where
LIBRARY[np.flatnonzero] = lambda here, a: _where(here, _flat(here, a))[0]


@entry(diagonal_of)
def _diagonal(here: Expressions, a: Tensor) -> View:
    matrix = here.body.in_memory(a)
    return replace(matrix, shape=(n.minimum(*matrix.shape),), strides=(sum(matrix.strides),))


@entry(np.lib.stride_tricks.sliding_window_view)
def _windows(here: Expressions, x: Tensor, window_shape: Term) -> View:
    vector = here.body.in_memory(x)
    (length,) = vector.shape
    return replace(
        vector, shape=(n.add(n.subtract(length, window_shape), ONE), window_shape), strides=2 * vector.strides
    )


@entry(np.broadcast_to)
def _broadcast(here: Expressions, array: Any, shape: Any) -> View:
    plain, sizes = here.body.in_memory(_tensor(here, array)), _as_shape(shape)
    strides = [0 if n.known(size) == 1 else stride for size, stride in zip(plain.shape, plain.strides, strict=True)]
    return replace(plain, shape=sizes, strides=(*[0] * len(sizes), *strides)[-len(sizes) :])


@entry(np.asarray, np.ascontiguousarray)
def _as_array(here: Expressions, a: Any, dtype: Any = None) -> Any:
    array = here.body.as_array(a)
    return array if _type(dtype, array.type).kind is array.type.kind else astype(here, array, dtype)


@entry(np.array, np.ndarray.astype)
def astype(here: Expressions, a: Any, dtype: Any = None) -> Any:
    array = here.body.as_array(a)
    return _cast(_type(dtype, array.type))(here, array)


def view(here: Expressions, a: Tensor, dtype: Any) -> Tensor:
    if a.type.kind is not Kind.SINGLE or np.dtype(dtype) != np.int32:
        raise Untranslatable("views an array as another type. Only float32 can be read as int32")
    return _part(n.bits_of)(here, a)


@entry(np.reshape)
def reshape(here: Expressions, a: Any, *shape: Any) -> Any:
    tensor = _tensor(here, a)
    sizes = np.ravel(fixed(shape, "a shape")).astype(int).tolist()
    if sizes == [-1] and len(tensor.shape) == 1:
        return tensor
    plain = here.body.in_memory(tensor)
    try:
        sizes = np.broadcast_to(0, math.prod(plain.fixed_shape())).reshape(sizes).shape
    except ValueError as error:
        raise Untranslatable(str(error)) from None
    strides = plain.strides_as(sizes)
    if strides is None:
        plain, strides = here.body.stored(plain), strides_for(sizes)
    result = replace(plain, shape=tuple(map(number, sizes)), strides=strides)
    return result if sizes else result.at(())


@entry(kernels.flat)
def _flat(here: Expressions, a: Any) -> Tensor:
    return reshape(here, a, number(-1))


@entry(np.ravel)
def _ravel(here: Expressions, a: Any) -> Tensor:
    """Unlike ``reshape``, it copies whatever is not contiguous."""
    return _flat(here, here.body.stored(a) if isinstance(a, View) and not a.is_contiguous else a)


def _axis_first(a: Tensor, axis: int) -> Tensor:
    return transposed(a, [axis % len(a.shape), *(k for k in range(len(a.shape)) if k != axis % len(a.shape))])


@entry(np.roll)
def _roll(here: Expressions, old: Tensor, shift: Term) -> Tensor:
    if not isinstance(shift, Term):
        raise Untranslatable("rolls by several shifts, with no axis. Give it their sum")
    if len(old.shape) > 1:
        return reshape(here, _roll(here, _flat(here, old), shift), old.shape)
    new = here.body.temporary(old.type, old.shape, "rolled")
    moved = here.body.held(n.remainder(shift, n.maximum(old.shape[0], ONE)))
    kept = n.subtract(old.shape[0], moved)
    here.body.store(indexed(new, slice(moved, None)), indexed(old, slice(None, kept)))
    here.body.store(indexed(new, slice(None, moved)), indexed(old, slice(kept, None)))
    return new


@entry(np.concatenate)
def _concatenate(here: Expressions, arrays: tuple[Any, ...], axis: Any = ZERO) -> Tensor:
    pieces, axis = [_tensor(here, array) for array in here.items_of(arrays)], fixed(axis, "an axis")
    shape = list(pieces[0].shape)
    shape[axis] = functools.reduce(n.add, (piece.shape[axis] for piece in pieces))
    result, start = here.body.temporary(common_type(pieces), tuple(shape), "joined"), ZERO
    for piece in pieces:
        stop = n.add(start, piece.shape[axis])
        here.body.store(indexed(_axis_first(result, axis), slice(start, stop)), _axis_first(piece, axis))
        start = stop
    return result


def _reduction(reduce: Callable[[Expressions, Tensor], Term]) -> Entry:
    return lambda here, a: reduce(here, _tensor(here, a))


def _filled(here: Expressions, shape: Shape, element: Callable[[Shape], Term]) -> View:
    """An array each of whose elements takes statements to compute."""
    with here.body.loops(shape := here.body.held(shape)) as index:
        value = element(index)
        result = here.body.temporary(value.type, shape)
        here.body.assign(result.at(index), value)
    return result


def _sum(here: Expressions, a: Tensor) -> Term:
    return here.body.folded(a, n.add, n.converted(ZERO, a.type.joined(INT)))


def _mean(here: Expressions, a: Tensor) -> Term:
    return n.divide(_sum(here, a), a.size)


@entry(kernels.squared_norm)
def _squared_norm(here: Expressions, a: Any) -> Term:
    return _sum(here, here.body.mapped(n.squared_size, a)) if shape_of(a) else n.squared_size(a)


def _extreme(step: Callable[[Term, Term], Term]) -> Callable[[Expressions, Tensor], Term]:
    return lambda here, a: here.body.folded(a, step, a.at((ZERO,) * len(a.shape)), "extreme")


def _logical(symbol: str) -> Callable[[Expressions, Tensor], Term]:
    return lambda here, a: here.body.folded(a, functools.partial(n.logical, symbol), number(symbol == "&&"), "found")


REDUCTIONS: dict[Any, Callable[[Expressions, Tensor], Term]] = {
    np.sum: _sum, np.mean: _mean,
    np.prod: lambda here, a: here.body.folded(a, n.multiply, ONE), np.any: _logical("||"), np.all: _logical("&&"),
    **dict.fromkeys((np.max, np.amax), _extreme(n.largest)), **dict.fromkeys((np.min, np.amin), _extreme(n.smallest)),
    np.count_nonzero: lambda here, a: _sum(here, _cast(BOOL)(here, a)),
}  # fmt: skip
LIBRARY |= {function: _reduction(reduce) for function, reduce in REDUCTIONS.items()}


def _builtin(step: Callable[[Term, Term], Term], of_array: Any) -> Entry:
    """One of sum, min and max, which take an array, a tuple, or several numbers."""

    def form(here: Expressions, *values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Tensor):
            if of_array is np.sum:
                return LIBRARY[of_array](here, values[0], ZERO)
            return _extreme(step)(here, values[0])
        items = here.items_of(values[0]) if len(values) == 1 else values
        if of_array is not np.sum and len({item.type.kind is Kind.BOOL for item in items}) > 1:
            raise Untranslatable(table.TRUTH_OR_NUMBER)
        return functools.reduce(functools.partial(here.body.mapped, step), items)

    return form


LIBRARY |= {min: _builtin(n.minimum, np.min), max: _builtin(n.maximum, np.max)}
LIBRARY[sum] = lambda here, values: _builtin(n.add, np.sum)(here, values)


@entry(np.matmul)
def _matmul(here: Expressions, a: Any, b: Any) -> Any:
    a, b = here.body.as_array(a), here.body.as_array(b)
    if not {len(shape_of(a)), len(shape_of(b))} <= {1, 2}:
        raise Untranslatable("uses @ on something that is not a vector or a matrix")
    if a.type.kind is b.type.kind is Kind.BOOL:
        raise Untranslatable("uses @ on truth values, where NumPy takes a sum for 'or'. Use .astype(np.int64)")
    if len(a.shape) == len(b.shape) == 1:
        return _sum(here, here.body.mapped(n.multiply, a, b))
    rows, columns = here.body.in_memory(a), transposed(here.body.in_memory(b))
    split = len(rows.shape) - 1
    return _filled(
        here,
        (*rows.shape[:-1], *columns.shape[:-1]),
        lambda index: _matmul(here, indexed(rows, index[:split]), indexed(columns, index[split:])),
    )


@entry(np.dot)
def _numpy_dot(here: Expressions, a: Any, b: Any) -> Any:
    return _matmul(here, a, b) if shape_of(a) and shape_of(b) else here.body.mapped(n.multiply, a, b)


def _start_of(source: Tensor, target: Tensor) -> Tensor:
    return replace(source, shape=target.shape)


@entry(kernels.dot)
def _dot(here: Expressions, a: Tensor, b: Tensor) -> Term:
    return _matmul(here, a, _start_of(b, a))


@entry(kernels.add_scaled)
def _add_scaled(here: Expressions, target: View, scale: Term, source: Tensor) -> None:
    scaled = here.body.mapped(n.multiply, scale, _start_of(source, target))
    here.body.store(target, here.body.mapped(n.add, target, scaled))


@entry(kernels.element)
def _element(here: Expressions, value: Any, index: Term) -> Term:
    return indexed(_flat(here, value), index) if shape_of(value) else value


LIBRARY[kernels.like] = lambda here, values, example: reshape(here, values, shape_of(example))
LIBRARY[kernels.copy_into] = lambda here, target, source: here.body.store(target, source)


def _constant(value: Any) -> Any:
    try:
        return lowered(value)
    except NotConstant:
        raise writing.NotFixed from None


def _kind(value: Any) -> writing.Kind:
    if isinstance(value, tuple) and value:
        return tuple(map(_kind, value))
    if not isinstance(value, Term | Tensor):
        raise ValueError("it is given something that is not a number or an array")
    return len(shape_of(value)), dtype_of(value)


def _by_its_form(listed: table.Entry, own: Entry | None) -> Entry:
    """``own`` is the translator's version, for the calls that the form leaves alone."""

    def form(here: Expressions, *arguments: Any, **named: Any) -> Any:
        if own and len(arguments) <= listed.usual and not named:
            return own(here, *arguments)
        try:
            options, moving = writing.split(listed.form, arguments, named, _constant)
            function = writing.written(listed.form, options, tuple((name, _kind(v)) for name, v in moving.items()))
        except (ValueError, TypeError, IndexError) as error:
            raise Untranslatable(f"calls {listed.name} in a way that has no form in C: {error}") from None
        if not (function or own):
            raise Untranslatable(f"calls {listed.name} in a way that has no form in C")
        if function:
            return here.call(function, list(moving.values()), {})
        return own(here, *map(here.body.as_array, moving.values()))  # type: ignore[misc]

    return form


OWN = set(LIBRARY)
LIBRARY |= {function: _by_its_form(listed, LIBRARY.get(function)) for function, listed in table.FORMS.items()}
METHODS: dict[str, Entry] = {
    "astype": LIBRARY[np.ndarray.astype],
    "view": view,
    "item": lambda here, a: _element(here, a, ZERO),
    "flatten": LIBRARY[np.ndarray.flatten],
    "fill": LIBRARY[kernels.copy_into],
}
ATTRIBUTES: dict[str, Entry] = {
    **{name: LIBRARY[getattr(np, name)] for name in ("shape", "size", "ndim", "real", "imag")},
    "T": LIBRARY[np.transpose],
    "mT": lambda here, a: LIBRARY[np.swapaxes](here, a, number(-1), number(-2)),
    "dtype": lambda here, a: dtype_of(a),
}
