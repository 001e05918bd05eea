"""Making a function fit to read: what is never used goes, and each variable is declared where it starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from .form import (
    Assign,
    For,
    Function,
    If,
    Invoke,
    Jump,
    Load,
    Local,
    Move,
    Statement,
    Term,
    blocks_of,
    statements_in,
    terms_in,
)
from .statements import Returned


def tidy(function: Function) -> None:
    _flatten(function.body)
    while _prune(function.body, _read_in(function)):
        pass
    _forward(function.body, Counter(name for s in statements_in(function.body) for name in locals_in(s)))
    if function.body and function.body[-1] == Jump("return"):
        function.body.pop()
    used = {name for statement in statements_in(function.body) for name in locals_in(statement)}
    function.arrays = {name: size for name, size in function.arrays.items() if name in used}


def locals_in(holder: object) -> list[str]:
    return [term.name for term in terms_in(holder) if isinstance(term, Local)]


def _flatten(block: list[Statement]) -> None:
    block[:] = [
        inner for statement in block for inner in (statement.body if isinstance(statement, Returned) else [statement])
    ]
    for inner in (inner for statement in block for inner in blocks_of(statement)):
        _flatten(inner)


def _written(statement: Statement) -> str | None:
    """The variable, or the temporary array, that a statement sets."""
    target = statement.target if isinstance(statement, Assign | Invoke) else None
    target = getattr(target, "base", target)
    return target.name if isinstance(target, Local) else None


def _read_in(function: Function) -> set[str]:
    """A write through a pointer counts as a read of it, and what only feeds itself does not count."""
    read = set(function.parameters)
    for statement in statements_in(function.body):
        own, names = _written(statement), locals_in(statement)
        if isinstance(statement, Invoke):
            names = locals_in(statement.arguments)
        elif own in function.arrays or isinstance(getattr(statement, "target", None), Local):
            names = [name for name in names if name != own or not isinstance(statement, Assign)]
        read.update(names)
    return read


def _prune(block: list[Statement], read: set[str]) -> bool:
    before, changed = len(block), False
    for statement in block:
        changed |= sum(_prune(inner, read) for inner in blocks_of(statement)) > 0
        if isinstance(statement, Invoke) and _written(statement) not in (None, *read):
            statement.target = None
    block[:] = [
        s
        for s in block
        if not (isinstance(s, Assign) and _written(s) not in (None, *read))
        and not (isinstance(s, For | If) and not any(blocks_of(s)))
    ]
    return changed or len(block) < before


def _forward(block: list[Statement], mentions: Counter[str]) -> None:
    """A result that is only passed on by the next statement goes straight there."""
    for place in range(len(block) - 1, 0, -1):
        made, used = block[place - 1 : place + 1]
        value = getattr(used, "value", None)
        if isinstance(value, Local) and getattr(made, "target", None) == value and mentions[value.name] == 2:
            if isinstance(used, Assign) and isinstance(made, Assign | Invoke):
                made.target = used.target
                del block[place]
            elif isinstance(used, Jump) and isinstance(made, Assign):
                block[place - 1 : place + 1] = [Jump("return", made.value)]
        elif (
            isinstance(value, Local) and isinstance(used, Assign) and isinstance(made, If) and mentions[value.name] == 3
        ):
            ends: list[Any] = [branch[-1] for branch in blocks_of(made) if branch]
            if len(ends) == 2 and all(isinstance(end, Assign | Invoke) and end.target == value for end in ends):
                ends[0].target = ends[1].target = used.target
                del block[place]
    for inner in (inner for statement in block for inner in blocks_of(statement)):
        _forward(inner, mentions)


def protect(function: Function, callees: dict[str, Function]) -> None:
    """Make const each pointer through which nothing is written."""
    written, statements = set(function.arrays), list(statements_in(function.body))
    for statement in statements:
        if isinstance(statement, Invoke):
            callee = callees[statement.function]
            passed = zip(callee.parameters, statement.arguments, strict=True)
            written |= {_base(given) for name, given in passed if callee.variables[name].access == "write"}
        target = getattr(statement, "value" if isinstance(statement, Jump) else "target", None)
        if isinstance(statement, Move | Jump) or not isinstance(target, Local):
            written.add(_base(target))
    for _ in range(2):  # a pointer is made before it is used, but for the branches that choose between two
        for statement in reversed(statements):
            match statement:
                case Assign(Local(name=name), value) if name in written and not isinstance(value, Load):
                    written.add(_base(value))
    for name, variable in function.variables.items():
        if variable.access == "write" and name not in written:
            variable.access = "read"


def _base(term: Term | None) -> str:
    base = getattr(term, "base", term)
    return base.name if isinstance(base, Local) else getattr(base, "path", "").removeprefix("*")


def declarations(function: Function) -> tuple[set[int], list[str]]:
    """The identities of the assignments that can declare their variable, and the variables that none can."""
    places: dict[str, list[tuple[tuple[int, ...], Statement]]] = defaultdict(list)

    def visit(block: list[Statement], path: tuple[int, ...]) -> None:
        for statement in block:
            for name in locals_in(statement):
                places[name].append(((*path, id(block)), statement))
            for inner in blocks_of(statement):
                visit(inner, (*path, id(block)))

    visit(function.body, ())
    declaring, others = set(), []
    for name, ((home, first), *later) in places.items():
        if name in (*function.parameters, *function.arrays) or (isinstance(first, For) and first.counter.name == name):
            continue
        sets = (
            getattr(first, "target", None) == Local(function.variables[name].type, name)
            and locals_in(first).count(name) == 1
        )
        if sets and all(path[: len(home)] == home for path, _ in later):
            declaring.add(id(first))
        else:
            others.append(name)
    return declaring, others
