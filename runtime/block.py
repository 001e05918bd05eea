"""What a block is: an immutable description with typed ports."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform, get_type_hints

import numpy as np

from .errors import GraphError, caller, located, require, suggestion
from .ports import SINGLE_OUTPUT, Array, Kind, Port, input_ports, output_bundle, output_ports
from .signals import Node, Operand, Output, Signal, as_signal
from .state import Stateful

if TYPE_CHECKING:
    from .context import Context

# An annotation is text where a module has ``from __future__ import annotations``, and a type where it has not.
HINTS: dict[Any, str] = {float: "float", int: "int", Array: "Array"}
HINTS |= {kind | None: f"{text} | None" for kind, text in HINTS.items()}


@dataclasses.dataclass(frozen=True)
class Interface:
    """The ports of a block class. ``direct`` and ``delayed`` are the inputs of ``output`` and of ``update``."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    direct: tuple[str, ...] = ()
    delayed: tuple[str, ...] = ()
    bundle: Any = None
    variadic: bool = False


@dataclass_transform(eq_default=False)
class Element(Stateful, Operand):
    """Anything that can be called on signals: a Block, a Source or a Wiring."""

    acoustic: ClassVar[bool] = False  # drawn on the acoustic side of a diagram
    adaptation_inputs: ClassVar[tuple[str, ...]] = ()  # drawn dashed
    _sealed = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, eq=False)
        for method in filter(None, map(vars(cls).get, ("output", "update", "wire"))):
            with contextlib.suppress(NameError):  # resolved now, because a worker gets the method without its module
                method.__annotations__ = get_type_hints(method, include_extras=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.init:
                vars(self)[field.name] = _coerce(getattr(self, field.name), field, type(self).__name__)
        self.check()
        self._sealed = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._sealed:
            require(False, f"a block cannot be changed. Use {type(self).__name__}.but({name}=...) for a changed copy.")
        super().__setattr__(name, value)

    def check(self) -> None:
        """Validate the parameters, with ``require``."""

    @classmethod
    def interface(cls) -> Interface:
        raise NotImplementedError

    def parameters(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}  # type: ignore[arg-type]

    def but(self, **changes: Any) -> Self:
        """A copy with some parameters changed."""
        known = self.parameters()
        for name in changes:
            require(name in known, f"{type(self).__name__} has no parameter '{name}'.{suggestion(name, known)}")
        return type(self)(**{**known, **changes})

    def caption(self) -> str:
        """The text in this block's box in a diagram."""
        return type(self).__name__

    def signs_of_inputs(self) -> str | None:
        """For a summing node, a + or - for each input."""
        return None

    def bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """Match arguments to input ports."""
        interface, name = self.interface(), type(self).__name__
        if interface.variadic:
            require(positional and not named, f"{name} takes one or more inputs, by position.")
            return {str(index): value for index, value in enumerate(positional)}
        ports = list(interface.inputs)
        require(
            len(positional) <= len(ports),
            f"{name} takes {len(ports)} input(s) ({', '.join(ports)}), and is given {len(positional)}.",
        )
        given = dict(zip(ports, positional, strict=False))
        for port, value in named.items():
            require(port in ports, f"{name} has no input '{port}'.{suggestion(port, ports)}")
            require(port not in given, f"the input '{port}' of {name} is wired twice.")
            given[port] = value
        for port in ports:
            require(port in given, f"the input '{port}' of {name} is not wired. Its inputs are: {', '.join(ports)}.")
        return {port: given[port] for port in ports}

    def __call__(self, *positional: Any, **named: Any) -> Any:
        """Make a node. Returns its signal, or a named tuple of signals."""
        inputs = {port: as_signal(value) for port, value in self.bind(positional, named).items()}
        node, interface = Node(self, inputs, caller()), self.interface()
        outputs: list[Signal] = [Output(node, port) for port in interface.outputs]
        return interface.bundle(*outputs) if interface.bundle else outputs[0]

    def process(self, *positional: Any, **options: Any) -> Any:
        """Run this block alone: an array for each input, and an array (or a named tuple of them) back.

        Takes ``fs`` (4000), ``seed``, ``engine``, ``hop`` (samples per row of a Frame input), and, for a source,
        ``samples``.
        """
        from .bench import process

        return process(self, *positional, **options)


def _coerce(value: Any, field: dataclasses.Field[Any], owner: str) -> Any:
    """Give a parameter its annotated type, so that ``step=1`` and ``step=1.0`` share compiled code."""
    hint = field.type if isinstance(field.type, str) else HINTS.get(field.type, "")
    if value is None and hint.endswith("| None"):
        return None
    hint, name = hint.removesuffix(" | None"), f"{owner}'s {field.name}"
    if hint == "float":
        require(isinstance(value, Real) and not math.isnan(value), f"{name} must be a number, not {value!r}.")
        return float(value)
    if hint == "int":
        require(isinstance(value, Real) and float(value).is_integer(), f"{name} must be a whole number, not {value!r}.")
        return int(value)
    if hint == "Array":
        require(np.asarray(value).dtype.kind in "biuf", f"{name} must be an array of real numbers.")
        value = np.asarray(value, float)
        require(np.isfinite(value).all(), f"{name} holds NaN or infinity.")
    if isinstance(value, np.ndarray):
        value = np.array(value, order="C")
        value.flags.writeable = False
    return value


class Primitive(Element):
    """An element with no wiring inside: what is left after flattening."""

    def setup(self, context: Context) -> None:
        """Give state and derived values their first values. Plain Python, run once."""

    def _instantiate(self, context: Context) -> Self:
        running = copy.copy(self)
        vars(running)["_sealed"] = False
        running._reset()
        running.setup(context)
        for field in dataclasses.fields(running):
            if field.type in (float, "float") and field.name in vars(running):
                vars(running)[field.name] = float(vars(running)[field.name])
        running._start()
        return running


class Block(Primitive):
    """A block that computes. Each sample, every ``output`` runs in dependency order, then every ``update``.

    Annotated class attributes are parameters, unless they are ``state()`` or ``derived()``. Ports come from the
    signatures of ``output`` and the optional ``update``.
    """

    memoryless: ClassVar[bool] = False  # if so, inputs that all share a frame rate pass it on to the output

    @classmethod
    @functools.cache
    def interface(cls) -> Interface:
        if not hasattr(cls, "output"):
            raise GraphError(located(caller(), f"{cls.__name__} needs an output method."))
        output: Callable[..., Any] = cls.output
        direct = input_ports(output)
        delayed = input_ports(cls.update) if hasattr(cls, "update") else {}
        for name in direct.keys() & delayed.keys():
            require(direct[name] == delayed[name], f"{cls.__name__} gives its input '{name}' two different types.")
        return Interface(
            {**direct, **delayed}, output_ports(output), tuple(direct), tuple(delayed), output_bundle(output)
        )


class Source(Primitive):
    """A block with no inputs whose samples come from plain Python, a piece at a time: a file, a generator.

    ``read`` must depend only on its arguments and on what ``setup`` made, so that a run can resume anywhere.
    """

    @classmethod
    def interface(cls) -> Interface:
        return Interface({}, {SINGLE_OUTPUT: Port(Kind.VALUE)})

    def read(self, start: int, count: int) -> Array:
        """Samples ``start`` to ``start + count``."""
        raise NotImplementedError


class Wiring(Element):
    """Wiring packed as a block. ``wire(self, g, *inputs)`` writes equations in ``g`` and returns the output."""

    @classmethod
    @functools.cache
    def interface(cls) -> Interface:
        if not hasattr(cls, "wire"):
            raise GraphError(located(caller(), f"{cls.__name__} needs a wire method."))
        ports = list(inspect.signature(cls.wire).parameters.values())[2:]
        variadic = any(port.kind is port.VAR_POSITIONAL for port in ports)
        bundle, anything = output_bundle(cls.wire), Port(Kind.VALUE)
        return Interface(
            inputs={} if variadic else {port.name: anything for port in ports},
            outputs=dict.fromkeys(bundle._fields if bundle else [SINGLE_OUTPUT], anything),
            bundle=bundle,
            variadic=variadic,
        )
