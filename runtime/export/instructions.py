"""What the typed form costs on a Cortex-M4 with a floating-point unit, when it is built with -O2.

The figures are set on the high side, and tests hold them to an emulator's counts. They are instructions, not cycles.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator

from . import numbers as n
from .c_terms import Terms
from .form import (
    LARGEST_ON_THE_STACK,
    Address,
    Assign,
    Fence,
    For,
    Function,
    If,
    Invoke,
    Jump,
    Kind,
    Linear,
    Load,
    Local,
    Member,
    Move,
    Note,
    Number,
    Operation,
    Statement,
    Term,
    While,
    is_plain_loop,
    is_unrolled,
    statements_in,
    terms_in,
)

CALL, LOOP_START, LOOP_TURN, MOVED_BYTE = 10, 8, 3, 5  # the C library may move memory a byte at a time
# For a whole number, a float, and a double, which is worked out in software.
COSTS = {
    **dict.fromkeys(("+", "-"), (1, 1, 110)), **dict.fromkeys(("*", "square"), (1, 1, 90)), "/": (3, 1, 700),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), (2, 3, 70)), "%": (4, 0, 0),
    **dict.fromkeys(("min", "max", "select"), (3, 5, 80)),
    **dict.fromkeys(("minimum", "maximum", "sign"), (6, 12, 200)),
    **dict.fromkeys(("isnan", "isinf", "isfinite", "copysign"), (0, 6, 160)), "cast": (1, 2, 70), "sqrt": (0, 25, 1500),
    **dict.fromkeys(("floor_divide", "modulo", "floor_quotient", "fmod"), (14, 1500, 15000)), "power": (400, 0, 0),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), (0, 50, 400)), "pow": (0, 400, 12000),
    **dict.fromkeys(("exp", "log", "cabs", "hypot"), (0, 110, 4000)),
    **dict.fromkeys(("negate", "fabs", "!", "&", "|", "^", "<<", ">>", "&&", "||", "address", "bits"), (1, 1, 3)),
    **dict.fromkeys(("creal", "cimag", "conj", "rectangular"), (1, 1, 3)), "norm": (0, 3, 290),
}  # fmt: skip
OTHER_FUNCTION = (0, 250, 8000)  # of libm. A sine takes more for an angle past 200
WIDE, WIDE_DIVISION, WIDE_CAST = 4, 200, 150  # of 64 bits: a factor, and two costs
COMPLEX_FACTORS = {"*": 7, "square": 7, "/": 20, "norm": 1, "cabs": 1, "creal": 1, "cimag": 1}
FOLLOWED_TURNS, ENDLESS = 16, 2**24  # a shorter loop is followed turn by turn; a longer one counts as having no bound
FRAME_BYTES, LIBRARY_BYTES = 112, 640  # the registers that a call may save; the deepest call of libm

Span = tuple[float, float]
Spans = dict[str, Span]
SPANNED: dict[str, Callable[..., float]] = {"*": operator.mul, "min": min, "max": max, "/": operator.floordiv}
SPANNED |= {"<<": lambda a, b: a << min(b, 63), ">>": lambda a, b: a >> min(b, 63)}


class Instructions:
    def __init__(self, terms: Terms, functions: dict[str, Function]) -> None:
        self.terms, self.functions = terms, functions
        self.in_loop = False  # of plain assignments, where pointers step and constants stay in registers
        self._bounds: dict[tuple[str, tuple[Span, ...]], float] = {}

    def of_term(self, term: Term | None) -> int:
        if term is None or isinstance(term, Local):
            return 0
        words = max(self.terms.dtype(term.type).itemsize // 4, 1)
        if isinstance(term, Load | Address):
            is_stepped = self.in_loop and all(
                isinstance(part, Local | Member | Linear) for part in terms_in(term.offset)
            )
            return words + (0 if is_stepped or isinstance(term.offset, Number) else 2 + self.of_term(term.offset))
        if isinstance(term, Linear):
            return sum(words + self.of_term(part) for part, _ in term.parts)
        if not isinstance(term, Operation):
            return words * (not (isinstance(term, Number) and (self.in_loop or term.type.is_whole)))
        return self._of_operation(term) + sum(map(self.of_term, term.operands))

    def _of_operation(self, term: Operation) -> int:
        types = [term.type, *(operand.type for operand in term.operands)]
        kind, is_wide = max(found.kind for found in types), any(found.is_wide for found in types)
        column = max(0 if t.is_whole else 1 if self.terms.is_float(t) else 2 for t in types)
        cost = COSTS.get(term.name, OTHER_FUNCTION)[column]
        if is_wide and term.name in ("/", "%", "floor_divide", "modulo"):
            return WIDE_DIVISION * (1 + len(term.name) // 2)
        if is_wide:
            return cost + WIDE_CAST if column else cost * WIDE
        return cost * COMPLEX_FACTORS.get(term.name, 2 if term.name in COSTS else 4) if kind is Kind.COMPLEX else cost

    def of_statement(self, statement: Statement) -> int:
        """Without the statements inside it. For a loop it is one turn, and for a move one element."""
        match statement:
            case Assign(target, value):
                return max(self.of_term(target) + self.of_term(value), 1)
            case Invoke(target, _, arguments):
                return CALL + self.of_term(target) + sum(1 + self.of_term(argument) for argument in arguments)
            case If(test) | While(test):
                return 2 + self.of_term(test)
            case For():
                return LOOP_TURN - is_unrolled(statement)
            case Move(target):
                return MOVED_BYTE * self.terms.dtype(target.type, packed=True).itemsize
            case Jump(_, value):
                return 1 + self.of_term(value)
        return CALL * isinstance(statement, Fence)

    def bounds(self, function: Function) -> Counter[int]:
        """The most that a call can take, whatever its input, by the block whose work it is. It may be infinite."""
        self._block = -1
        return self._most(function.body, {}) + Counter({-1: 2 * CALL})

    def _most(self, block: list[Statement], spans: Spans) -> Counter[int]:
        total: Counter[int] = Counter()
        for statement in block:
            if isinstance(statement, Note) and statement.block is not None:
                self._block = statement.block
            own, cost = self._block, float(self.of_statement(statement))
            if isinstance(statement, If):
                others = dict(spans)
                branches = self._most(statement.body, spans), self._most(statement.otherwise, others)
                total += max(branches, key=lambda branch: branch.total())
                for name in list(spans):
                    both = spans.pop(name), others.get(name, (-math.inf, math.inf))
                    spans[name] = min(both)[0], max(high for _, high in both)
            elif isinstance(statement, For):
                cost = LOOP_START + self.of_term(statement.stop) + self._of_loop(statement, spans)
            elif isinstance(statement, While):
                cost = math.inf
            elif isinstance(statement, Move):
                cost = 3 * CALL + cost * _limited(span(statement.count, spans)[1])
            elif isinstance(statement, Invoke):
                cost += self._of_call(statement.function, tuple(span(given, spans) for given in statement.arguments))
            if isinstance(statement, Assign | Invoke) and isinstance(statement.target, Local):
                spans[statement.target.name] = span(
                    getattr(statement, "value", statement.target), spans if isinstance(statement, Assign) else {}
                )
            total[own] += cost  # type: ignore[assignment]
        return total

    def _of_loop(self, loop: For, spans: Spans) -> float:
        start, stop, step = (span(term, spans) for term in (loop.start, loop.stop, loop.step))
        gap = span(n.subtract(loop.stop, loop.start) if step[0] >= 0 else n.subtract(loop.start, loop.stop), spans)
        turns = _limited(math.ceil(gap[1] / max(min(map(abs, step)), 1)))
        changed = {s.target.name for s in statements_in(loop.body) if isinstance(getattr(s, "target", None), Local)}  # type: ignore[attr-defined]
        for name in changed:
            spans.pop(name, None)
        is_nested = any(isinstance(statement, For) for statement in statements_in(loop.body))
        if is_nested and turns <= FOLLOWED_TURNS and start[0] == start[1] and step[0] == step[1]:
            counters, repeats = [(start[0] + k * step[0],) * 2 for k in range(int(turns))], 1.0
        else:
            counters, repeats = [(min(start[0], stop[0] + 1), max(start[1], stop[1] - 1))], turns
        with self.inside(loop):
            each = [self._most(loop.body, spans | {loop.counter.name: one}).total() for one in counters]
        return repeats * (sum(each) + len(each) * self.of_statement(loop)) if turns else 0.0

    @contextlib.contextmanager
    def inside(self, loop: For) -> Iterator[None]:
        self.in_loop = is_plain_loop(loop)
        yield
        self.in_loop = False

    def _of_call(self, name: str, arguments: tuple[Span, ...]) -> float:
        if (name, arguments) not in self._bounds:
            function = self.functions[name]
            cleared = sum(size for size in function.arrays.values() if size <= LARGEST_ON_THE_STACK)
            spans = dict(zip(function.parameters, arguments, strict=True))
            self._bounds[name, arguments] = 4 * cleared + self._most(function.body, spans).total()
        return self._bounds[name, arguments]

    def stack_bytes(self, function: Function) -> int:
        """As if each variable had a place of its own on the stack."""
        sizes = {name: self.terms.dtype(variable.type).itemsize for name, variable in function.variables.items()}
        arrays = sum(sizes[name] * size for name, size in function.arrays.items() if size <= LARGEST_ON_THE_STACK)
        callees = {statement.function for statement in statements_in(function.body) if isinstance(statement, Invoke)}
        deepest = max((self.stack_bytes(self.functions[name]) for name in callees), default=LIBRARY_BYTES)
        return FRAME_BYTES + sum(max(size, 4) for size in sizes.values()) + arrays + deepest


def _limited(count: float) -> float:
    return math.inf if count >= ENDLESS else max(count, 0)


def span(term: Term, spans: Spans) -> Span:
    """The least and the most that an integer can be, given those of some variables."""
    low, high = term.type.low, term.type.high
    if not term.type.is_whole:
        return low, high
    corners: list[float] = [low, high]
    if isinstance(term, Local):
        corners = list(spans.get(term.name, corners))
    elif isinstance(term, Linear):
        ends = [sorted(factor * end for end in span(part, spans)) for part, factor in term.parts]
        corners = [term.constant + sum(end) for end in zip(*ends, strict=True)]
    elif isinstance(term, Operation) and term.name in SPANNED:
        a, b = (span(operand, spans) for operand in term.operands)
        if term.name in ("*", "min", "max") or b[0] >= (term.name == "/"):
            corners = list(itertools.starmap(SPANNED[term.name], itertools.product(a, b)))
    elif isinstance(term, Operation) and term.name == "select":
        corners = [end for operand in term.operands[1:] for end in span(operand, spans)]
    return max(min(corners), low), min(max(corners), high)
