"""From Python's expressions to values: terms, tensors, tuples of values, objects, and Python's own constants."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from ..errors import is_ours
from ..functions.table import HALF_PRECISION, is_in_half_precision
from ..language.state import Part
from ..storage.code import captured_by
from . import numbers as n
from . import transforms  # noqa: F401 (it adds to the library)
from .arrays import Lazy, Tensor, View, indexed
from .body import Body, Listed, rebuilt
from .form import BOOL, COMPLEX, REAL, SINGLE, If, Kind, Number, Statement, Term, Untranslatable, has_effect
from .library import ATTRIBUTES, LIBRARY, METHODS, OWN, fixed
from .numbers import known, number
from .objects import Module, NotConstant, Object, lowered
from .selections import is_mask, places_of, selected

OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder, ast.Pow: np.power, ast.LShift: np.left_shift, ast.RShift: np.right_shift,
    ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or, ast.BitXor: np.bitwise_xor, ast.MatMult: np.matmul,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.Invert: np.invert, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
PURE_MODULES = ("numpy", "math", "cmath")
LONGEST_UNROLLED = 256
Branch = tuple[list[Statement], Any]  # a value, after the statements that make it


@dataclass(frozen=True)
class Method:
    """``function`` is Python's, or else an entry of the library."""

    function: Any
    receiver: Any
    is_entry: bool = False


@dataclass(frozen=True)
class Steps:
    """Something to loop over: how many steps it has, and the item at each."""

    length: Term
    item: Callable[[Term], Any]


@dataclass(frozen=True)
class Range:
    start: Term
    stop: Term
    step: Term = n.ONE


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def refilled(value: Any, items: Iterator[Any]) -> Any:
    """The same tuples, with other leaves."""
    return rebuilt(value, [refilled(item, items) for item in value]) if isinstance(value, tuple) else next(items)


class Expressions:
    """``variables`` are the local ones of the Python function ``function``. ``invoke`` calls another such function."""

    def __init__(self, module: Module, body: Body, function: Any, invoke: Callable[..., Any]) -> None:
        self.module, self.function, self._invoke = module, function, invoke
        self.body: Body = body
        self.variables: dict[str, Any] = {}
        self.inlining = 0
        self.is_checked = not getattr(function, "unchecked", False)

    def keep_old(self, roots: set[str]) -> None:
        """Hears of the state arrays that are about to be replaced."""

    def steady(self, term: Term) -> Term:
        """A number that keeps its value when the names that it came from are bound again."""
        return self.body.held(term)

    def value(self, node: ast.expr) -> Any:
        visit = getattr(self, f"_{type(node).__name__}", None)
        if visit is None:
            raise Untranslatable(f"uses {ast.unparse(node)[:40]}, which has no form in C. Write it with a loop")
        return visit(node)

    def values(self, nodes: Iterable[ast.expr]) -> list[Any]:
        """From left to right, so that a call does not change what was read before it."""
        found: list[Any] = []
        for node in nodes:
            with self.body.captured() as statements:
                value = self.value(node.value if isinstance(node, ast.Starred) else node)
            if has_effect(statements):
                found = list(map(self.body.held, found))
            self.body.emit(*statements)
            found += self.items_of(value) if isinstance(node, ast.Starred) else [value]
        return found

    def test(self, node: ast.expr) -> Term:
        if isinstance(node, ast.BoolOp):
            return self._either(node.values, isinstance(node.op, ast.And))
        return truth(self.value(node))

    def _Constant(self, node: ast.Constant) -> Any:
        return self.module.lifted(node.value)

    def _Name(self, node: ast.Name) -> Any:
        code, name = self.function.__code__, node.id
        if name in self.variables:
            return self.variables[name]
        if name not in (*code.co_varnames, *code.co_cellvars):
            for scope in (captured_by(self.function), self.function.__globals__, vars(builtins)):
                if name in scope:
                    return self.module.lifted(scope[name], name)
        raise Untranslatable(f"reads '{name}' where it may have no value")

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self.values(node.elts))

    def _List(self, node: ast.List) -> Any:
        return Listed(self.values(node.elts))

    def _Slice(self, node: ast.Slice) -> slice:
        parts = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
        return slice(*self.values(parts))

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.values([node.left, node.right])
        if isinstance(left, tuple) and isinstance(right, tuple) and isinstance(node.op, ast.Add):
            return _like(left, left + right)
        for items, count in ((left, right), (right, left)):
            if isinstance(items, tuple) and isinstance(count, Term) and isinstance(node.op, ast.Mult):
                return _like(items, items * fixed(count, "a count"))
        if isinstance(node.op, ast.Pow) and _turns_complex(node, left, right):
            left = n.converted(left, COMPLEX)
        elif isinstance(node.op, ast.Pow) and isinstance(getattr(node.right, "op", None), ast.USub):
            left = self.body.mapped(lambda base: n.converted(base, REAL) if base.type.is_whole else base, left)
        return LIBRARY[OPERATORS[type(node.op)]](self, *self.matched([node.left, node.right], [left, right]))

    def matched(self, nodes: Sequence[ast.expr], values: Sequence[Any]) -> list[Any]:
        """One of Python's own numbers takes the precision of a float32 beside it, as in NumPy."""
        is_single = any(isinstance(value, Term | Tensor) and value.type == SINGLE for value in values)
        return [
            n.converted(value, SINGLE)
            if is_single and _is_pythons(node, value) and not is_ours(self.function.__module__)
            else value
            for node, value in zip(nodes, values, strict=True)
        ]

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return n.negation(self.test(node.operand))
        operand = self.value(node.operand)
        is_inverted = isinstance(node.op, ast.Invert) and isinstance(operand, Term) and operand.type.kind is Kind.BOOL
        if is_inverted:
            raise Untranslatable("uses ~ on one truth value, which Python and NumPy read differently. Use not")
        return LIBRARY[OPERATORS[type(node.op)]](self, operand)

    def _Compare(self, node: ast.Compare) -> Any:
        nodes = [node.left, *node.comparators]
        operands = self.matched(nodes, self.values(nodes))
        tests = list(map(self._compared, node.ops, operands, operands[1:]))
        return functools.reduce(functools.partial(n.logical, "&&"), tests)

    def _compared(self, how: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(how, ast.In | ast.NotIn):
            tests = [self._compared(ast.Eq(), left, item) for item in self.items_of(right)]
            found = functools.reduce(functools.partial(n.logical, "||"), tests, n.truth(n.ZERO))
            return found if isinstance(how, ast.In) else n.negation(found)
        are_numeric = [isinstance(side, Term | Tensor) for side in (left, right)]
        are_arrays = [isinstance(side, Term | Tensor | tuple) for side in (left, right)]
        if any(are_numeric) and all(are_arrays) and type(how) in OPERATORS:
            return LIBRARY[OPERATORS[type(how)]](self, left, right)
        if not isinstance(how, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            raise Untranslatable("orders values that are not numbers. Compare their items, or use np.array")
        is_equal = sum(are_numeric) != 1 and fixed(left, "a value") == fixed(right, "a value")
        return number(bool(is_equal) == isinstance(how, ast.Is | ast.Eq))

    def _either(self, nodes: Sequence[ast.expr], is_and: bool) -> Term:
        """``and`` or ``or``, where only the truth of the result counts."""
        first = self.test(nodes[0])
        if len(nodes) == 1 or known(first) == (not is_and):
            return first
        with self.body.captured() as statements:
            rest = self._either(nodes[1:], is_and)
        if not statements:
            return n.logical("&&" if is_and else "||", first, rest)
        goes_on = statements, rest
        decided: Branch = [], number(not is_and)
        return self._chosen(first, goes_on, decided) if is_and else self._chosen(first, decided, goes_on)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        first, is_and = self.value(node.values[0]), isinstance(node.op, ast.And)
        rest = node.values[1] if len(node.values) == 2 else ast.BoolOp(node.op, node.values[1:])
        if known(test := truth(first)) is not None:
            return self.value(rest) if known(test) == is_and else first
        statements, second = goes_on = self._apart(rest)
        if not statements and first.type.kind is second.type.kind is Kind.BOOL:
            return n.logical("&&" if is_and else "||", first, second)
        return self._chosen(test, goes_on, ([], first)) if is_and else self._chosen(test, ([], first), goes_on)

    def _IfExp(self, node: ast.IfExp) -> Any:
        test = self.test(node.test)
        if isinstance(test, Number):
            return self.value(node.body if test.value else node.orelse)
        return self._chosen(test, self._apart(node.body), self._apart(node.orelse))

    def _apart(self, node: ast.expr) -> Branch:
        with self.body.captured() as statements:
            return statements, self.value(node)

    def _chosen(self, test: Term, one: Branch, other: Branch) -> Any:
        if isinstance(test, Number):
            statements, value = one if test.value else other
            self.body.emit(*statements)
            return value
        if not (one[0] or other[0]) and isinstance(one[1], Term) and isinstance(other[1], Term):
            return n.select(test, one[1], other[1])
        result = self._merged(one, other)
        self.body.emit(If(test, one[0], other[0]))
        return result

    def _merged(self, *branches: Branch) -> Any:
        (_, a), (_, b) = branches
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
            return rebuilt(a, [self._merged(*((code, value[k]) for code, value in branches)) for k in range(len(a))])
        if isinstance(a, Term) and isinstance(b, Term):
            result: Any = self.body.local("chosen", a.type.joined(b.type))
        elif isinstance(a, Tensor) and isinstance(b, Tensor) and len(a.shape) == len(b.shape):
            if isinstance(a, View) and isinstance(b, View) and (a.type, a.strides) == (b.type, b.strides):
                return self.body.either_view(*branches)
            if a.fixed_shape() != b.fixed_shape():
                raise Untranslatable("chooses between arrays of different shapes")
            result = self.body.temporary(a.type.joined(b.type), a.shape)
        else:
            raise Untranslatable("chooses between values of different kinds")
        for code, value in branches:
            with self.body.captured() as statements:
                (self.body.assign if isinstance(value, Term) else self.body.store)(result, value)
            code += statements
        return result

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Listed:
        before = dict(self.variables)
        found = Listed(self.body.held(self.value(node.elt)) for _ in self._rounds(*node.generators))
        self.variables = before
        return found

    def _rounds(self, loop: ast.comprehension, *inner: ast.comprehension) -> Iterator[None]:
        """Binds a comprehension's names for each of its items in turn."""
        for item in self.items_of(self.value(loop.iter)):
            self._name(loop.target, item)
            if all(fixed(self.test(test), "a comprehension's condition") for test in loop.ifs):
                yield from self._rounds(*inner) if inner else [None]

    def _name(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        else:
            for inner, item in zip(target.elts, self.items_of(value), strict=True):
                self._name(inner, item)

    _GeneratorExp = _ListComp

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.item(*self.operands_of(node))

    def operands_of(self, node: ast.Subscript) -> tuple[Any, Any]:
        holder, index = self.values([node.value, node.slice])
        if isinstance(index, Listed):
            return holder, self.body.as_array(index)
        if isinstance(index, tuple) and isinstance(holder, Tensor):
            items = [self.body.as_array(item) if isinstance(item, tuple) else item for item in index]
            index = tuple(one for item in items for one in (places_of(self.body, item) if is_mask(item) else [item]))
        return holder, index

    def item(self, holder: Any, index: Any) -> Any:
        if isinstance(holder, tuple) and (isinstance(index, slice) or known(index) is not None):
            bounds = isinstance(index, slice) and slice(*fixed((index.start, index.stop, index.step), "a slice"))
            return _like(holder, holder[bounds]) if bounds else holder[known(index)]
        if holder is np.r_ or holder is np.c_:
            return LIBRARY[holder](self, index if isinstance(index, tuple) else (index,))
        if is_mask(index):
            return selected(self.body, self.body.as_array(holder), index)
        if isinstance(holder, Term) and index == ():
            return holder
        return indexed(self.body.as_array(holder), index, self.is_checked)

    def _Attribute(self, node: ast.Attribute) -> Any:
        holder, name = self.value(node.value), node.attr
        if isinstance(holder, Object):
            return self._of_object(holder, name)
        if not isinstance(holder, Term | Tensor):
            found = getattr(holder, name)
            return found if isinstance(holder, tuple) else self.module.lifted(found, name.upper())
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](self, holder)
        if form := METHODS.get(name) or (name != "sort" and LIBRARY.get(getattr(np, name, None))):
            return Method(form, holder, is_entry=True)
        raise Untranslatable(f"uses .{name} of an array, which has no form in C. Write it with a loop")

    def _of_object(self, holder: Object, name: str) -> Any:
        owner = holder.struct.owner
        if name in holder.struct.variables:
            return holder.variable(name)
        declared = inspect.getattr_static(owner, name)
        if isinstance(declared, property):
            return self.call(declared.fget, [holder], {})
        if isinstance(declared, FunctionType) and name not in vars(owner):
            return Method(declared, holder)
        value = getattr(owner, name)
        if isinstance(value, Part):
            return holder.part(name)
        if type(value) in (tuple, list) and any(isinstance(item, Part) for item in value):
            return tuple(
                holder.part(f"{name}.{k}") if isinstance(item, Part) else self.module.lifted(item)
                for k, item in enumerate(value)
            )
        return self.module.lifted(value, f"{holder.struct.name}_{name}")

    def _Call(self, node: ast.Call) -> Any:
        if any(keyword.arg is None for keyword in node.keywords):
            raise Untranslatable("passes arguments with **")
        function, *given = self.values([node.func, *node.args, *(keyword.value for keyword in node.keywords)])
        split = len(given) - len(node.keywords)
        return self.call(
            function, given[:split], dict(zip((str(k.arg) for k in node.keywords), given[split:], strict=True))
        )

    def call(self, function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        if isinstance(function, Method):
            if function.is_entry:
                return self._entry(function.function, "a method", [function.receiver, *arguments], named)
            return self._invoke(self, function.function, [function.receiver, *arguments], named)
        function = getattr(function, "py_func", function)
        if function in (range, enumerate, zip, reversed):
            return self._iterable(function, *arguments, **named)
        if isinstance(function, type) and hasattr(function, "_fields"):
            return function(*arguments, **named)
        if is_in_half_precision(function) and all(getattr(one, "type", None) == BOOL for one in arguments):
            raise Untranslatable(HALF_PRECISION)
        if function in LIBRARY and function not in OWN:
            with contextlib.suppress(NotConstant):
                return self._on_constants(function, arguments, named, function.__name__)
        if function in LIBRARY:
            return self._entry(LIBRARY[function], getattr(function, "__name__", "it"), arguments, named)
        home = (getattr(function, "__module__", None) or "").split(".")
        if isinstance(function, FunctionType) and home[0] not in (*PURE_MODULES, "scipy", "torch", "random"):
            return self._invoke(self, function, arguments, named)
        name = getattr(function, "__name__", type(function).__name__)
        if (home[0] in PURE_MODULES or isinstance(function, np.ufunc)) and "random" not in home:
            with contextlib.suppress(NotConstant):
                return self._on_constants(function, arguments, named, name)
        raise Untranslatable(f"calls {name}, which has no form in C. Call it in setup, or write it with a loop")

    def _entry(self, form: Any, name: str, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        try:
            return form(self, *arguments, **named)
        except TypeError:
            try:
                inspect.signature(form).bind(self, *arguments, **named)
            except TypeError as error:
                raise Untranslatable(f"calls {name} in a way that has no form in C: {error}") from None
            raise

    def _on_constants(self, function: Any, arguments: Sequence[Any], named: dict[str, Any], name: str) -> Any:
        """Any of NumPy's functions will do on constants, such as ``np.hanning(64)``."""
        result = function(*map(lowered, arguments), **{key: lowered(value) for key, value in named.items()})
        found = self.module.lifted(result, name)
        return Lazy.of(found.shape, found.at) if isinstance(found, View) else found

    def _iterable(self, function: Any, *given: Any, start: Term = n.ZERO, strict: Any = None) -> Any:
        if function is range:
            return Range(*map(self.steady, (n.ZERO, *given) if len(given) == 1 else given))
        if function is enumerate:
            given, start = given[:1], given[1] if given[1:] else start
        if any(isinstance(one, tuple) for one in given):
            items = list(map(self.items_of, given))
            counted = ((n.add(start, number(k)), item) for k, item in enumerate(items[0]))
            return tuple(counted if function is enumerate else function(*items))
        each = list(map(self.steps_of, given))
        length = functools.reduce(n.minimum, (steps.length for steps in each))
        if function is reversed:
            return Steps(length, lambda k: each[0].item(n.within(n.subtract(n.subtract(length, n.ONE), k), 0)))
        counters = [lambda k: n.add(start, k)] if function is enumerate else []
        return Steps(length, lambda k: tuple(item(k) for item in (*counters, *(steps.item for steps in each))))

    def steps_of(self, value: Any) -> Steps:
        if isinstance(value, Range):
            start, stop, step = value.start, value.stop, value.step
            length = n.maximum(n.negative(n.floor_divide(n.subtract(start, stop), step)), n.ZERO)
            return Steps(length, lambda k: n.add(start, n.multiply(k, step)))
        if isinstance(value, Tensor):
            tensor = self.body.held(value)
            return Steps(tensor.shape[0], lambda k: indexed(tensor, k))
        if not isinstance(value, Steps):
            raise Untranslatable("loops over something that is not a range, an array or a tuple")
        return value

    def items_of(self, value: Any) -> list[Any]:
        """All of them at once, so their number must be small and fixed."""
        if isinstance(value, tuple):
            return list(value)
        steps = self.steps_of(value)
        if fixed(steps.length, "a length") > LONGEST_UNROLLED:
            raise Untranslatable(f"lists more than {LONGEST_UNROLLED} items. Write it with a loop")
        return [steps.item(number(k)) for k in range(known(steps.length))]


def _like(original: tuple[Any, ...], items: tuple[Any, ...]) -> tuple[Any, ...]:
    return Listed(items) if isinstance(original, Listed) else items


def _is_pythons(node: ast.expr, value: Any) -> bool:
    """A block's inputs, parameters and variables are NumPy's numbers."""
    if not isinstance(value, Term) or value.type.kind is Kind.COMPLEX:
        return False
    text = ast.unparse(node)
    is_call = isinstance(node, ast.Call) and text.startswith(("math.", "len(", "float(", "int(", "round("))
    return is_call or (isinstance(value, Number) and "self." not in text and "np." not in text.replace("np.pi", ""))


def _turns_complex(node: ast.BinOp, base: Any, exponent: Any) -> bool:
    """Python's own constants do so where NumPy's give NaN."""
    sides = (node.left, base), (node.right, exponent)
    are_written = all(isinstance(value, Number) and _is_pythons(side, value) for side, value in sides)
    return are_written and base.value < 0 and exponent.value % 1 > 0


def truth(value: Any) -> Term:
    if isinstance(value, Tensor):
        raise Untranslatable("takes an array for true or false. Use .any() or .all()")
    return n.truth(value) if isinstance(value, Term) else number(bool(value))
