"""What a block is: an immutable description with typed ports."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform, get_type_hints

import numpy as np

from ..errors import GraphError, caller, located, require, suggestion
from .parameters import coerced
from .ports import SINGLE_OUTPUT, Array, Port, input_ports, output_bundle, output_ports
from .scope import Scope
from .signals import Node, Operand, Output, Signal, as_signal
from .state import Stateful, derived, learned, refuse_views, scratch, state

if TYPE_CHECKING:
    from .context import Context


@dataclasses.dataclass(frozen=True)
class Interface:
    """The ports of a block. ``direct`` and ``delayed`` are the inputs of ``output`` and of ``update``.

    ``inputs`` and ``outputs`` lead from each name to a ``Port``, and a plain ``Port()`` carries anything. With several
    outputs, ``bundle`` is the NamedTuple that holds them. If it is ``variadic``, it takes any number of inputs.
    """

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    direct: tuple[str, ...] = ()
    delayed: tuple[str, ...] = ()
    bundle: Any = None
    variadic: bool = False

    def untyped(self) -> Interface:
        """The same ports, each carrying anything: those of a wiring round a block that has these."""
        inputs, outputs = (dict.fromkeys(ports, Port()) for ports in (self.inputs, self.outputs))
        return Interface(inputs, outputs, bundle=self.bundle, variadic=self.variadic)


@dataclass_transform(eq_default=False, field_specifiers=(state, learned, scratch, derived))
class Element(Stateful, Operand):
    """Anything that can be called on signals: a Block, a Source or a Wiring. A subclass may set these.

    - ``acoustic = True`` marks it as part of the plant, and not of the controller. It is drawn on the acoustic side.
    - ``adaptation_inputs = ("e",)`` names the inputs that steer its learning, which get hollow arrowheads. The block
      then counts as adaptive, and has no frequency response.
    - ``__fingerprint__(self)`` gives the values that stand for it in a cache, where it holds something that has no
      stable hash, such as a torch module.
    """

    acoustic: ClassVar[bool] = False
    adaptation_inputs: ClassVar[tuple[str, ...]] = ()
    _sealed = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, eq=False, repr=False)
        for method in filter(None, map(vars(cls).get, ("output", "update", "wire"))):
            with contextlib.suppress(NameError):  # resolved now, because a worker gets the method without its module
                method.__annotations__ = get_type_hints(method, include_extras=True)

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            vars(self)[name] = coerced(value, self._hints.get(name), f"{type(self).__name__}'s {name}")
        self.check()
        self._sealed = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._sealed:
            require(False, f"a block cannot be changed. Use {type(self).__name__}.but({name}=...) for a changed copy.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        shown = (f"{name}={summary(value)}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def check(self) -> None:
        """Validate the parameters, with ``require``. It may assign to one, to settle its form."""

    def interface(self) -> Interface:
        """Its ports. A wiring that holds another block can override this, to take that block's."""
        return self._declared_interface()

    @classmethod
    def _declared_interface(cls) -> Interface:
        raise NotImplementedError

    def parameters(self) -> dict[str, Any]:
        """By their names."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}  # type: ignore[arg-type]

    def but(self, **changes: Any) -> Self:
        """A copy with some parameters changed."""
        known = self.parameters()
        for name in changes.keys() - known:
            require(False, f"{type(self).__name__} has no parameter '{name}'.{suggestion(name, known)}")
        return type(self)(**{**known, **changes})

    def caption(self) -> str:
        """The text in this block's box in a diagram."""
        return type(self).__name__

    def signs_of_inputs(self) -> str | None:
        """A + or - for each input, such as "+-", so that it is drawn as a summing node."""
        return None

    def without_feedthrough(self) -> Element | None:
        """The same block in a form whose output does not wait for its input, if it has one. It can close a loop."""
        return None

    def bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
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
            if port not in ports:
                require(False, f"{name} has no input '{port}'.{suggestion(port, ports)}")
            require(port not in given, f"the input '{port}' of {name} is wired twice.")
            given[port] = value
        for port in ports:
            require(port in given, f"the input '{port}' of {name} is not wired. Its inputs are: {', '.join(ports)}.")
        return {port: given[port] for port in ports}

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Make a node. Returns its signal, or a named tuple of signals."""
        inputs = {port: as_signal(value) for port, value in self.bind(positional, named).items()}
        node, interface = Node(self, inputs, caller()), self.interface()
        outputs: list[Signal] = [Output(node, port) for port in interface.outputs]
        return interface.bundle(*outputs) if interface.bundle else outputs[0]

    def _as_signal(self) -> Signal:
        return self()

    def process(self, /, *positional: Any, **options: Any) -> Any:
        """Run this block alone: an array for each input, and an array (or a named tuple of them) back.

        Takes ``fs`` (4000), ``seed``, ``engine``, ``hop`` (samples per row of a Frame input), and, for a source,
        ``samples``.
        """
        from ..engine.bench import process

        return process(self, *positional, **options)


def summary(value: Any) -> str:
    """A parameter on one line, with an array as its shape."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"<{' x '.join(map(str, value.shape))} array>"
    if type(value) in (tuple, list):
        return f"({', '.join(map(summary, value))})" if len(value) <= 4 else f"<{len(value)} items>"
    text = " ".join(repr(value).split())
    return text if isinstance(value, Element | str) or len(text) <= 80 else f"<{type(value).__name__}>"


class Primitive(Element):
    """An element with no wiring inside: what is left after flattening."""

    def setup(self, context: Context) -> None:
        """Give state and derived values their first values. Plain Python, run once."""

    def _period_ratio(self) -> Fraction | int:
        """Its output's sample period over that of its inputs."""
        return 1

    def _instantiate(self, context: Context) -> Self:
        running = copy.copy(self)
        vars(running)["_sealed"] = False
        running._reset()
        running.setup(context)
        refuse_views(running)
        return running._start({})


class Block(Primitive):
    """A block that computes. Each sample, every ``output`` runs in dependency order, then every ``update``.

    Annotated class attributes are parameters, unless they are ``state()``, ``scratch()`` or ``derived()``. Ports come
    from the signatures of ``output`` and the optional ``update``. A subclass may add these.

    - ``chunk(self, *inputs, out)`` does the work of both for many samples, and fills ``out``. It is used outside
      feedback loops, and a frame at a time where the only way round the loop is through a frame-rate wire. A subclass
      that overrides ``output`` does not inherit it.
    - ``steady_inputs = ("taps",)`` names frame-rate inputs that ``chunk`` gets as one value, and not as a row for each
      sample. The chunk then ends at the frame's edge.
    - ``memoryless = True`` says that the output depends only on the present inputs, so that frame-rate inputs give a
      frame-rate output.
    """

    memoryless: ClassVar[bool] = False
    steady_inputs: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @functools.cache
    def _declared_interface(cls) -> Interface:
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

    @classmethod
    def _has_chunk(cls) -> bool:
        """A ``chunk`` method stands only for the ``output`` and ``update`` that its own class has or inherits."""
        owner = next((base for base in cls.__mro__ if "chunk" in vars(base)), None)
        return bool(owner) and all(getattr(cls, n, None) is getattr(owner, n, None) for n in ("output", "update"))


class PythonBlock(Block):
    """A block that is never compiled, so that its methods may call anything. The rest of its graph still is."""


class Source(Primitive):
    """A block with no inputs whose samples come from plain Python, a piece at a time: a file, a generator.

    ``read`` must depend only on its arguments and on what ``setup`` made, so that a run can resume anywhere.
    """

    @classmethod
    def _declared_interface(cls) -> Interface:
        return Interface({}, {SINGLE_OUTPUT: Port()})

    def read(self, start: int, count: int) -> Array:
        """Samples ``start`` to ``start + count``."""
        raise NotImplementedError


class Wiring(Element):
    """Wiring packed as a block. ``wire(self, g, *inputs)`` writes equations in ``g`` and returns the output.

    ``core`` may name the inner signal whose state ``probe`` reaches, where that is not the output's.
    """

    core: ClassVar[str | None] = None

    def inner_signals(self, fs: float = 4000.0) -> list[str]:
        """The names that ``wire`` defines. Once this block drives ``g.y``, the one called ``xf`` is ``g.y.xf``."""
        inner, outer, interface = Scope(fs), Scope(fs), self.interface()
        self.wire(inner, *(getattr(outer, port) for port in interface.inputs or (["x"] if interface.variadic else [])))  # type: ignore[attr-defined]
        return sorted(inner._names.signals)

    @classmethod
    @functools.cache
    def _declared_interface(cls) -> Interface:
        if not hasattr(cls, "wire"):
            raise GraphError(located(caller(), f"{cls.__name__} needs a wire method."))
        ports = list(inspect.signature(cls.wire).parameters.values())[2:]
        variadic = any(port.kind is port.VAR_POSITIONAL for port in ports)
        bundle = output_bundle(cls.wire)
        return Interface(
            inputs={} if variadic else {port.name: Port() for port in ports},
            outputs=dict.fromkeys(bundle._fields if bundle else [SINGLE_OUTPUT], Port()),
            bundle=bundle,
            variadic=variadic,
        )
