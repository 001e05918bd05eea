"""Functions as C."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import numbers as n
from .c_terms import ORDER, UNARY, Terms
from .form import (
    COMPLEX,
    INT32,
    Assign,
    Fence,
    For,
    Function,
    If,
    Invoke,
    Jump,
    Kind,
    Linear,
    Local,
    Move,
    Note,
    Operation,
    Statement,
    Term,
    Type,
    Variable,
    While,
    is_unrolled,
)
from .instructions import Instructions
from .names import WIDTH, comment
from .objects import Module
from .tidy import declarations
from .work_space import Layout

INDENT = "    "
AREAS = {Kind.BOOL: "flags", Kind.INT: "integers", Kind.SINGLE: "singles", Kind.REAL: "reals"}
COMPLEX_COSTS = {"*": 6, "square": 6, "/": 11, "+": 2, "-": 2, "norm": 3}
BREAKS = re.compile(r"(?<=,) | (?=[-+*/?:] |&& |\|\| )")
LONGEST_NOTE, SHORTEST_LINE, DEEPEST_MARGIN = 100, 24, 40  # characters
UNROLLED = """#if defined(__GNUC__) && (__GNUC__ >= 8 || __clang_major__ >= 12)
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define UNROLLED
#endif
"""
FENCE = """static void nothing(void *c)
{
    (void)c;
}

/* The compiler cannot see through this call, so it moves no load or store across it. */
static void fence(void *c)
{
    void (*volatile call)(void *) = nothing;
    call(c);
}
"""
FREE = ("cast", "creal", "cimag", "address")


class Functions:
    """With ``counting``, the code also adds up its operations, for the cost table."""

    def __init__(self, module: Module, layout: Layout, terms: Terms, *, counting: bool = False) -> None:
        self.module, self.layout, self.terms, self.counting = module, layout, terms, counting
        self._model = Instructions(terms, layout.functions)

    def _declared(self, name: str, variable: Variable) -> str:
        if variable.access in ("", "read", "write"):
            element = self.terms.type(variable.type, packed=bool(variable.access) or variable.type == Type.of("uint32"))
            return f"{'const ' if variable.access == 'read' else ''}{element} {'*' if variable.access else ''}{name}"
        qualifier, space, struct = variable.access.rpartition(" ")
        return f"{qualifier}{space}{self.module.prefix}_{struct} *{name}"

    def signature(self, function: Function) -> str:
        is_public = function in self.module.public
        listed = [self._declared(name, function.variables[name]) for name in function.parameters]
        listed += (
            [f"{self.module.prefix}_work *work"] if self.layout.needs_work[function.name] and not is_public else []
        )
        head = self._declared(function.name, function.result) if function.result else f"void {function.name}"
        return f"{'static ' if not is_public else ''}{head}({', '.join(listed) or 'void'})"

    def definition(self, function: Function) -> str:
        self._function, (self._declaring, others) = function, declarations(function)
        tenants, lines = self.layout.tenants[function.name], []
        for name, tenant in tenants.items():
            element = self.terms.type(tenant.type, packed=True)
            place = f"work->{AREAS[tenant.area]}" + f" + {tenant.start}" * (tenant.start > 0)
            lines.append(f"{element} *const {name} = {f'({element} *)({place})' if tenant.type == COMPLEX else place};")
        for name, size in ((name, size) for name, size in function.arrays.items() if name not in tenants):
            found = function.variables[name].type
            lines.append(f"{self.terms.type(found, packed=True)} {name}[{size}] = {{{_zero(found)}}};")
        for name, variable in ((name, function.variables[name]) for name in others):
            lines.append(f"{self._declared(name, variable)} = {'0' if variable.access else _zero(variable.type)};")
        lines += self._block(function.body)
        if function in self.module.public and any(re.search(r"\bwork(->|\);)", line) for line in lines):
            lines.insert(0, f"{self.module.prefix}_work *const work = &c->work;")
        code = "\n".join(line for line in lines if not line.lstrip().startswith(("/*", "*  ")))
        unused = [
            f"(void){name};" for name in function.parameters if not re.search(rf"(?<![\w.])(?<!->){name}\b", code)
        ]
        inside = "".join(_wrapped(INDENT + line) + "\n" for line in (*unused, *lines))
        return (
            f"{comment(function.comment)}\n" if function.comment else ""
        ) + f"{_wrapped(self.signature(function))}\n{{\n{inside}}}\n"

    def _block(self, statements: list[Statement]) -> Iterator[str]:
        for statement in statements:
            if self.counting and not isinstance(statement, For | Note):
                times = f" * {self.terms.text(statement.count, UNARY)}" if isinstance(statement, Move) else ""
                instructions = self._model.of_statement(statement)
                yield f"counted[0] += {_cost(statement)}{times}, counted[1] += {instructions}{times};"
            yield from self._lines(statement)

    def _nested(self, head: str, statements: list[Statement], end: str = "}") -> list[str]:
        return [f"{head} {{", *(INDENT + line for line in self._block(statements)), *([end] if end else [])]

    def _lines(self, statement: Statement) -> list[str]:
        text = self.terms.text
        if isinstance(statement, Note):
            if self.counting:
                return [f"counted = counts + 2 * {statement.block};"]
            return [comment(" ".join(statement.text.split())[:LONGEST_NOTE])]
        if isinstance(statement, Assign):
            return [self._assignment(statement)]
        if isinstance(statement, Invoke):
            is_given_work = (
                self.layout.needs_work[statement.function]
                and self.layout.functions[statement.function] not in self.module.public
            )
            passed = [*map(text, statement.arguments), *(["work"] if is_given_work else [])]
            return [f"{self._target(statement)}{statement.function}({', '.join(passed)});"]
        if isinstance(statement, Move):
            size = f"{text(statement.count, UNARY)} * sizeof({self.terms.type(statement.target.type, packed=True)})"
            return [f"memmove({text(statement.target)}, {text(statement.source)}, {size});"]
        if isinstance(statement, If):
            return self._if(statement)
        if isinstance(statement, While):
            return self._nested(f"while ({text(statement.test)})", statement.body)
        if isinstance(statement, For):
            turn = f"counted[1] += {self._model.of_statement(statement)}; }}" if self.counting else "}"
            with self._model.inside(statement):
                return self._nested(self._unrolling(statement) + self._for(statement), statement.body, turn)
        if isinstance(statement, Fence):
            self.terms.helpers["fence"] = FENCE
            return ["fence(c);"]
        assert isinstance(statement, Jump)
        if isinstance(statement.value, Operation) and statement.value.type == Type.of("uint32"):
            return [f"return (uint32_t){text(statement.value.operands[0], UNARY)};"]
        return [f"{statement.word} {text(statement.value)};" if statement.value else f"{statement.word};"]

    def _assignment(self, statement: Assign) -> str:
        """With an operator such as ``+=``, where one will do."""
        target, value = statement.target, statement.value
        if isinstance(value, Operation) and value.name in tuple("+-*/"):
            if value.operands[0] == target and target.type.kind in (Kind.SINGLE, Kind.REAL):
                return f"{self.terms.place(target)} {value.name}= {self.terms.text(value.operands[1])};"
        elif isinstance(value, Linear) and value.parts == ((target, 1),) and abs(value.constant) <= INT32.high:
            return f"{self.terms.place(target)} {'+-'[value.constant < 0]}= {abs(value.constant)};"
        return f"{self._target(statement)}{self.terms.text(value)};"

    def _target(self, statement: Assign | Invoke) -> str:
        if statement.target is None:
            return ""
        name = self.terms.place(statement.target)
        if id(statement) in self._declaring:
            name = self._declared(name, self._function.variables[name])
        return f"{name} = "

    def _if(self, statement: If) -> list[str]:
        test, body, otherwise = statement.test, statement.body, statement.otherwise
        if not body:
            test, body, otherwise = n.negation(test), otherwise, []
        lines = self._nested(f"if ({self.terms.text(test)})", body, "" if otherwise else "}")
        if len(otherwise) == 1 and isinstance(otherwise[0], If) and not self.counting:
            first, *rest = self._if(otherwise[0])
            return [*lines, f"}} else {first}", *rest]
        return lines + (self._nested("} else", otherwise) if otherwise else [])

    def _unrolling(self, loop: For) -> str:
        if not (is_unrolled(loop) and self._function.in_interrupt):
            return ""
        self.terms.helpers["UNROLLED"] = UNROLLED
        return "UNROLLED "

    def _for(self, loop: For) -> str:
        name, step, text = loop.counter.name, n.known(loop.step), self.terms.text
        reach = loop.start.type.joined(loop.stop.type).joined(n.add(loop.counter, loop.step).type)
        advance = f"{name}++" if step == 1 else f"{name}--" if step == -1 else f"{name} += {text(loop.step)}"
        symbol, bound = (">=", n.add(loop.stop, n.ONE)) if loop.step.type.high < 0 else ("<", loop.stop)
        test = f"{name} {symbol} {text(bound, ORDER - 1)}"
        return f"for ({self.terms.type(reach)} {name} = {text(loop.start)}; {test}; {advance})"


def _zero(found: Type) -> str:
    return "{0, 0}" if found == COMPLEX else "0"


def _cost(statement: Statement) -> int:
    """A multiplication, an addition, a comparison, a call of libm and a move within memory each count 1."""
    if isinstance(statement, Assign) and isinstance(statement.target, Local):
        return _operations(statement.value)
    if isinstance(statement, Assign | Move):
        return max(_operations(getattr(statement, "value", None)), 1)
    if isinstance(statement, Invoke):
        return sum(map(_operations, statement.arguments))
    if isinstance(statement, If | While):
        return _operations(statement.test)
    return _operations(statement.value) if isinstance(statement, Jump) else 0


def _operations(term: Term | None) -> int:
    """Not those that find an element's place."""
    if isinstance(term, Linear):
        return len(term.parts) + sum(_operations(part) for part, _ in term.parts)
    if not isinstance(term, Operation):
        return 0
    is_complex = all(operand.type.kind is Kind.COMPLEX for operand in term.operands)
    own = COMPLEX_COSTS.get(term.name, 1) if is_complex else 1 + (term.kind is Kind.COMPLEX)
    return own * (term.name not in FREE) + sum(map(_operations, term.operands))


def _wrapped(line: str) -> str:
    """A long line goes on after a comma or before an operator, where it is least bracketed."""
    if len(line) <= WIDTH + len(INDENT) or line.lstrip().startswith("/*"):
        return line

    def awkwardness(at: int) -> tuple[int, int]:
        depth = sum(line.count(opening, 0, at) - line.count(closing, 0, at) for opening, closing in ("()", "[]"))
        return 2 * depth + (line[at - 1] != ",") + (line[at + 1] in "*/") + 2 * (at < WIDTH // 2), -at

    margin = len(line) - len(line.lstrip())
    places = [found.start() for found in BREAKS.finditer(line, margin + SHORTEST_LINE, WIDTH)]
    if not places:
        return line
    place, deeper = min(places, key=awkwardness), " " * min(margin + len(INDENT), DEEPEST_MARGIN)
    return f"{line[:place]}\n{_wrapped(deeper + line[place + 1 :])}"
