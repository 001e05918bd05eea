"""Where numba's meaning is not Python's, these rules edit a body until it is, or refuse it with the cure."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..functions.table import HALF_PRECISION, TRUTH_OR_NUMBER, is_in_half_precision
from . import forms, indexing, integers, lists, masks, transforms
from .forms import is_array, is_shared
from .internals import Refusal, Step, borrowed
from .structs import Struct

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)
IN_PLACE = tuple(
    getattr(operator, f"i{name}")
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
)
FLOOR_DIVISIONS = (operator.floordiv, operator.ifloordiv, np.floor_divide)
DIVISIONS = (operator.floordiv, operator.ifloordiv, operator.mod, operator.imod, divmod)
INTEGER_OPERATORS = (*ARITHMETIC, *IN_PLACE, *DIVISIONS, operator.rshift, operator.and_, operator.or_, operator.xor)
ORDERS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.less_equal, np.greater, np.greater_equal)
MIXING = (
    *ARITHMETIC, *IN_PLACE, *DIVISIONS, operator.truediv, np.maximum, np.minimum,
    *ORDERS, operator.eq, operator.ne,
)  # fmt: skip
TESTS = (
    *ORDERS, operator.eq, operator.ne, operator.and_, operator.or_, operator.xor, operator.invert, np.equal,
    np.not_equal, np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.isnan, np.isinf, np.isfinite,
)  # fmt: skip
ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc)
LARGEST_PRODUCT = 16  # a power up to this is written out as products
CALLED_INSTEAD: dict[tuple[Any, int], Any] = {  # by the function and its number of arguments
    (np.clip, 3): forms.clip,
    (math.tanh, 1): forms.tanh,
    (math.log, 2): forms.inlined(lambda value, base: math.log(value) / math.log(base)),
    (reversed, 1): lists.backwards,
    **{(np.fft.rfft, count): transforms.rfft for count in (1, 2)},
    **{(np.fft.irfft, count): transforms.irfft for count in (1, 2)},
}


def _is(function: Any, *others: Any) -> bool:
    return any(function is other for other in others)


def _is_call(made: Any, *functions: Any) -> bool:
    return isinstance(made, tuple) and made[:1] == ("call",) and _is(made[1], *functions)


def before_typing(step: Step) -> None:
    function, operands = step.function, step.operands
    lists.convert(step)
    for operand in (*operands, *step.keywords.values()) if not _is(function, isinstance, map) else ():
        if _is(kind := step.named(operand), bool, int, float, complex):  # as a dtype, numba refuses or ignores these
            step.rename(operand, np.dtype(kind).type)
    instead = [form for (known, count), form in CALLED_INSTEAD.items() if function is known and count == len(operands)]
    if instead and not step.keywords:
        step.forget_callee()
        step.become(step.call(instead[0], *operands))
    elif _is(function, *IN_PLACE):
        step.set_operand(1, step.call(_fitting(function is operator.itruediv), *operands))
    elif function is int and len(operands) == 1:
        step.set_operand(0, step.call(integers.widened, operands[0]))
    elif function is operator.setitem:
        step.set_operand(2, step.call(_fitting(False), operands[0], operands[2]))
    elif isinstance(function, np.ufunc) and list(step.keywords) == ["out"] and len(operands) == function.nin:
        step.become(step.call(function, *operands, step.keywords["out"]))
    elif isinstance(function, np.ufunc) and {*step.keywords} == {"out", "where"}:
        step.become(
            step.call(_kept_where, step.keywords["out"], step.keywords["where"], step.call(function, *operands))
        )
    elif function is enumerate and list(step.keywords) == ["start"]:
        step.become(step.call(enumerate, *operands, step.keywords["start"]))
    elif function is operator.getitem and not step.is_built_in and _may_be_a_mask(step, operands[1]):
        step.become(step.call(masks.pick, *operands))
    elif function is operator.pow and _looks_negative(step, operands[1]):
        step.set_operand(0, step.call(_as_float, operands[0]))
    elif function is np.concatenate and operands:
        _concatenation(step)


def _concatenation(step: Step) -> None:
    (pieces, *axis), items = step.operands, lists.items_of(step, step.operands[0])
    if isinstance(items, tuple):
        step.forget(pieces)
        arrays = (step.call(lists.as_array, lists.packed(step, one)) if step.is_list(one) else one for one in items)
        step.set_operand(0, step.call(tuple, *arrays))
    elif step.is_list(pieces) and {*step.keywords} <= {"axis"}:
        step.become(step.call(lists.joined, pieces, *axis, *step.keywords.values()))


@forms.compiled
def _kept_where(out: Any, where: Any, values: Any) -> Any:
    forms.fill(out, np.where(where, _fitting_values(out, values), out))
    return out


def _may_be_a_mask(step: Step, index: Any) -> bool:
    made = step.origin(index)[0]
    is_attribute = isinstance(made, tuple) and made[:1] == ("attribute",) and step.is_checked
    return is_attribute or _is(made, *TESTS) or _is_call(made, *TESTS)


def _looks_negative(step: Step, exponent: Any) -> bool:
    """In Python ``10 ** -k`` is a float, and a compiled expression must have one type."""
    made = step.origin(exponent)[0]
    return made is operator.neg or (isinstance(made, int) and made < 0)


_as_float = forms.inlined(lambda value: value * 1.0)


@functools.cache
def _fitting(divides: bool) -> Any:
    """Passes on the right side of a store or of an operator such as ``+=``, unless it would not fit the left."""

    @intrinsic
    def fitting(typing_context: Any, target: Any, value: Any) -> Any:
        if is_array(target):
            forms.require_storable(target, types.float64 if divides and _is_integer(value) else value)
        return value(target, value), lambda context, builder, _, values: borrowed(context, builder, value, values[1])

    return fitting


_fitting_values = _fitting(False)


@intrinsic
def _accumulated(typing_context: Any, total: Any, term: Any) -> Any:
    """``total += term`` may be summed in any order, so that a loop of them vectorises."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda context, builder, _, values: builder.fadd(*values, flags=("reassoc", "contract"))


def _number_of(value: Any) -> Any:
    return value.dtype if is_array(value) else value


def _is_integer(value: Any) -> bool:
    return isinstance(_number_of(value), types.Integer | types.Boolean)


def narrowed(step: Step) -> int | None:
    """Which operand, if any, is one of Python's own numbers beside a float32. NumPy gives it that precision."""
    if not step.is_built_in and _is(step.function, *MIXING) and len(step.operands) == 2:
        for position, (own, other) in enumerate((step.types, step.types[::-1])):
            is_wider = isinstance(own, types.Integer) or own == types.float64
            if is_wider and _number_of(other) == types.float32 and _is_pythons(step, step.operands[position]):
                return position
    return None


def _is_pythons(step: Step, value: Any) -> bool:
    """A block's inputs, parameters and variables are NumPy's numbers."""
    made, parts = step.origin(value)
    if isinstance(made, tuple) and made[:1] == ("call",):
        return _is(made[1], len, float, int, round) or getattr(made[1], "__module__", "") == "math"
    return type(step.named(value)) in (int, float) or (
        callable(made) and all(_is_pythons(step, part) for part in parts)
    )


def after_typing(step: Step) -> None:
    function, given = step.function, step.types
    if _is(function, operator.getitem, operator.setitem) and masks.is_split_by_nothing(*given[:2]):
        raise Refusal("has a ... that stands for no axis between two indices. Leave it out")
    if function is operator.setitem:
        _store(step)
    elif function is operator.getitem:
        if given[1] == types.ellipsis:
            step.become(step.operands[0])
        elif masks.is_wide(given[1]):
            raise Refusal("takes a mask of several axes that is not made where it is used. Write values[mask != 0]")
        elif masks.is_among(given[1]):
            step.become(step.call(masks.pick_among, *step.operands))
        elif _counts_forward(step) and indexing.picked_type(*given) == step.result_type:
            step.become(step.call(indexing.pick, *step.operands))
    elif isinstance(function, tuple):
        if isinstance(given[0], Struct):
            given[0].require_assignable(function[1], types.unliteral(given[1]))
            if is_array(given[1]) and _is(step.origin(step.operands[1])[0], *IN_PLACE) and _is_own(step):
                step.become(None)
            else:
                step.retype(given[0], types.unliteral(given[1]))
    elif function is operator.invert and given[0] == types.boolean:
        raise Refusal("uses ~ on one truth value, which Python and NumPy read differently. Use not")
    elif function is abs and given[0] == types.boolean:
        raise Refusal("takes abs() of one truth value, which Python and NumPy read differently. Use int(...)")
    elif _is(function, *ORDERS) and any(isinstance(_number_of(one), types.Complex) for one in given):
        raise Refusal("orders complex numbers. Compare their abs(), or their .real")
    elif given and all(_number_of(one) == types.boolean for one in given) and is_in_half_precision(function):
        raise Refusal(HALF_PRECISION)
    elif _is(function, min, max) and len({isinstance(one, types.Boolean) for one in given}) > 1:
        raise Refusal(TRUTH_OR_NUMBER)
    elif function is np.sign and isinstance(_number_of(given[0]), types.Complex):
        step.become(step.call(_direction, *step.operands))
    elif _is(function, np.power, operator.pow) and len(given) == 2 and isinstance(_number_of(given[1]), types.Complex):
        step.become(step.call(_complex_power, *step.operands))
    elif _is(function, *FLOOR_DIVISIONS) and _is_floored_by_numba(step):
        _floor_division(step)
    elif function is np.fmod and len(given) == 2 and all(isinstance(_number_of(one), types.Integer) for one in given):
        step.become(step.call(_whole_fmod, *step.operands))
    elif _is(function, min, max) and len(given) > 1 and any(isinstance(one, types.Float) for one in given):
        step.become(
            functools.reduce(functools.partial(step.call, _smaller if function is min else _larger), step.operands)
        )
    elif _is(function, *IN_PLACE) and is_array(given[0]):
        if is_shared(given[1]):
            step.set_operand(1, step.call(forms.apart, *step.operands))
    elif isinstance(function, np.ufunc) and len(given) > function.nin:
        for position in range(function.nin):
            if is_shared(given[position]):
                step.set_operand(position, step.call(forms.apart, step.operands[-1], step.operands[position]))
    elif function is np.ravel and is_array(given[0]) and given[0].layout != "C":
        step.become(step.call(_ravelled, step.operands[0]))
    elif _is(function, *ROUNDINGS) and len(given) == 1 and isinstance(given[0], types.Float) and step.is_checked:
        step.set_operand(0, step.call(integers.roundable, step.operands[0]))
    elif _is(function, operator.pow, operator.ipow, pow) and _may_turn_complex(step):
        step.become(step.call(_real_power, *step.operands))
    elif _is(function, operator.pow, operator.ipow) and isinstance(_number_of(given[0]), types.Float):
        _float_power(step)
    elif function is operator.iadd and given == [types.float64] * 2:
        step.become(step.call(_accumulated, *step.operands))
    elif _is(function, operator.neg, abs) and type(given[0]) is types.Integer and step.is_checked:
        step.become(step.call(integers.sign_changed(function, given[0]), *step.operands))
    elif len(given) == 2 and all(map(_is_integer, given)) and _is(function, *INTEGER_OPERATORS):
        _integer_operator(step)


def _may_turn_complex(step: Step) -> bool:
    """Python's own numbers do so where NumPy's give NaN."""
    (base, exponent), (below, above) = step.types, step.operands
    is_pythons = isinstance(base, types.Integer) or (base == types.float64 and _is_pythons(step, below))
    return not step.is_built_in and is_pythons and exponent == types.float64 and _is_pythons(step, above)


@forms.inlined
def _real_power(base: Any, exponent: float) -> float:
    if base < 0 and exponent % 1 > 0:
        raise ValueError("a negative number to a fractional power is complex. Make it complex(...), or take its abs()")
    return math.pow(float(base), exponent)


def _float_power(step: Step) -> None:
    """numba's whole power is a loop, which keeps the loop around it from vectorising. And |z|² needs no root."""
    (base, exponent), (made, inside) = step.types, step.origin(step.operands[0])
    whole = exponent.literal_value if isinstance(exponent, types.IntegerLiteral) else 0
    numbers, result = [_number_of(step.type_of(value)) for value in inside], step.result_type
    if whole == 2 and _is_call(made, abs, np.abs) and numbers == [types.complex128] and step.unwrap(0):
        step.become(step.call(forms.squared_size, step.operands[0]))
    elif whole == 2 and is_array(result) and base.dtype == result.dtype and step.function is operator.pow:
        step.become(step.call(np.square, step.operands[0]))
    elif 0 < whole <= LARGEST_PRODUCT and result == base and not is_array(base):
        step.become(step.call(forms.power_of(whole), step.operands[0]))


def _is_own(step: Step) -> bool:
    """Whether an assignment only ends ``self.w += ...``, which has changed the array in place already."""
    changed = step.origin(step.operands[1])[1][0]
    return step.origin(changed)[0] == ("attribute", step.function[1]) and step.operands[1].is_temp


def _counts_forward(step: Step) -> bool:
    """A built-in block's unchecked index is negative only where it is written with a minus sign in front."""

    def has_minus(index: Any) -> bool:
        made, items = step.origin(index)
        return any(map(has_minus, items)) if made is tuple or _is_call(made, slice) else _looks_negative(step, index)

    return step.is_built_in and not step.is_checked and not has_minus(step.operands[1])


def _store(step: Step) -> None:
    (target, index, value), operands = step.types, step.operands
    if not is_array(target):
        return
    is_narrow = isinstance(target.dtype, types.Integer) and target.dtype != types.int64
    if is_narrow and isinstance(value, types.Integer) and step.is_checked:
        step.set_operand(2, step.call(integers.storable(target.dtype), operands[2]))
    if (
        isinstance(value, types.Number)
        and _counts_forward(step)
        and indexing.picked_type(target, index) == target.dtype
    ):
        step.become(step.call(indexing.store, *operands))
    if masks.is_among(index):
        step.become(
            step.call(
                masks.store_among, *operands[:2], step.call(_copied, operands[2]) if is_array(value) else operands[2]
            )
        )
        return
    if masks.is_wide(index):
        step.become(step.call(masks.store, *operands))
        return
    if not is_array(value) or not value.ndim:
        return
    indices = indexing.parts_of(index)
    is_view = all(isinstance(one, types.Integer | types.SliceType | types.EllipsisType) for one in indices)
    if index == types.ellipsis:
        step.become(step.call(forms.fill, operands[0], operands[2]))
    elif is_view and sum(isinstance(one, types.Integer) for one in indices) < target.ndim:
        step.become(step.call(forms.fill_part, *operands))
    elif is_shared(value):
        step.set_operand(2, step.call(_copied, operands[2]))


@forms.compiled
def _complex_power(base: Any, exponent: Any) -> Any:
    """numba's is NaN at 0."""
    is_zero = (base == 0) & (np.real(exponent) > 0)
    return np.power(base + is_zero, exponent) - is_zero


def _is_floored_by_numba(step: Step) -> bool:
    """Its ufunc floors the quotient, which makes 1.0 // 0.1 ten. Its operator on numbers gives nine, as NumPy does."""
    is_ufunc = step.function is np.floor_divide or any(map(is_array, step.types))
    return is_ufunc and any(isinstance(_number_of(one), types.Float) for one in step.types[:2])


def _floor_division(step: Step) -> None:
    a, b, *out = step.operands
    if step.function is operator.ifloordiv and is_array(step.types[0]):
        out = [a]
    alone = _floor_quotient_of_arrays if is_array(step.result_type) else _floor_quotient_of_numbers
    step.become(step.call(_floor_quotient if out else alone, a, b, *out))


@forms.compiled
def _floor_quotient(a: Any, b: Any, out: Any) -> Any:
    left = np.fmod(a, b)
    whole = np.copysign(np.rint((a - left) / b) - ((left != 0) & ((left < 0) != (b < 0))), a / b)
    out[...] = np.where(b == 0, a / b, whole)
    return out


_floor_quotient_of_arrays = forms.compiled(lambda a, b: _floor_quotient(a, b, np.floor_divide(a, b)))
_floor_quotient_of_numbers = forms.compiled(lambda a, b: _floor_quotient(a, b, np.empty(1))[0])
_whole_fmod = forms.compiled(lambda a, b: np.sign(a) * np.fmod(np.abs(a), np.abs(b)))  # numba's ignores signs
_direction = forms.compiled(lambda z: z * (1 / (np.abs(z) + (z == 0))))
_smaller = forms.inlined(lambda a, b: b if b < a else a)  # Python's keep their first argument beside a NaN
_larger = forms.inlined(lambda a, b: b if b > a else a)
_copied = forms.compiled(lambda value: value.copy())
_ravelled = forms.compiled(lambda array: np.ascontiguousarray(array).ravel())  # a view, where NumPy's would be one
_both = forms.compiled(lambda one, other: one & other)


def _integer_operator(step: Step) -> None:
    function, given, operands = step.function, step.types, step.operands
    numbers = list(map(_number_of, given))
    if _is(function, operator.add, operator.iadd) and all(isinstance(one, types.Boolean) for one in numbers):
        raise Refusal("adds two truth values, which NumPy takes for 'or'. Convert one with int(...), or use |")
    if function is operator.mul and is_array(step.result_type) and step.result_type.dtype == types.boolean:
        step.become(step.call(_both, *operands))  # within a longer expression, numba's product would be an integer
    elif any(map(is_array, given)):
        narrow = [one.dtype for one in given if is_array(one) and one.dtype not in (types.int64, types.boolean)]
        if narrow and step.result_type.dtype != types.boolean and (function in ARITHMETIC or numbers[0] != numbers[1]):
            raise Refusal(f"computes on a whole array of {narrow[0]}, which overflows unseen. Use .astype(np.int64)")
        if function is operator.pow and not isinstance(given[1], types.Literal):
            step.set_operand(1, step.call(integers.exponents, operands[1]))
    elif function in DIVISIONS:
        if not getattr(given[1], "literal_value", 0) and isinstance(given[1], types.Integer) and step.is_checked:
            step.set_operand(1, step.call(integers.divisor, operands[1]))
    elif (step.is_checked or function in (operator.pow, operator.ipow)) and (
        form := integers.checked(function, *given)
    ):
        step.become(step.call(form, *operands))
