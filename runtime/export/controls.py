"""What firmware calls from its main loop: muting, freezing, tuning, calibrating, saving and restoring."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import CompileError
from . import numbers as n
from .arrays import View
from .controller import HOLDING, SILENT, Controller, Field, placed
from .expressions import Expressions
from .form import BOOL, INT, INT32, REAL, Fence, If, Invoke, Jump, Local, Member, Type, Untranslatable
from .functions import called
from .names import identifier
from .tuning import Derived, InC

MUTED, FROZEN, CALIBRATING = (Member(BOOL, f"c->switches.is_{name}") for name in ("muted", "frozen", "calibrating"))
SIGNATURE = Member(INT32, "saved->signature")
TRUE, FALSE = n.number(True), n.number(False)


class Controls:
    """It adds its functions to the controller's module. ``saved`` has the fields of what is saved and restored."""

    def __init__(self, controller: Controller, parameters: Mapping[str, Any], derived: list[Derived]) -> None:
        self.controller, self.prefix, self._setters = controller, controller.prefix, dict[str, str]()
        tuned = {
            name: Field(identifier(name), Type.of(np.result_type(v)), np.shape(v), v) for name, v in parameters.items()
        }
        controller.groups["tuned"] = list(tuned.values())
        controller.groups["switches"] += [Field(m.path.rpartition(".")[2], BOOL) for m in (MUTED, FROZEN, CALIBRATING)]
        self._tuned = {name: placed(f"c->tuned.{field.name}", field) for name, field in tuned.items()}
        self._switch(
            "mute", MUTED, "While it is muted, it hears silence, gives silence, and keeps what it has learned."
        )
        if controller.learned:
            self._switch(
                "freeze", FROZEN, "While it is frozen, it cancels with what it has learned, and learns no more."
            )
        for name, field in tuned.items():
            self._setter(name, field, [one for one in derived if name in one.parameters])
        if controller.calibration:
            self._calibration()
        learned = [Field(one.field.name, one.field.type, one.field.shape) for one in controller.learned]
        self.saved = [
            Field("signature", INT32),
            *(Field(f"tuned_{f.name}", f.type, f.shape) for f in tuned.values()),
            *learned,
        ]
        if self.saved[1:]:
            self._saving()
        else:
            self.saved = []

    def _begin(self, name: str, comment: str) -> Expressions:
        here = self.controller.begin(name, comment, in_interrupt=False)
        here.body.emit(Fence())
        return here

    @contextlib.contextmanager
    def _changing(self, here: Expressions) -> Iterator[None]:
        """Around a change of a switch, or of what it has learned. It then holds on to the values that it has."""
        body = here.body
        body.assign(HOLDING, FALSE)
        body.emit(Fence())
        yield
        body.emit(Fence())
        for one in self.controller.learned:
            if one.kept:
                self.controller.put(here, one.kept, one.variable)
        body.emit(Fence())
        body.assign(HOLDING, n.logical("||", FROZEN, n.logical("||", MUTED, CALIBRATING)))
        body.assign(SILENT, n.logical("||", MUTED, CALIBRATING))

    def _switch(self, name: str, switch: Member, comment: str) -> None:
        here = self._begin(name, comment)
        with self._changing(here):
            here.body.assign(switch, here.body.parameter("is_on", BOOL))

    def _setter(self, name: str, field: Field, derived: list[Derived]) -> None:
        size = f" It takes {' x '.join(map(str, field.shape))} values." if field.shape else ""
        here = self._begin(f"set_{field.name.rstrip('_')}", f"Sets {name}, and all that follows from it.{size}")
        given = here.body.parameter("value", field.type, "read" if field.shape else "")
        self.controller.put(here, self._tuned[name], View.whole(given, field.shape, "value") if field.shape else given)
        replay, self._setters[name] = InC(self._tuned, here), here.body.function.name
        with self._changing(here):
            for one in derived:
                try:
                    for target in self.controller.places_of(one):
                        for pick in one.picks:
                            replay.put(target, pick)
                except Untranslatable as error:
                    message = f"{name} cannot be tuned: to find the {one.attribute} of {one.unit.instance}, it {error}."
                    raise CompileError(message) from None

    def _set(self, here: Expressions, name: str, value: Any) -> None:
        here.body.emit(Invoke(None, self._setters[name], [Local(INT, "c"), getattr(value, "pointer", value)]))

    def _calibration(self) -> None:
        piece = self.controller.calibration
        assert piece
        kind, owner = type(piece.unit.running), piece.owner
        here = self._begin(
            "start_calibration", "Mutes the controller, and measures the secondary path with noise of this RMS."
        )
        given = {name: here.body.parameter(name, REAL) for name in ("level", "seconds")}
        here.body.assign(owner.variable("is_running"), FALSE)
        with self._changing(here):
            here.body.assign(CALIBRATING, TRUE)
            called(here, kind.prepare, {"self": owner} | given)
        here.body.emit(Fence())
        here.body.assign(owner.variable("is_running"), TRUE)

        here = self._begin(
            "finish_calibration", "False while it is measuring. Then it sets the model, and lets the controller go on."
        )
        here.body.emit(If(owner.variable("is_running"), [Jump("return", FALSE)]))
        here.body.emit(If(n.negation(CALIBRATING), [Jump("return", TRUE)]), Fence())
        model = self._tuned["model"]
        called(here, kind.solve_into, {"self": owner, "model": model})
        self._set(here, "model", model)
        with self._changing(here):
            here.body.assign(CALIBRATING, FALSE)
        here.body.returning(TRUE)

    def _saving(self) -> None:
        signature = n.number(zlib.crc32(repr([(f.name, f.type.kind.name, f.shape) for f in self.saved]).encode()) >> 1)
        stored = [placed(f"saved->{field.name}", field) for field in self.saved[1:]]
        tuned, learned = stored[: len(self._tuned)], stored[len(self._tuned) :]
        variables = [one.variable for one in self.controller.learned]

        here = self._begin("save", "Copies what it has learned, and what was tuned.")
        here.body.parameter("saved", INT, "saved")
        here.body.assign(SIGNATURE, signature)
        for place, value in zip(stored, (*self._tuned.values(), *variables), strict=True):
            self.controller.put(here, place, value)

        here = self._begin("restore", "Takes that back. False, with nothing changed, if another controller saved it.")
        here.body.parameter("saved", INT, "const saved")
        here.body.emit(If(n.compare("!=", SIGNATURE, signature), [Jump("return", FALSE)]))
        for name, value in zip(self._tuned, tuned, strict=True):
            self._set(here, name, value)
        with self._changing(here):
            for variable, value in zip(variables, learned, strict=True):
                self.controller.put(here, variable, value)
        here.body.returning(TRUE)
