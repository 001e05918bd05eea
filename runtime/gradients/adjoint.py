"""A function of the typed form as two passes. The forward one puts what it overwrites and each choice on the tape. The
backward one undoes each statement in turn, and passes adjoints back through it. Loops are reversed, not unrolled."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from ..export.form import (
    INT,
    Assign,
    For,
    Function,
    If,
    Invoke,
    Jump,
    Load,
    Local,
    Member,
    Move,
    Number,
    Statement,
    Term,
    Type,
    Untranslatable,
    Variable,
    While,
    statements_in,
    terms_in,
)
from ..export.tidy import locals_in
from .slots import Slots, width
from .support import ARGUMENTS, MOST_ARGUMENTS, POSITION, ROOM, STOPPED
from .terms import Terms, converted, indented, read, write

RESULT = "result_"
CONTINUING, BREAKING, RETURNING = 1, 2, 3
JUMPS = {"continue": CONTINUING, "break": BREAKING, "return": RETURNING}
HEAD = """import math

import numba
import numpy as np

from {support} import OPTIONS, SIGNATURE, call, in_order, inverse, move, move_back, norm, pair, put_pair, times, whole
"""


@dataclass
class Passes:
    """``a + b`` does a and then b, and undoes b and then a."""

    forward: list[str] = field(default_factory=list)
    backward: list[str] = field(default_factory=list)

    def __add__(self, later: Passes) -> Passes:
        return Passes(self.forward + later.forward, later.backward + self.backward)


def _kept(name: str, found: Type) -> Passes:
    return Passes(
        [write("T", "t", found, name), f"t += {width(found)}"],
        [f"t -= {width(found)}", f"{name} = {read('T', 't', found)}"],
    )


def _room_for(count: str) -> str:
    return f"if t + {count} > whole(M)[{ROOM}]: whole(M)[{STOPPED}] = 1; return"


def _needs(passes: Passes) -> set[str]:
    """The locals whose values its backward pass reads."""
    return set(re.findall(r"\bv_(\w+)", "\n".join(passes.backward)))


def _jumps(statement: Statement) -> bool:
    """Whether what follows it may be skipped."""
    if isinstance(statement, For | While):
        return any(isinstance(one, Jump) and one.word == "return" for one in statements_in(statement.body))
    if isinstance(statement, If):
        return any(map(_jumps, [*statement.body, *statement.otherwise]))
    return isinstance(statement, Jump)


def _assigned(block: list[Statement]) -> Counter[str]:
    targets = (one.target for one in statements_in(block) if isinstance(one, Assign | Invoke))
    return Counter(target.name for target in targets if isinstance(target, Local))


class Adjoint:
    def __init__(self, function: Function, functions: dict[str, Function], slots: Slots, *, is_public: bool) -> None:
        self.function, self.functions, self.slots, self.terms = function, functions, slots, Terms(function, slots)
        self.parameters = [] if is_public else function.parameters
        variables = function.variables | ({RESULT: function.result} if function.result else {})
        self.types = {
            name: _type_of(variable)
            for name, variable in variables.items()
            if name not in function.arrays and name not in self.terms.in_memory
        }
        self.saved: set[str] = set()
        self._private: set[str] = set()
        self._uses = Counter(name for one in statements_in(function.body) for name in locals_in(one))
        self._needed_in: dict[int, set[str]] = {}

    def source(self, support: str) -> str:
        """A first printing finds which locals the backward pass needs. Only those go on the tape."""
        body = self.function.body
        needed = _needs(self.block(body)) & self.types.keys() - self._private
        looped = _assigned([one for one in statements_in(body) if isinstance(one, For | While)])
        counts = _assigned(body) + Counter(self.parameters) + looped
        self.saved = {name for name in needed if counts[name] > 1}
        passes = sum((_kept(f"v_{name}", self.types[name]) for name in sorted(needed)), self.block(body))
        given = {name: (str(ARGUMENTS + 2 * k), self.types[name]) for k, name in enumerate(self.parameters)}
        result = {RESULT: (str(ARGUMENTS), self.types[RESULT])} if self.function.result else {}
        zeros = [f"v_{name} = {converted('0', found)}" for name, found in self.types.items()]
        forward = [
            *zeros,
            "skip = 0",
            _room_for("0"),
            *(f"v_{name} = {read('M', *place)}" for name, place in given.items()),
            *passes.forward,
            *(write("M", *place, f"v_{name}") for name, place in result.items()),
        ]
        backward = [
            *(f"a_{name} = {converted('0', found)}" for name, found in self.types.items() if not found.is_whole),
            *(f"a_{name} = {read('G', *place)}" for name, place in result.items() if not place[1].is_whole),
            *passes.backward,
            *(write("G", *place, f"a_{name}") for name, place in given.items() if not place[1].is_whole),
        ]
        text = [HEAD.format(support=support)]
        for name, lines in (("forward", forward), ("backward", backward)):
            inside = indented([f"t = whole(M)[{POSITION}]", *lines, f"whole(M)[{POSITION}] = t"])
            text += ["", "@numba.cfunc(SIGNATURE, cache=True, **OPTIONS)", f"def {name}(M, G, T):", *inside, ""]
        return "\n".join(text)

    def block(self, statements: list[Statement]) -> Passes:
        """A jump only sets ``skip``. Each stretch after one is a choice like any other."""
        stretches = [Passes()]
        for statement in statements:
            stretches[-1] += self.statement(statement)
            if _jumps(statement):
                stretches.append(Passes())
        return sum((self._choice("skip == 0", one, Passes()) for one in stretches[1:] if one.forward), stretches[0])

    def statement(self, statement: Statement) -> Passes:
        match statement:
            case Assign(target=target, value=value):
                return self._assign(target, self.terms.number(value), value)
            case If(test=test, body=body, otherwise=otherwise):
                return self._choice(self.terms.value(test), self.block(body), self.block(otherwise))
            case For() | While():
                return self._loop(statement)
            case Jump(word=word, value=value):
                result = self.statement(Assign(Local(self.types[RESULT], RESULT), value)) if value else Passes()
                return result + Passes([f"skip = {JUMPS[word]}"])
            case Invoke():
                return self._invoke(statement)
            case Move(target=target, source=source, count=count):
                size = f"max({width(target.type)} * {self.terms.value(count)}, 0)"
                places = f"{self.terms.value(target)}, {self.terms.value(source)}, {size}"
                forward = [_room_for(f"2 * {size}"), f"move(M, T, t, {places})", f"t += {size}"]
                return Passes(forward, [f"t -= {size}", f"move_back(M, G, T, t, {places})"])
        return Passes()

    def _assign(self, target: Term, text: str, value: Term | None) -> Passes:
        """With no ``value``, the adjoint goes to the slot of a call's result."""
        g, back = next(self.terms.fresh), []
        if self.terms.address(target) is None:
            name = target.name  # type: ignore[attr-defined]
            found = self.types[name]
            passes = _kept(f"v_{name}", found) if name in self.saved else Passes()
            passes.forward.append(f"v_{name} = {converted(text, found)}")
            back = [f"{g} = a_{name}", f"a_{name} = {converted('0', found)}"]
        else:
            at, found, new = str(self.terms.address(target)), target.type, next(self.terms.fresh)
            forward = [f"{new} = {converted(text, found)}", write("T", "t", found, read("M", at, found))]
            backward = [f"t -= {width(found)}", write("M", at, found, read("T", "t", found))]
            passes = Passes([*forward, f"t += {width(found)}", write("M", at, found, new)], backward)
            back = [f"{g} = {read('G', at, found)}", write("G", at, found, converted("0", found))]
        if not found.is_whole:
            onward = (
                self.terms.pass_back(value, g, width(found) == 2) if value else [write("G", str(ARGUMENTS), found, g)]
            )
            passes.backward += [*back, *onward]
        return passes

    def _choice(self, test: str, taken: Passes, other: Passes) -> Passes:
        if not (taken.backward or other.backward):
            return Passes([f"if {test}:", *indented(taken.forward), "else:", *indented(other.forward)])
        sides = (indented([*side.forward, f"whole(T)[t] = {mark}"]) for mark, side in ((1, taken), (0, other)))
        return Passes(
            [f"if {test}:", *next(sides), "else:", *next(sides), "t += 1"],
            ["t -= 1", "if whole(T)[t]:", *indented(taken.backward), "else:", *indented(other.backward)],
        )

    def _loop(self, loop: For | While) -> Passes:
        """What its own backward pass does not read, such as a running sum, is kept once and not at each turn."""
        is_plain = isinstance(loop, For) and all(isinstance(one, Assign) for one in loop.body)
        written = [one.target for one in loop.body if isinstance(one, Assign)]
        members = (term for one in loop.body * is_plain for term in terms_in(one) if isinstance(term, Member))
        steady = dict.fromkeys(
            m for m in members if m not in written and self.terms.value(m).startswith(("M[", "pair("))
        )
        outer, hoisted = self.saved, self.saved & _assigned(loop.body).keys() - self._needed_in.get(id(loop), set())
        private, is_parallel = self._private_to(loop) if is_plain else (set[str](), False)
        hoisted -= private
        self.saved, self.terms.gathered = (
            outer - hoisted - private,
            {member: next(self.terms.fresh) for member in steady},
        )
        body, sums = self.block(loop.body), self.terms.gathered if is_plain else {}
        self.saved, self.terms.gathered = outer, {}
        self._needed_in.setdefault(id(loop), _needs(body))
        body = sum((_kept(f"v_{name}", self.types[name]) for name in sorted(private & _needs(body))), body)
        body += Passes() if is_parallel else Passes(["in_order()"], ["in_order()"] if body.backward else [])
        turns, first, step, turn = (next(self.terms.fresh) for _ in range(4))
        if is_plain:
            before, inside = [], body.forward
        else:
            leaving = [f"if skip == {CONTINUING}: skip = 0", f"elif skip: skip *= int(skip != {BREAKING}); break"]
            before, inside = [f"{turns} = 0"], [f"{turns} += 1", _room_for("0"), *body.forward]
            inside += leaving * any(map(_jumps, loop.body))
        if isinstance(loop, While):
            head, counting, kept = f"while {self.terms.value(loop.test)}:", [], [turns]
        else:
            start, stop, stride = map(self.terms.value, (loop.start, loop.stop, loop.step))
            bounds = [(first, start, loop.start), (step, stride, loop.step)]
            first, step = (text if isinstance(term, Number) else name for name, text, term in bounds)
            kept = [turns, *(name for name, _, term in bounds if not isinstance(term, Number))]
            before += [f"{name} = int({text})" for name, text, term in bounds if not isinstance(term, Number)]
            span, counter = f"range({first}, int({stop}), {step})", f"v_{loop.counter.name}"
            head, counting = f"for {counter} in {span}:", [f"{counter} = {first} + ({turns} - 1 - {turn}) * {step}"]
            before += [f"{turns} = len({span})", _room_for(f"{turns} * {4 * len(loop.body)}")] if is_plain else []
        passes = Passes([*before, head, *indented(inside)])
        if body.backward:
            passes.backward = [f"{name} = {converted('0', member.type)}" for member, name in sums.items()]
            passes.backward += [f"for {turn} in range({turns}):", *indented([*counting, *body.backward])]
            passes.backward += [line for m, name in sums.items() for line in self.terms.pass_back(m, name, False)]
            passes = sum((_kept(name, INT) for name in kept), passes)
        return sum((_kept(f"v_{name}", self.types[name]) for name in sorted(hoisted)), Passes()) + passes

    def _private_to(self, loop: For | While) -> tuple[set[str], bool]:
        """The locals that live for one turn of a plain loop, and whether all others that it sets are running sums."""
        uses, private, is_parallel = Counter(name for one in loop.body for name in locals_in(one)), set[str](), True
        seen, assigned = set[str](), _assigned(loop.body)
        for one in loop.body:
            assert isinstance(one, Assign)
            seen |= {*locals_in(one.value), *(() if isinstance(one.target, Local) else locals_in(one.target))}
            if isinstance(one.target, Local) and (name := one.target.name) in self.types:
                is_sum = getattr(one.value, "name", "") in ("+", "-") and one.value.operands[0] == one.target  # type: ignore[attr-defined]
                if name not in seen and assigned[name] == 1 and uses[name] == self._uses[name]:
                    private.add(name)
                elif not (is_sum and uses[name] == 2):
                    is_parallel = False
            elif not isinstance(one.target, Load):
                is_parallel = False
        self._private |= private
        return private, is_parallel

    def _invoke(self, statement: Invoke) -> Passes:
        callee, entry, passes = self.functions.get(statement.function), self.slots.entries[statement.function], Passes()
        if len(statement.arguments) > MOST_ARGUMENTS:
            raise Untranslatable(f"passes over {MOST_ARGUMENTS} numbers to one function")
        for k, argument in enumerate(statement.arguments):
            assert callee
            at, found = str(ARGUMENTS + 2 * k), _type_of(callee.variables[callee.parameters[k]])
            back = [] if found.is_whole else self.terms.pass_back(argument, read("G", at, found), width(found) == 2)
            passes += Passes([write("M", at, found, converted(self.terms.number(argument), found))], list(back))
        forward, backward = (
            [f"whole(M)[{POSITION}] = t", f"call(whole(M)[{slot}], M, G, T)", f"t = whole(M)[{POSITION}]"]
            for slot in (entry, entry + 1)
        )
        passes += Passes([*forward, f"if whole(M)[{STOPPED}]: return"], backward)
        if callee and callee.result and statement.target:
            return passes + self._assign(statement.target, read("M", str(ARGUMENTS), _type_of(callee.result)), None)
        return passes + Passes([], [f"put_pair(G, {ARGUMENTS}, 0j)"])


def _type_of(variable: Variable) -> Type:
    return INT if variable.access else variable.type
