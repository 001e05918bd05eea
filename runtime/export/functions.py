"""Calls. Each Python function becomes a C function for each kind of arguments that it gets."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import definition_site
from . import numbers as n
from .arrays import ANYWHERE, ARGUMENT, FIXED, TEMPORARY, Tensor, View, shape_of, strides_for
from .body import Body, common_type
from .expressions import Expressions, Method, Range, Steps, leaves, refilled
from .form import INT, Invoke, Jump, Kind, Local, Member, Number, Term, Type, Untranslatable, Variable
from .numbers import ZERO, known, number
from .objects import Module, Object
from .source import definition_of, statements_of
from .statements import Returned, Statements, Widened

DEEPEST_INLINING = 50


@dataclass
class Translated:
    """``result`` has the form of what it returns. The terms and views in it stand for what a caller gets.

    That is C's return value if ``is_returned``. Otherwise the caller passes a place for each.
    """

    name: str
    result: Any
    is_returned: bool
    replaced: set[str]
    outlived: set[str]


def is_variable(leaf: Any) -> bool:
    return isinstance(leaf, Term | Tensor) and not isinstance(leaf, Number)


def invoke(caller: Expressions, function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """A function that is one ``return`` is written in its caller's place, so that it can give a view. So is a
    built-in one whose arrays change their size, since a C function's results have a fixed one."""
    given = _bound(caller.module, function, arguments, named)
    if is_one_expression(function) or (_has_a_changing_size(given) and _returns_at_its_end(function)):
        return inlined(caller, function, {name: _argument(caller.body, value) for name, value in given.items()})
    return called(caller, function, given)


def is_one_expression(function: Any) -> bool:
    source = source_of(function)
    return len(source) == 1 and isinstance(source[0], ast.Return) and source[0].value is not None


def _has_a_changing_size(given: dict[str, Any]) -> bool:
    return any(known(size) is None for leaf in leaves(tuple(given.values())) for size in shape_of(leaf))


def _returns_at_its_end(function: Any) -> bool:
    source = source_of(function)
    returns = [node for statement in source for node in ast.walk(statement) if isinstance(node, ast.Return)]
    return function.__module__.endswith(("routines", "writing")) and returns == source[-1:]


def source_of(function: Any) -> list[ast.stmt]:
    try:
        return statements_of(definition_of(function))
    except Untranslatable as error:
        error.blame(function, definition_site(function))
        raise


def _bound(module: Module, function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(function, follow_wrapped=False)
    given = signature.bind(*arguments, **named).arguments
    defaults = {name: () if p.kind is p.VAR_POSITIONAL else p.default for name, p in signature.parameters.items()}
    return {name: given[name] if name in given else module.lifted(defaults[name]) for name in defaults}


def _argument(body: Body, value: Any) -> Any:
    return value if isinstance(value, View) else body.held(value)


def inlined(caller: Expressions, function: Any, given: dict[str, Any]) -> Any:
    source, widths = source_of(function), dict[Any, Type]()
    if caller.inlining >= DEEPEST_INLINING:
        raise Untranslatable("calls itself. Use a loop")
    while True:
        inner = Statements(caller.module, caller.body, function, invoke, source, widths)
        inner.variables, inner.inlining = dict(given), caller.inlining + 1
        with contextlib.suppress(Widened), caller.body.captured() as statements:
            inner.run(source[:-1])
            with inner.blamed(source[-1]):
                result = inner.value(source[-1].value)  # type: ignore[attr-defined]
            break
    caller.body.emit(*statements)
    caller.keep_old(inner.replaced)
    return result


def called(caller: Expressions, function: Any, given: dict[str, Any], places: Sequence[Any] = ()) -> Any:
    """``places`` are where its results must go, if the caller has those already."""
    body = caller.body
    given = {
        name: refilled(v, (body.in_memory(x) if isinstance(x, Tensor) else x for x in leaves(v)))
        for name, v in given.items()
    }
    flat = list(leaves(tuple(given.values())))
    key = function, bool(places), caller.module.in_interrupt, refilled(tuple(given.values()), map(_signature, flat))
    if key not in caller.module.translated:
        caller.module.translated[key] = None
        caller.module.translated[key] = _translate(caller.module, function, given, gives_views=not places)
    found = caller.module.translated[key]
    if found is None:
        raise Untranslatable("calls itself. Use a loop")
    if any(isinstance(leaf, View) and leaf.root in found.outlived for leaf in flat):
        raise Untranslatable(
            f"passes a state array to {function.__name__}, which replaces it meanwhile. Pass a .copy()"
        )
    caller.keep_old(found.replaced)
    passed, results, target = [term for leaf in flat for term in _passed(leaf)], [], None
    is_on_part = flat and isinstance(flat[0], Object) and not flat[0].is_pointer
    holder = re.split(r"->|\.", flat[0].path)[-1] if is_on_part else ""
    label = f"{holder}_{function.__name__}"
    place: Any
    for leaf, place in zip(leaves(found.result), itertools.chain(places, itertools.repeat(None)), strict=False):
        if isinstance(leaf, View) and found.is_returned:
            target = body.local(label, leaf.type, leaf.access)
            leaf = replace(leaf, base=target)
        elif isinstance(leaf, View):
            if isinstance(place, View) and place.type == leaf.type and place.size == leaf.size:
                leaf = replace(place, shape=leaf.shape, strides=leaf.strides)
            else:
                leaf = body.temporary(leaf.type, leaf.shape)
            passed.append(leaf.pointer)
        elif is_variable(leaf):
            is_ready = isinstance(place, Member) and place.type == leaf.type
            leaf = place if is_ready else body.local(label, leaf.type)
            target, passed = (leaf, passed) if found.is_returned else (None, [*passed, n.address_of(leaf)])
        results.append(leaf)
    body.emit(Invoke(target, found.name, passed))
    return refilled(found.result, iter(results))


def _signature(leaf: Any) -> Any:
    """All that a function's code depends on."""
    if isinstance(leaf, Number):
        return leaf, leaf.type
    if isinstance(leaf, Term):
        return leaf.type.rounded()
    if isinstance(leaf, View):
        sizes = tuple((size.type, known(size)) for size in leaf.shape)
        return leaf.type, sizes, leaf.strides, leaf.access, leaf.is_stand_in
    if isinstance(leaf, Method | Range | Steps):
        raise Untranslatable("passes a method or a range to a function")
    return leaf.struct if isinstance(leaf, Object) else leaf


def _passed(leaf: Any) -> list[Term]:
    if isinstance(leaf, View):
        return [leaf.pointer, *(size for size in leaf.shape if known(size) is None)]
    if isinstance(leaf, Object):
        return [leaf.pointer] if leaf.struct.has_state else []
    return [leaf] if is_variable(leaf) else []


def _parameter(body: Body, name: str, leaf: Any) -> Any:
    if isinstance(leaf, View):
        base = body.parameter(name, leaf.type, leaf.access)
        shape = tuple(
            size if known(size) is not None else body.parameter(f"{name}_length", size.type) for size in leaf.shape
        )
        root = FIXED if leaf.root == FIXED else ARGUMENT
        return replace(leaf, shape=shape, base=base, offset=ZERO, root=root, values=None)
    if isinstance(leaf, Object):
        pointer = body.parameter(name, INT, leaf.struct.name).name if leaf.struct.has_state else ""
        return Object(leaf.struct, pointer, is_pointer=True)
    return body.parameter(name, leaf.type.rounded()) if is_variable(leaf) else leaf


def _translate(module: Module, function: Any, given: dict[str, Any], *, gives_views: bool) -> Translated:
    source, widths, owner = source_of(function), dict[Any, Type](), next(iter(given.values()), None)
    is_method = isinstance(owner, Object) and hasattr(owner.struct.owner, function.__name__)
    home = owner.struct.name if is_method else ""  # type: ignore[union-attr]
    name = module.names.fresh(f"{home or 'do'}_{function.__name__.strip('_')}")
    while True:
        body = Body(name, (inspect.getdoc(function) or "").partition("\n\n")[0], module.names)
        inner = Statements(module, body, function, invoke, source, widths)
        for parameter, value in given.items():
            inner.variables[parameter] = refilled(value, (_parameter(body, parameter, leaf) for leaf in leaves(value)))
        try:
            if inner.run(source):
                inner.leave(None)
            break
        except Widened:
            continue
    with inner.blamed(source[-1] if source else ast.Pass(lineno=1, col_offset=0)):
        result, is_returned = _finish(body, inner.returns, gives_views)
    module.functions[name], body.function.owner, body.function.in_interrupt = body.function, home, module.in_interrupt
    return Translated(name, result, is_returned, inner.replaced, inner.outlived)


def _finish(body: Body, returns: list[Returned], gives_views: bool) -> tuple[Any, bool]:
    """Write each return, now that all are known."""
    rows = [list(leaves(returned.value)) for returned in returns]
    if len(set(map(len, rows))) != 1:
        raise Untranslatable("returns different numbers of values")
    columns = list(zip(*rows, strict=True))
    forms = [_common_form(column) for column in columns]
    variables = [k for k, form in enumerate(forms) if is_variable(form)]
    is_returned = len(variables) == 1 and (
        isinstance(forms[variables[0]], Term) or (gives_views and _are_views(columns[variables[0]]))
    )
    for k in variables:
        form = forms[k]
        if is_returned and isinstance(form, View):
            root = FIXED if any(view.root == FIXED for view in columns[k]) else ANYWHERE
            roots = {view.root for view in columns[k]}
            root = roots.pop() if len(roots) == 1 and ARGUMENT not in roots else root
            forms[k] = replace(columns[k][0], offset=ZERO, root=root, values=None)
            body.function.result = Variable(forms[k].type, forms[k].access)
        elif is_returned:
            body.function.result = Variable(form.type)
        else:
            fields = getattr(returns[0].value, "_fields", ())
            pointer = body.parameter(f"{fields[k]}_out" if len(fields) == len(forms) else "out", form.type, "write")
            forms[k] = replace(form, base=pointer) if isinstance(form, View) else Member(form.type, f"*{pointer.name}")
    for returned, row in zip(returns, rows, strict=True):
        with body.captured() as returned.body:
            for k in () if is_returned else variables:
                (body.store if isinstance(forms[k], View) else body.assign)(forms[k], row[k])
            value = row[variables[0]] if is_returned else None
            value = value.pointer if isinstance(value, View) else value and n.converted(value, forms[variables[0]].type)
            body.emit(Jump("return", value))
    return refilled(returns[0].value, iter(forms)), is_returned


def _common_form(values: tuple[Any, ...]) -> Any:
    if all(type(value) is type(values[0]) and value == values[0] for value in values) and not is_variable(values[0]):
        if isinstance(values[0], Object | Method | Range | Steps):
            raise Untranslatable("returns a part, a method or a range")
        return values[0]
    if all(isinstance(value, Term) for value in values):
        return Local(common_type(list(values)), "")
    if not all(isinstance(value, Tensor) for value in values) or len({v.fixed_shape() for v in values}) > 1:
        raise Untranslatable("returns values of different kinds or shapes, or can end without a value")
    found, shape = common_type(list(values)), values[0].fixed_shape()
    found = INT if found.kind is Kind.INT else found
    return View(found, tuple(map(number, shape)), ZERO, ZERO, strides_for(shape), f"{TEMPORARY}result")


def _are_views(values: tuple[Any, ...]) -> bool:
    """Whether they lie alike in memory that outlasts the call."""
    lasting = all(isinstance(value, View) and not value.root.startswith(TEMPORARY) for value in values)
    return lasting and len({(value.type, value.strides) for value in values}) == 1
