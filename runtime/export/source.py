"""A function's syntax tree, and which of its variables are live where."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterable
from types import CodeType
from typing import Any

from ..storage.code import inner_code
from .form import Untranslatable

Definition = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[list[Definition], list[CodeType]]:
    tree = ast.parse(text)
    code = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return [node for node in ast.walk(tree) if isinstance(node, Definition)], inner_code(code)


def _marks(code: CodeType) -> tuple[Any, ...]:
    numbers = {value for value in code.co_consts if isinstance(value, int | float | complex)}
    return code.co_name, code.co_firstlineno, code.co_names, code.co_varnames, numbers


def definition_of(function: Any) -> Definition:
    code = function.__code__
    try:
        nodes, compiled = _parsed("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except SyntaxError:
        nodes, compiled = [], []
    if not nodes:
        raise Untranslatable("has no source text to translate. Define it in a file or a notebook cell")
    found = [
        node
        for node in nodes
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
    ]
    if len(found) > 1:
        raise Untranslatable("is one of several lambdas on a line. Give it a def")
    if not found or _marks(code) not in map(_marks, compiled):
        raise Untranslatable("is not what its file now says. Load it again")
    return found[0]


def statements_of(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition)]
    return definition.body[ast.get_docstring(definition) is not None :]


def _names(nodes: Iterable[ast.AST], use: type) -> set[str]:
    inner = (inner for node in nodes for inner in ast.walk(node))
    return {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def assigned(node: ast.AST) -> tuple[set[str], set[str]]:
    """The names that are bound in it, and those that only an operator such as ``+=`` changes."""
    augmented = [inner.target for inner in ast.walk(node) if isinstance(inner, ast.AugAssign)]
    stores = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name) and inner not in augmented]
    bound = _names(stores, ast.Store)
    return bound, _names(augmented, ast.Store) - bound


def written_through(statements: list[ast.stmt]) -> set[str]:
    """The names whose arrays may be changed in place: by a store, an operator such as ``+=``, or a call."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    stores = [node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    calls = [node.value for node in nodes if isinstance(node, ast.Expr)]
    return _names([*stores, *calls], ast.Load) | _names(
        [n.target for n in nodes if isinstance(n, ast.AugAssign)], ast.Store
    )


class Liveness:
    """``after`` has the names that may be read after each statement, before they are bound again."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, set[str]] = {}
        self._before(statements, set(), set())

    def _before(self, statements: list[ast.stmt], live: set[str], at_jump: set[str]) -> set[str]:
        for statement in reversed(statements):
            self.after[statement] = live
            if isinstance(statement, ast.If):
                branches = (self._before(branch, live, at_jump) for branch in (statement.body, statement.orelse))
                live = _names([statement.test], ast.Load).union(*branches)
            elif isinstance(statement, ast.For | ast.While):
                live = self._before_loop(statement, live)
            elif isinstance(statement, ast.Break | ast.Continue):
                live = at_jump
            else:
                bound, changed = assigned(statement)
                passing = set() if isinstance(statement, ast.Return) else live - bound
                live = passing | changed | _names([statement], ast.Load)
        return live

    def _before_loop(self, loop: ast.For | ast.While, live: set[str]) -> set[str]:
        """For a loop, ``after`` also has what its next round may read."""
        head, targets = (
            (loop.iter, _names([loop.target], ast.Store)) if isinstance(loop, ast.For) else (loop.test, set())
        )
        again = live | (set() if isinstance(loop, ast.For) else _names([head], ast.Load))
        for _ in range(2):
            again = again | (self._before(loop.body, again, again) - targets)
        self.after[loop] = again
        return again | _names([head], ast.Load)
