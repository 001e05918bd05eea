"""The part of a graph that learned values reach, translated and compiled into a forward and a backward pass."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import CompileError, located
from ..export.controller import Controller, Field, Piece, placed
from ..export.expressions import Expressions
from ..export.form import Function, Invoke, Type, Untranslatable, statements_in
from ..export.tidy import tidy
from ..export.tuning import Derived, InC
from ..language.design import Design, Unit
from ..language.netlist import Wire
from ..storage.cache import Cache
from ..storage.files import write_whole
from ..storage.fingerprint import own_code
from . import support
from .adjoint import Adjoint
from .slots import Slots

PREFIX = "loop"


class _Translation(Controller):
    """A block that is ``outside`` is not translated. Its input is handed over in one field, and its output in
    another."""

    def __init__(self, outside: Collection[str], *arguments: Any, **options: Any) -> None:
        self.outside, self.handed = outside, dict[str, tuple[Field, Field]]()
        super().__init__(*arguments, **options)

    def _guarded(self, unit: Unit, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return super()._guarded(unit, work, *arguments)
        except CompileError as error:
            raise CompileError(str(error).replace("cannot be exported", "has no gradient")) from None

    def _run(self, here: Expressions, piece: Piece, method: str) -> None:
        name = piece.unit.instance.name
        if name not in self.outside:
            super()._run(here, piece, method)
            return
        (given,), taken = piece.unit.instance.inputs.values(), Wire(name)
        fields = [Field(f"{piece.member}_{k}", *self._port(wire)) for k, wire in enumerate((given, taken))]
        self.groups["outside"] += fields
        self.handed[name] = fields[0], fields[1]
        self.put(here, placed(f"c->outside.{fields[0].name}", fields[0]), self._values[given])
        here.body.emit(Invoke(None, f"~{name}", []))
        self.put(here, self._wire(piece, taken), placed(f"c->outside.{fields[1].name}", fields[1]))


class Program:
    """``derived`` says what follows from the ``learned`` values, and ``firsts`` which of those start a state variable.

    Its entries are ``tune`` for the constants, ``start`` for the first values, and ``output`` and ``update``.
    """

    def __init__(
        self,
        design: Design,
        inputs: Sequence[Wire],
        outputs: Sequence[Wire],
        learned: Mapping[str, Any],
        derived: Sequence[Derived],
        firsts: Mapping[str, tuple[str, str]],
        outside: Collection[str],
    ) -> None:
        ports = ({f"port{k}": wire for k, wire in enumerate(wires)} for wires in (inputs, outputs))
        self.whole = whole = _Translation(outside, design, *ports, "", PREFIX, derived=derived)
        self.learned = {
            name: Field(f"value{k}", Type.of(value.dtype), value.shape)
            for k, (name, value) in enumerate(learned.items())
        }
        whole.groups["learned"] = list(self.learned.values())
        self._setters(derived, firsts)
        functions: dict[str, Function] = {}
        for function in whole.module.public:
            self._gather(function, functions)
        self.slots = Slots(whole, functions, [*functions, *(f"~{name}" for name in whole.handed)])
        passes = {name: _compiled(self._source(function, functions)) for name, function in functions.items()}
        self.at_rest = self.slots.at_rest()
        for name, both in passes.items():
            self.at_rest.view(np.int64)[self.slots.entries[name] :][:2] = [one.address for one in both]

    def entry(self, name: str) -> int:
        return self.slots.entries[f"{PREFIX}_{name}"]

    def _setters(self, derived: Sequence[Derived], firsts: Mapping[str, tuple[str, str]]) -> None:
        values = {name: placed(f"c->learned.{field.name}", field) for name, field in self.learned.items()}
        for entry in ("tune", "start"):
            here = self.whole.begin(entry, "")
            replay = InC(values, here)
            for one in (one for one in derived if (one.attribute in one.owner._initial_state) == (entry == "start")):
                for target in self.whole.places_of(one):
                    for pick in one.picks:
                        self.whole._guarded(one.unit, replay.put, target, pick)
        owners = {piece.unit.instance.name: piece.owner for piece in self.whole.pieces}
        for name, (block, variable) in firsts.items():
            if block in owners:
                self.whole.put(here, owners[block].variable(variable), values[name])

    def _gather(self, function: Function, found: dict[str, Function]) -> None:
        if function.name not in found:
            tidy(function)
            found[function.name] = function
            for call in (one for one in statements_in(function.body) if isinstance(one, Invoke)):
                if call.function in self.whole.module.functions:
                    self._gather(self.whole.module.functions[call.function], found)

    def _source(self, function: Function, functions: dict[str, Function]) -> str:
        try:
            is_public = function in self.whole.module.public
            return Adjoint(function, functions, self.slots, is_public=is_public).source(support.__name__)
        except Untranslatable as error:
            unit = next((piece.unit for piece in self.whole.pieces if piece.struct.name == function.owner), None)
            said = f"{unit.instance if unit else function.name} has no gradient: it {error}."
            raise CompileError(located(unit.instance.where if unit else None, said)) from None


@functools.cache
def _compiled(source: str) -> tuple[Any, Any]:
    """numba keeps its machine code beside the source."""
    folder = Cache.named("adjoints").folder
    assert folder
    file = folder / f"adjoint_{hashlib.sha256(f'{own_code()}{source}'.encode()).hexdigest()[:32]}.py"
    if not file.exists() or file.read_text("utf-8") != source:
        write_whole(file, source.encode())
    found: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, file, "exec"), found)
    return found["forward"], found["backward"]
