"""Signals and nodes: the expressions that calling blocks, and NumPy's operators, build up."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import GraphError, Location, caller, located, require

if TYPE_CHECKING:
    from .block import Element
    from .scope import Names

METHODS = """all any argmax argmin argsort clip cumprod cumsum diagonal dot prod repeat round squeeze std swapaxes take
trace transpose var""".split()  # noqa: SIM905
IN_PLACE = np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal  # np.full calls the first


class Operation(NamedTuple):
    """A NumPy function of signals and fixed values. Flattening turns it into a block."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def _operator(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Signal]:
    return lambda self, *others: applied(function, *((*others, self) if reflected else (self, *others)))


def _method(function: Callable[..., Any]) -> Callable[..., Signal]:
    return lambda self, *arguments, **options: applied(function, self, *arguments, **options)


class Operand:
    """Gives signals and sources NumPy's operators and functions."""

    def _as_signal(self) -> Signal:
        raise NotImplementedError

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any, **options: Any) -> Signal:
        is_plain = method == "__call__" and not options and function.nout == 1
        require(is_plain, f"on a signal, np.{function.__name__} takes only its operands, and gives one result.")
        return applied(function, *arguments)

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, reflected=True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, reflected=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, reflected=True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, reflected=True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, reflected=True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, reflected=True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, reflected=True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, reflected=True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, reflected=True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    def __divmod__(self, other: Any) -> tuple[Signal, Signal]:
        return self // other, self % other


def indexed(value: Any, index: Any) -> Any:
    return value[index]


def converted(value: Any, number: type) -> Any:
    return np.asarray(value).astype(number)


class Signal(Operand):
    """A wire in a graph. It has no value until the graph runs.

    It works like a NumPy array. Any other attribute is a signal inside the wiring that drives it, as in ``g.y.xf``.
    """

    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__
    real, imag, T = (property(_method(function)) for function in (np.real, np.imag, np.transpose))
    conj = conjugate = _method(np.conjugate)
    sum, mean, min, max = _method(np.sum), _method(np.mean), _method(np.min), _method(np.max)
    ravel = _method(np.ravel)

    def _as_signal(self) -> Signal:
        return self

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Signal:
        is_stored = function in IN_PLACE or options.get("out") is not None
        require(not is_stored, "a signal has no value to store in an array. Compute a new signal, as np.ones(3) * x.")
        return applied(function, *arguments, **options)

    def __index__(self) -> int:
        raise GraphError(located(caller(), "an index must be fixed. To index by a signal, use np.take(v, label)."))

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        message = (
            "a signal has no value while the graph is being wired, so it is no array. Use Stack, or np.concatenate."
        )
        raise GraphError(located(caller(), message))

    def astype(self, dtype: Any, *, copy: bool = True) -> Signal:
        require(not isinstance(dtype, Signal), "a signal's type is not known while the graph is being wired. Name one.")
        return applied(converted, self, dtype)

    def reshape(self, *shape: Any, **options: Any) -> Signal:
        return applied(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def __getitem__(self, index: Any) -> Signal:
        """Elements, by any index that NumPy takes. Text names an inner signal, even one called ``sum`` or ``real``."""
        return Inner(self, index, caller()) if isinstance(index, str) else applied(indexed, self, index)

    def __getattr__(self, name: str) -> Signal:
        if name.startswith("_"):
            raise AttributeError(name)
        return Inner(self, name, caller())

    def __dir__(self) -> list[str]:
        """With the signals inside the wiring that drives it, for a notebook to complete."""
        signal = self._names.signals.get(self._name) if isinstance(self, Reference) else self
        block = signal._node.block if isinstance(signal, Output) else None
        with contextlib.suppress(AttributeError, GraphError):
            return [*super().__dir__(), *block.inner_signals()]  # type: ignore[union-attr]
        return [*super().__dir__()]

    def probe(self, name: str) -> Signal:
        """A state variable of the block behind this signal, as it is just after that block's ``output``."""
        return Probe(self, name, caller())

    def __repr__(self) -> str:
        return f"<the signal '{self._name}'>" if isinstance(self, Reference) else "<a signal>"

    def __bool__(self) -> bool:
        message = "a signal has no value while the graph is being wired, so it cannot decide an 'if'. "
        raise GraphError(located(caller(), message + "Use np.where, or put the decision inside a block."))

    def __iter__(self) -> Any:
        raise GraphError(located(caller(), "this is one signal, so it cannot be unpacked. Index it: v[0]."))


@dataclass(eq=False)
class Node:
    """One use of a block."""

    block: Element
    inputs: dict[str, Signal]
    where: Location | None


# The fields of a signal are private, because its public attributes are inner signals.
@dataclass(eq=False, repr=False)
class Output(Signal):
    _node: Node
    _port: str


@dataclass(eq=False, repr=False)
class Computed(Signal):
    """The result of an operator or a function, or a plain number."""

    _operation: Operation
    _where: Location | None


@dataclass(eq=False, repr=False)
class Reference(Signal):
    """A name, which may be defined on a later line."""

    _names: Names
    _name: str
    _where: Location | None


@dataclass(eq=False, repr=False)
class Inner(Signal):
    _outer: Signal
    _name: str
    _where: Location | None

    def __call__(self, *arguments: Any, **options: Any) -> Signal:
        """An array's other methods, whose names stay free for inner signals."""
        advice = f" Write np.{self._name}(signal, ...)." * hasattr(np, self._name)
        require(self._name in METHODS, f"a signal has no method '{self._name}'.{advice}")
        return applied(getattr(np, self._name), self._outer, *arguments, **options)


@dataclass(eq=False, repr=False)
class Probe(Signal):
    _outer: Signal
    _name: str
    _where: Location | None


def applied(function: Callable[..., Any], *arguments: Any, **options: Any) -> Signal:
    def taken(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(taken, value))
        if isinstance(value, Operand):
            return value._as_signal()
        return value.copy() if type(value) is np.ndarray else value

    return Computed(Operation(function, taken(arguments), {k: taken(v) for k, v in options.items()}), caller())


def as_signal(value: Any) -> Signal:
    if isinstance(value, Operand):
        return value._as_signal()
    require(
        isinstance(value, Number | np.bool_),
        f"expected a signal, a source or a number, not {type(value).__name__}. "
        "Samples in time enter through NoiseSource, and a fixed array through Constant.",
    )
    return applied(np.asarray, value)
