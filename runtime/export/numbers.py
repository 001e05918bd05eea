"""Arithmetic on terms, with Python's meaning. What is constant is computed now."""

from __future__ import annotations

import cmath
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .form import (
    BOOL,
    COMPLEX,
    HIGHEST,
    INT,
    LOWEST,
    REAL,
    SINGLE,
    Kind,
    Linear,
    Number,
    Operation,
    Term,
    Type,
    Untranslatable,
    between,
)

COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
COMPLEX_FUNCTIONS = ("sqrt", "exp", "log", "pow", "sin", "cos", "tan", "sinh", "cosh", "tanh")
LONGEST_POWER = 4  # higher ones are not written out as products


def number(value: Any, name: str = "") -> Number:
    kind = Type.of(np.asarray(value).dtype).kind if isinstance(value, np.generic | np.ndarray) else None
    value = value if kind is None else value.item()
    if isinstance(value, int):
        if not LOWEST <= value <= HIGHEST:
            raise Untranslatable("has an integer that does not fit 64 bits")
        kind = Kind.BOOL if isinstance(value, bool) else Kind.INT
        return Number(Type(kind, int(value), int(value)), value if kind is Kind.BOOL else int(value), name)
    return Number(COMPLEX if isinstance(value, complex) else SINGLE if kind is Kind.SINGLE else REAL, value, name)


ZERO: Term = number(0)
ONE: Term = number(1)


def known(term: Term) -> Any:
    """Its value, or None if that is known only as it runs."""
    return term.value if isinstance(term, Number) else None


def _made(name: str, result: Type, *operands: Term) -> Term:
    return Operation(result, name, operands, result.kind)


def _folded(function: Callable[..., Any], *operands: Term) -> Term | None:
    if not all(isinstance(operand, Number) for operand in operands):
        return None
    try:
        with np.errstate(all="ignore"):
            return number(function(*(known(o) if o.type.is_whole else np.asarray(known(o))[()] for o in operands)))
    except (ArithmeticError, ValueError, TypeError) as error:
        raise Untranslatable(f"fails on its constants: {error}") from None


def within(term: Term, low: float = LOWEST, high: float = HIGHEST) -> Term:
    """The same integer, now known to lie in a range."""
    low, high = max(term.type.low, low), min(term.type.high, high)
    return term if isinstance(term, Number) or low > high else replace(term, type=between(low, high))


def converted(term: Term, wanted: Type) -> Term:
    """As C converts: a float is cut towards 0, and an integer that does not fit wraps."""
    found = term.type
    if wanted.kind is Kind.BOOL:
        return truth(term)
    if found.kind is Kind.COMPLEX and wanted.kind is not Kind.COMPLEX:
        raise Untranslatable("stores a complex value where a real one is needed")
    if found.kind is wanted.kind and wanted.holds(found):
        return term
    if wanted.is_whole and wanted.holds(found):
        return _folded(int, term) or replace(term, type=between(found.low, found.high))
    to_host: Any = {Kind.INT: int, Kind.SINGLE: np.float32, Kind.REAL: float, Kind.COMPLEX: complex}[wanted.kind]
    if isinstance(folded := _folded(to_host, term), Number) and wanted.holds(folded.type):
        return replace(folded, name=term.name * (not found.is_whole))  # type: ignore[attr-defined]
    return _made("cast", wanted, term)


def _floating(*operands: Term) -> tuple[Type, list[Term]]:
    """Their common floating type. A real operand stays real beside a complex one, which is less work."""
    kinds = {operand.type.kind for operand in operands}
    common = COMPLEX if Kind.COMPLEX in kinds else SINGLE if kinds == {Kind.SINGLE} else REAL
    part = SINGLE if common is SINGLE else REAL
    return common, [o if o.type.kind is Kind.COMPLEX else converted(o, part) for o in operands]


def _are_whole(*operands: Term) -> bool:
    return all(operand.type.is_whole for operand in operands)


def _span(function: Callable[[int, int], int], a: Term, b: Term) -> Type:
    corners = list(itertools.starmap(function, itertools.product((a.type.low, a.type.high), (b.type.low, b.type.high))))
    return between(min(corners), max(corners))


def _linear(*scaled: tuple[Term, int]) -> Term:
    parts: dict[Term, int] = {}
    constant = 0
    for term, factor in scaled:
        inner = Linear(INT, (), int(term.value)) if isinstance(term, Number) else term
        for part, own in inner.parts if isinstance(inner, Linear) else [(term, 1)]:
            parts[part] = parts.get(part, 0) + factor * own
        constant += factor * inner.constant if isinstance(inner, Linear) else 0
    kept = tuple((part, factor) for part, factor in parts.items() if factor)
    if not kept or (len(kept) == 1 and kept[0][1] == 1 and not constant):
        return converted(kept[0][0], INT) if kept else number(constant)
    ends = [sorted((factor * part.type.low, factor * part.type.high)) for part, factor in kept]
    return Linear(between(*(constant + sum(end) for end in zip(*ends, strict=True))), kept, constant)


def _without_minus(term: Term) -> Term | None:
    """So that a + -b is written a - b."""
    if not isinstance(term, Operation) or term.name not in ("negate", "*"):
        return None
    first, *others = term.operands
    if term.name == "negate":
        return first
    is_negative = isinstance(first, Number) and not first.name and first.type != COMPLEX and first.value < 0
    return multiply(negative(first), *others) if is_negative else None


def add(a: Term, b: Term, *, drops_zero: bool = True) -> Term:
    """Adding 0 changes nothing but the sign of -0.0."""
    if _are_whole(a, b):
        return _linear((a, 1), (b, 1))
    common, (a, b) = _floating(a, b)
    if drops_zero and (known(a) == 0 or known(b) == 0):
        return converted(b if known(a) == 0 else a, common)
    if positive := _without_minus(b):
        return subtract(a, positive)
    return _folded(operator.add, a, b) or _made("+", common, a, b)


def subtract(a: Term, b: Term) -> Term:
    if _are_whole(a, b):
        return _linear((a, 1), (b, -1))
    common, (a, b) = _floating(a, b)
    if positive := _without_minus(b):
        return add(a, positive)
    return converted(a, common) if known(b) == 0 else _folded(operator.sub, a, b) or _made("-", common, a, b)


def negative(a: Term) -> Term:
    return _linear((a, -1)) if _are_whole(a) else _folded(operator.neg, a) or _made("negate", a.type, a)


def multiply(a: Term, b: Term) -> Term:
    if _are_whole(a, b):
        if isinstance(a, Number) or isinstance(b, Number):
            return _linear((b, int(a.value)) if isinstance(a, Number) else (a, int(known(b))))
        return _made("*", _span(operator.mul, a, b), a, b)
    common, (a, b) = _floating(a, b)
    for factor, other in ((a, b), (b, a)):
        if known(factor) in (1, -1):
            return converted(other if known(factor) == 1 else negative(other), common)
    return _folded(operator.mul, a, b) or _made("*", common, a, b)


def divide(a: Term, b: Term) -> Term:
    common, (a, b) = _floating(a, b)
    return converted(a, common) if known(b) == 1 else _folded(operator.truediv, a, b) or _made("/", common, a, b)


def floor_divide(a: Term, b: Term) -> Term:
    if folded := _folded(operator.floordiv, a, b):
        return folded
    if not _are_whole(a, b):
        common, operands = _floating(a, b)
        return _made("floor_quotient", common, *operands)
    if known(b) == 1 or 0 <= a.type.low <= a.type.high < b.type.low:
        return converted(a, INT) if known(b) == 1 else ZERO
    reach = max(-a.type.low, a.type.high)
    result = _span(operator.floordiv, a, b) if b.type.low > 0 else between(-reach, reach)
    return _unless_by_zero(_made("/" if min(a.type.low, b.type.low) >= 0 else "floor_divide", result, a, b), b)


def remainder(a: Term, b: Term) -> Term:
    if folded := _folded(operator.mod, a, b):
        return folded
    if not _are_whole(a, b):
        common, operands = _floating(a, b)
        return _made("modulo", common, *operands)
    if known(b) == 1 or 0 <= a.type.low <= a.type.high < b.type.low:
        return ZERO if known(b) == 1 else a
    result = between(min(b.type.low + 1, 0), max(b.type.high - 1, 0))
    return _unless_by_zero(_made("%" if min(a.type.low, b.type.low) >= 0 else "modulo", result, a, b), b)


def _unless_by_zero(result: Term, divisor: Term) -> Term:
    """NumPy gives 0 for that, and C would stop the processor."""
    return select(divisor, result, ZERO) if divisor.type.low <= 0 <= divisor.type.high else result


def power(a: Term, b: Term) -> Term:
    exponent = known(b)
    if _are_whole(a, b) and b.type.low < 0 and b.type.high <= 0:
        a = converted(a, REAL)
    if folded := _folded(operator.pow, a, b):
        return folded
    if exponent in range(LONGEST_POWER + 1):
        base = converted(a, a.type.joined(b.type) if not b.type.is_whole else a.type)
        if exponent == 2 and not base.type.is_whole:
            is_size = isinstance(base, Operation) and base.name == "cabs"
            return squared_size(*base.operands) if is_size else _made("square", base.type, base)  # type: ignore[attr-defined]
        product: Term = converted(ONE, base.type.joined(INT))
        for _ in range(int(exponent)):
            product = multiply(product, base)
        return product
    if _are_whole(a, b):
        return shift_left(ONE, b) if known(a) == 2 else _made("power", INT, a, b)
    if exponent is None and a.type.joined(b.type) == COMPLEX:  # C leaves the powers of 0 open
        at_zero = converted(select(compare(">", real(b), ZERO), number(0.0), number(math.nan)), COMPLEX)
        return select(truth(b), select(truth(a), libm("pow", a, b), at_zero), converted(ONE, COMPLEX))
    return libm("sqrt", a) if exponent == 0.5 else libm("pow", a, b)


def _require_whole(*operands: Term) -> None:
    if not _are_whole(*operands):
        raise Untranslatable("uses an operator for integers on a float")


def shift_left(a: Term, b: Term) -> Term:
    """As a product, because C does not define a shift of a negative number."""
    _require_whole(a, b)
    scale = between(2 ** min(max(b.type.low, 0), 63), 2 ** min(max(b.type.high, 0), 63))
    return multiply(a, _folded(operator.lshift, ONE, b) or _made("<<", scale, ONE, b))


def shift_right(a: Term, b: Term) -> Term:
    _require_whole(a, b)
    b = b if b.type.high < 32 else minimum(b, number(63 if a.type.is_wide else 31))
    result = _span(operator.rshift, a, within(b, 0))
    return a if known(b) == 0 else _folded(operator.rshift, a, b) or _made(">>", result, a, b)


def bitwise(symbol: str, a: Term, b: Term) -> Term:
    _require_whole(a, b)
    natural = [o.type.high for o in (a, b) if o.type.low >= 0]
    reach = 2 ** max(max(-o.type.low - 1, o.type.high).bit_length() for o in (a, b))
    result = between(0, min(natural)) if symbol == "&" and natural else between(-reach * (len(natural) < 2), reach - 1)
    is_logical = a.type.kind is b.type.kind is Kind.BOOL
    return _folded(BITWISE[symbol], a, b) or _made(symbol, BOOL if is_logical else result, a, b)


def invert(a: Term) -> Term:
    return negation(a) if a.type.kind is Kind.BOOL else subtract(negative(a), ONE)


def compare(symbol: str, a: Term, b: Term) -> Term:
    if _are_whole(a, b):
        gap = subtract(a, b).type
        outcomes = {COMPARISONS[symbol](value, 0) for value in (gap.low, gap.high, min(max(gap.low, 0), gap.high))}
        return number(outcomes.pop()) if len(outcomes) == 1 else _made(symbol, BOOL, a, b)
    common, (a, b) = _floating(a, b)
    if common is COMPLEX and symbol not in ("==", "!="):
        raise Untranslatable("orders complex numbers")
    return _folded(COMPARISONS[symbol], a, b) or _made(symbol, BOOL, a, b)


def truth(a: Term) -> Term:
    return a if a.type.kind is Kind.BOOL else compare("!=", a, ZERO)


def negation(a: Term) -> Term:
    if a.type.kind is not Kind.BOOL:
        return compare("==", a, ZERO)
    return _folded(operator.not_, a) or _made("!", BOOL, a)


def logical(symbol: str, a: Term, b: Term) -> Term:
    """``symbol`` is && or ||."""
    for one, other in ((truth(a), truth(b)), (truth(b), truth(a))):
        if isinstance(one, Number):
            return other if one.value == (symbol == "&&") else one
    return _made(symbol, BOOL, truth(a), truth(b))


def select(test: Term, a: Term, b: Term) -> Term:
    test, common = truth(test), a.type.joined(b.type)
    if isinstance(test, Number):
        return converted(a if test.value else b, common)
    if common.is_whole and test == truth(a) and a.type.low == 0:  # as in ``k if k else n``
        common = within(a, 1).type.joined(b.type)
        return _made("select", common, test, a, b)
    return _made("select", common, test, converted(a, common), converted(b, common))


def _extreme(choose: Callable[..., Any], a: Term, b: Term) -> Term:
    if not _are_whole(a, b):
        return _ordered(choose, a, b)
    gap = subtract(a, b).type
    if gap.high <= 0 or gap.low >= 0:
        return a if (gap.high <= 0) == (choose is min) else b
    return _made(choose.__name__, between(choose(a.type.low, b.type.low), choose(a.type.high, b.type.high)), a, b)


def minimum(a: Term, b: Term) -> Term:
    return _extreme(min, a, b)


def maximum(a: Term, b: Term) -> Term:
    return _extreme(max, a, b)


def smallest(a: Term, b: Term) -> Term:
    """NumPy's minimum, which passes on a NaN from either side."""
    return minimum(a, b) if _are_whole(a, b) else _ordered(np.minimum, a, b)


def largest(a: Term, b: Term) -> Term:
    return maximum(a, b) if _are_whole(a, b) else _ordered(np.maximum, a, b)


def _ordered(choose: Callable[..., Any], a: Term, b: Term) -> Term:
    common, operands = _floating(a, b)
    if common is COMPLEX:
        raise Untranslatable("orders complex numbers")
    return _folded(choose, *operands) or _made(choose.__name__, common, *operands)


def absolute(a: Term) -> Term:
    if a.type.kind is Kind.COMPLEX:
        return _folded(abs, a) or _made("cabs", REAL, a)
    return within(maximum(a, negative(a)), 0) if _are_whole(a) else libm("fabs", a)


def sign(a: Term) -> Term:
    if a.type.is_whole:
        return subtract(compare(">", a, ZERO), compare("<", a, ZERO))
    return _folded(np.sign, a) or _made("direction" if a.type == COMPLEX else "sign", a.type, a)


def real(a: Term) -> Term:
    return _folded(np.real, a) or (_made("creal", REAL, a) if a.type.kind is Kind.COMPLEX else a)


def imag(a: Term) -> Term:
    return _folded(np.imag, a) or (_made("cimag", REAL, a) if a.type.kind is Kind.COMPLEX else converted(ZERO, a.type))


def conjugate(a: Term) -> Term:
    return _folded(np.conj, a) or (_made("conj", COMPLEX, a) if a.type.kind is Kind.COMPLEX else a)


def rectangular(x: Term, y: Term = ZERO) -> Term:
    """Not x + y i, in which an infinite y spoils the real part, and -0 is lost."""
    if COMPLEX in (x.type, y.type):
        return add(converted(x, COMPLEX), multiply(y, number(1j)))
    parts = converted(x, REAL), converted(y, REAL)
    return _folded(complex, *parts) or _made("rectangular", COMPLEX, *parts)


def squared_size(a: Term) -> Term:
    return _made("norm", REAL, a) if a.type.kind is Kind.COMPLEX else power(converted(a, REAL), number(2))


def libm(name: str, *operands: Term) -> Term:
    common, floats = _floating(*operands)
    if common is COMPLEX:
        if name not in COMPLEX_FUNCTIONS:
            raise Untranslatable(f"takes {name} of a complex number")
        floats = [converted(operand, COMPLEX) for operand in floats]
        return _folded(getattr(cmath, name, pow), *floats) or _made(f"c{name}", common, *floats)
    host = getattr(np, name, None) or getattr(math, name.replace("tgamma", "gamma"))
    return _folded(host, *floats) or _made(name, BOOL if name.startswith("is") else common, *floats)


def bits_of(a: Term) -> Term:
    """A single as the 32-bit integer with the same bits."""
    return _made("bits", Type.of(np.int32), a)


def address_of(a: Term) -> Term:
    return _made("address", a.type, a)
