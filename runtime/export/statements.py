"""From Python's statements to those of the typed form."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import Location, is_ours
from . import numbers as n
from .arrays import ANYWHERE, ARGUMENT, FIXED, TEMPORARY, Lazy, Tensor, View, fitted, indexed
from .body import Body, check_storable, rebuilt
from .expressions import OPERATORS, Expressions, Range, leaves
from .form import (
    For,
    If,
    Jump,
    Kind,
    Load,
    Local,
    Number,
    Statement,
    Term,
    Type,
    Untranslatable,
    While,
    between,
    has_effect,
)
from .library import LIBRARY
from .numbers import ONE, ZERO, known, number
from .objects import Module, Object
from .selections import is_mask, store_selected
from .source import Liveness, assigned, written_through

MISTAKES = (TypeError, AttributeError, IndexError, ValueError)


class Widened(Exception):
    """A variable was given a value that its type cannot hold, so the function is translated again."""


@dataclass
class Slot:
    """The home of a name that a loop or a branch binds, and that is read later. It is made at its first value."""

    key: Any
    home: Any = None


@dataclass
class Returned(Statement):
    """A return, whose statements are written once all of the function's are known."""

    value: Any
    body: list[Statement] = field(default_factory=list)


class Statements(Expressions):
    """``widths`` has the types that earlier attempts found its slots to need."""

    def __init__(
        self,
        module: Module,
        body: Body,
        function: Any,
        invoke: Callable[..., Any],
        source: list[ast.stmt],
        widths: dict[Any, Type],
    ) -> None:
        super().__init__(module, body, function, invoke)
        self._liveness, self._widths = Liveness(source), widths
        self._written_through = written_through(source)
        self._slots: dict[str, Slot] = {}
        self._live: set[str] = set()
        self._depth = 0
        self._born: dict[str, tuple[int, Any]] = {}  # each name's last value of its own, and the depth it came at
        self.returns: list[Returned] = []
        self.replaced: set[str] = set()
        self.outlived: set[str] = set()  # those that were replaced while an argument was still in use

    def run(self, statements: list[ast.stmt]) -> bool:
        """Whether the end of the statements can be reached."""
        for node in statements:
            self._live = self._liveness.after[node]
            with self.blamed(node):
                visit = getattr(self, f"_{type(node).__name__}", None)
                if visit is None:
                    raise Untranslatable(f"uses '{ast.unparse(node).split()[0].rstrip(':')}', which firmware cannot do")
                if visit(node) is False:
                    return False
        return True

    @contextlib.contextmanager
    def blamed(self, node: ast.stmt) -> Iterator[None]:
        """An error names the innermost line that is the user's own."""
        try:
            try:
                yield
            except MISTAKES as error:
                raise Untranslatable(
                    f"has no form in C at '{ast.unparse(node).splitlines()[0][:60]}' ({error})"
                ) from error
        except Untranslatable as error:
            if not is_ours(self.function.__module__):
                error.blame(self.function, Location(self.function.__code__.co_filename, node.lineno))
            raise

    def _Pass(self, node: ast.stmt) -> None:
        pass

    def _Assert(self, node: ast.Assert) -> None:
        """Firmware does not stop, so only what is known now to be false counts."""
        test = None
        with self.body.captured(), contextlib.suppress(Untranslatable):
            test = self.test(node.test) if ".shape" in ast.unparse(node.test) else None
        if test and known(test) is False:
            raise Untranslatable(f"fails: {ast.unparse(node.msg or node.test)}")

    def _Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def _Return(self, node: ast.Return) -> bool:
        self.leave(node.value and self.value(node.value))
        return False

    def leave(self, value: Any) -> None:
        self.returns.append(Returned(value))
        self.body.emit(self.returns[-1])

    def _Break(self, node: ast.stmt) -> bool:
        self.body.emit(Jump(type(node).__name__.lower()))
        return False

    _Continue = _Break

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.value(node.value))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        if len(node.targets) > 1:
            value = self.steady(value) if isinstance(value, Term) else self.body.held(value)
        for target in node.targets:
            self.bind(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        place = self.operands_of(node.target) if isinstance(node.target, ast.Subscript) else None
        with self.body.captured() as statements:
            change = self.value(node.value)
        old = self.item(*place) if place else self.value(node.target)
        before = self.body.held(old) if has_effect(statements) and isinstance(old, Term) else old
        self.body.emit(*statements)
        new = LIBRARY[OPERATORS[type(node.op)]](self, *self.matched([node.target, node.value], [before, change]))
        if place:
            self._set_item(*place, new)
        elif isinstance(old, Tensor):
            self.body.store(old, new)  # type: ignore[arg-type]
        else:
            self.bind(node.target, new)

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._set_name(target.id, value)
        elif isinstance(target, ast.Subscript):
            with self.body.captured() as statements:
                place = self.operands_of(target)
            value = self.body.held(value) if has_effect(statements) else value
            self.body.emit(*statements)
            self._set_item(*place, value)
        elif isinstance(target, ast.Attribute):
            self._set_attribute(self.value(target.value), target.attr, value)
        elif isinstance(target, ast.Tuple | ast.List) and not any(isinstance(t, ast.Starred) for t in target.elts):
            items = self.items_of(value)
            if len(items) != len(target.elts):
                raise Untranslatable(f"unpacks {len(items)} values into {len(target.elts)} names")
            is_plain = [isinstance(t, ast.Name) and t.id not in self._slots for t in target.elts]
            for k, inner in enumerate(target.elts):
                if not all(is_plain[:k]):
                    items[k] = self._kept(items[k], inner)
            for inner, item in zip(target.elts, items, strict=True):
                self.bind(inner, item)
        else:
            raise Untranslatable(f"assigns to {ast.unparse(target)}")

    def steady(self, term: Term) -> Term:
        is_a_home = term in leaves(tuple(slot.home for slot in self._slots.values()))
        return self.body.copied(term) if is_a_home else self.body.held(term)

    def _kept(self, value: Any, target: ast.expr) -> Any:
        """A value that waits while other targets of the same assignment are set."""
        if isinstance(value, Term):
            return self.steady(value)
        is_replaced = isinstance(target, ast.Attribute) or getattr(target, "id", None) in self._slots
        if isinstance(value, View) and is_replaced and value.root != FIXED:
            return self.body.stored(value)
        return self.body.held(value)

    def _set_name(self, name: str, value: Any) -> None:
        if slot := self._slots.get(name):
            slot.home = self.variables[name] = self._put(slot.home, value, name, slot.key)
        elif isinstance(value, View) and self._outlives(value):
            self.variables[name] = self.body.stored(value, name)
        else:
            self.variables[name] = self.body.held(value, name)
            self._born[name] = self._depth, self.variables[name]

    def _outlives(self, view: View) -> bool:
        """Whether a view is the whole of a slot, whose next value would overwrite it."""
        return any(isinstance(slot.home, View) and slot.home.is_same(view) for slot in self._slots.values())

    def _put(self, home: Any, value: Any, name: str, key: Any) -> Any:
        """Store a value in a slot's home, which is made if there is none."""
        if isinstance(value, tuple) and (home is None or (isinstance(home, tuple) and len(home) == len(value))):
            items = [self.body.copied(item) if isinstance(item, Local) else item for item in value]
            homes = home or [None] * len(value)
            return rebuilt(value, [self._put(homes[k], item, name, (key, k)) for k, item in enumerate(items)])
        if isinstance(value, Range) and isinstance(home, Range | None):
            bounds = home and (home.start, home.stop, home.step)
            return Range(*self._put(bounds, (value.start, value.stop, value.step), name, key))
        if not isinstance(value, Term | Tensor) and home in (None, value):
            return value
        if home is not None and (
            not isinstance(value, Term | Tensor) or isinstance(home, Tensor) != isinstance(value, Tensor)
        ):
            raise Untranslatable(f"gives '{name}' values of different kinds in a loop or a branch")
        needed = self._widths[key] = self._widths.get(key, value.type).joined(value.type).rounded()
        if home is None:
            home = (
                self.body.temporary(needed, tuple(map(number, value.fixed_shape())), name)
                if isinstance(value, Tensor)
                else self.body.local(name, needed)
            )
        if not home.type.holds(needed):
            raise Widened
        if isinstance(value, Term):
            self.body.assign(home, value)
            return home
        if value.fixed_shape() != home.fixed_shape():
            raise Untranslatable(f"gives '{name}' arrays of different shapes in a loop or a branch")
        if isinstance(value, View) and value.root != FIXED and not value.root.startswith(TEMPORARY):
            raise Untranslatable(
                f"binds '{name}' to a view of the state, and again in a loop or a branch. Take a .copy()"
            )
        self.body.store(home, value)
        return home

    def _set_attribute(self, holder: Any, name: str, value: Any) -> None:
        if not (isinstance(holder, Object) and name in holder.struct.owner._initial_state):
            raise Untranslatable(f"assigns to '{name}' as it runs. Declare it with state()")
        variable = holder.variable(name)
        if isinstance(variable, View):
            self.keep_old({variable.root})
            self.body.store(variable, value)
        elif not isinstance(value, Term) or (variable.type.kind is Kind.INT and not value.type.is_whole):
            raise Untranslatable(f"assigns to '{name}' a value that it cannot hold. Start it as floats, or as an array")
        else:
            self.body.assign(variable, value)

    def keep_old(self, roots: set[str]) -> None:
        """In Python, a local that held a state array keeps it when the state is given a new one."""
        self.replaced |= roots
        live = {name: self.variables[name] for name in sorted(self._live & self.variables.keys())}
        if any(getattr(value, "root", "") == ARGUMENT for value in live.values()):
            self.outlived |= roots
        holders = {name: value for name, value in live.items() if any(_lies_in(leaf, roots) for leaf in leaves(value))}
        if not holders:
            return
        name, *others = holders
        if self._depth or not all(isinstance(one, View) for one in holders.values()):
            raise Untranslatable(f"replaces an array in a loop or a branch while '{name}' holds it. Take a .copy()")
        if others and self._written_through & holders.keys():  # copies would not see each other's changes
            raise Untranslatable(f"replaces an array while '{name}' and '{others[0]}' both hold it. Take a .copy()")
        self.variables |= {name: self.body.stored(view, name) for name, view in holders.items()}

    def _set_item(self, holder: Any, index: Any, value: Any) -> None:
        value = self.body.as_array(value)
        check_storable(holder, value)
        if is_mask(index):
            store_selected(self.body, holder, index, value)
            return
        target = indexed(holder, index, self.is_checked)
        if isinstance(target, Lazy):  # its elements are places, by an array of indices
            value = self.body.stored(value) if isinstance(value, Tensor) else self.body.held(value)
            with self.body.loops(target.shape) as places:
                self.body.assign(target.at(places), self.body.mapped(lambda _, v: v, target, value).at(places))
        elif isinstance(target, Load):
            self.body.assign(target, LIBRARY[np.reshape](self, value, ()) if isinstance(value, Tensor) else value)
        else:
            self.body.store(target, value if self.is_checked else fitted(value, target.shape))

    @contextlib.contextmanager
    def _carrying(self, node: ast.stmt) -> Iterator[None]:
        """Within a loop or a branch, what it binds and is read later goes to a slot."""
        (bound, changed), outer = assigned(node), dict(self._slots)
        changed = {name for name in changed if not isinstance(self.variables.get(name), Tensor)}
        for name in sorted(((bound | changed) & self._liveness.after[node]) - outer.keys()):
            slot = self._slots[name] = Slot((node, name))
            if name in self.variables:
                old = self.variables[name]
                is_own = isinstance(old, Local) and self._born.get(name) == (self._depth, old)
                fits = is_own and not old.type.is_whole and old.type.holds(self._widths.get(slot.key, old.type))
                slot.home = old if fits else None
                self._set_name(name, old)
        self._depth += 1
        yield
        self._depth -= 1
        self.variables |= {name: slot.home for name, slot in self._slots.items() if slot.home is not None}
        self._slots = outer

    def _branch(self, statements: list[ast.stmt]) -> tuple[list[Statement], bool]:
        before = dict(self.variables)
        with self.body.captured() as inner:
            goes_on = self.run(statements)
        self.variables = before
        return inner, goes_on

    def _If(self, node: ast.If) -> bool:
        test = self.test(node.test)
        if isinstance(test, Number):
            return self.run(node.body if test.value else node.orelse)
        with self._carrying(node):
            (body, goes_on), (otherwise, also) = self._branch(node.body), self._branch(node.orelse)
            self.body.emit(If(test, body, otherwise))
        return goes_on or also

    def _While(self, node: ast.While) -> bool:
        _refuse_else(node)
        with self._carrying(node):
            with self.body.captured() as statements:
                test = self.test(node.test)
            body = self._branch(node.body)[0]
            leaving = If(n.negation(test), [Jump("break")])
            self.body.emit(While(number(True), [*statements, leaving, *body]) if statements else While(test, body))
        return known(test) is not True or _jumps(node, ast.Break)

    def _For(self, node: ast.For) -> bool:
        _refuse_else(node)
        over, jumps = self.value(node.iter), _jumps(node, ast.Break | ast.Continue)
        if isinstance(over, tuple):
            if not jumps:
                return self._unrolled(node, self.body.held(over))
            over = self.body.as_array(over)
        steps = self.steps_of(over)
        if known(steps.length) == 0 or (known(steps.length) == 1 and not jumps):
            return self._unrolled(node, self.items_of(steps))
        is_range = isinstance(over, Range) and (over.step.type.low >= 0 or over.step.type.high < 0)
        start, stop, step = (
            (over.start, over.stop, over.step) if is_range else (ZERO, self.body.held(steps.length), ONE)
        )
        ends = (start.type.low, stop.type.high - 1) if step.type.low >= 0 else (stop.type.low + 1, start.type.high)
        with (
            self.body.counting(between(ends[0], max(ends)), getattr(node.target, "id", "") * is_range) as counter,
            self._carrying(node),
        ):
            before = dict(self.variables)
            with self.body.captured() as inner:
                if is_range and isinstance(node.target, ast.Name) and node.target.id not in self._slots:
                    self.variables[node.target.id] = counter
                else:
                    self.bind(node.target, counter if is_range else steps.item(counter))
                self.run(node.body)
            self.variables = before
            self.body.emit(For(counter, start, stop, step, inner))
        return True

    def _unrolled(self, node: ast.For, items: Any) -> bool:
        for item in items:
            self.bind(node.target, item)
            if not self.run(node.body):
                return False
        return True


def _lies_in(value: Any, roots: set[str]) -> bool:
    return isinstance(value, View) and bool(roots) and value.root in (*roots, ANYWHERE)


def _refuse_else(loop: ast.For | ast.While) -> None:
    if loop.orelse:
        raise Untranslatable("has a loop with an else. Use a flag")


def _jumps(node: ast.AST, kinds: Any) -> bool:
    """Whether a loop has such a jump of its own."""
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.For | ast.While))
    return any(isinstance(child, kinds) or _jumps(child, kinds) for child in inner)
