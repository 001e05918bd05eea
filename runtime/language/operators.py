"""From an operator or a NumPy function on signals to the block that computes it."""

from __future__ import annotations

import functools
import linecache
import string
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..errors import require
from .arithmetic import Add, Constant, Gain, Product, Rearrangement, Select
from .block import Block, Element
from .context import Context
from .ports import Array, Value, WireType
from .signals import Computed, Operation, Signal, applied, converted, indexed

SPELLINGS: dict[Any, str] = {
    np.divide: "a / b", np.floor_divide: "a // b", np.remainder: "a % b", np.power: "a ** b", np.matmul: "a @ b",
    np.left_shift: "a << b", np.right_shift: "a >> b", np.absolute: "abs(a)", np.real: "a.real", np.imag: "a.imag",
}  # fmt: skip
REARRANGING = (np.transpose, np.reshape, np.ravel, np.flip, np.roll, np.swapaxes, np.moveaxis, np.squeeze, np.tile)
ALL_OPERANDS = (np.where, np.clip, np.dot, np.outer)  # every argument of these is a value, as in a ufunc
NAMESPACES = {"np": np, "np.fft": np.fft, "np.linalg": np.linalg}


class Rearranged(Rearrangement):
    """A NumPy function that only moves elements about."""

    function: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def arranged(self, places: Array) -> Any:
        return self.function(places, *self.arguments, **self.options)

    def caption(self) -> str:
        return self.function.__name__


class Formula(Block):
    """A NumPy expression of its inputs. Each expression has a subclass, whose ``output`` is that expression."""

    memoryless: ClassVar[bool] = True
    text: ClassVar[str]

    def setup(self, context: Context) -> None:
        types = {port: context.wire_type(port) for port in self.interface().inputs}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                result = np.asarray(self.output(*map(_trial, types.values())))  # type: ignore[attr-defined]
        except (ValueError, TypeError, IndexError) as error:
            given = ", and ".join(f"'{port}' is {found}" for port, found in types.items())
            raise context.error(f"{self.text} cannot be computed where {given}: {error}") from None
        context.require(
            result.dtype != np.float16, "NumPy computes this of truth values in 16 bits. Use .astype(float)."
        )
        context.produce(result.shape, dtype=result.dtype)

    def caption(self) -> str:
        return self.text.replace("np.", "")

    def __fingerprint__(self) -> str:
        return self.text


def _trial(wire: WireType) -> Any:
    """A value that can be divided by, or inverted."""
    ones = np.eye(*wire.shape) if len(wire.shape) == 2 else np.ones(wire.shape)
    return ones.astype(wire.number)[()]


@functools.cache
def _formula(text: str, ports: str) -> type[Formula]:
    source = f"def output(self, {', '.join(f'{port}: Value' for port in ports)}) -> Value:\n    return {text}\n"
    file, namespace = (
        f"<formula {text}>",
        {"np": np, "inf": np.inf, "nan": np.nan, "Value": Value, "__name__": __name__},
    )
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # so that it can be exported
    exec(compile(source, file, "exec", dont_inherit=True), namespace)
    return type("Formula", (Formula,), {"output": namespace["output"], "text": text, "__module__": __name__})


def block_for(operation: Operation) -> tuple[Element, list[Signal]]:
    """The block, and the signals for its inputs in order."""
    function, arguments, options = operation
    if isinstance(function, np.ufunc):
        arguments = tuple(_wired(value) if _holds_signal(value) else value for value in arguments)
    fixed = [value for value in arguments if not isinstance(value, Signal)]
    wired = [value for value in arguments if isinstance(value, Signal)]
    if function is np.asarray:
        return Constant(*arguments), []
    if function is indexed:
        require(not _holds_signal(arguments[1]), "an index must be fixed. To index by a signal, use np.take(v, label).")
        return Select(arguments[1]), wired
    if function in REARRANGING and not _holds_signal(arguments[1:]):
        orders = {value.upper() for value in (*arguments[1:], *options.values()) if isinstance(value, str)}
        require(orders <= {"C", "F"}, "a signal has no layout in memory, so its order must be 'C' or 'F'.")
        return Rearranged(function, arguments[1:], options), wired
    if function in (np.add, np.subtract):
        return Add("++" if function is np.add else "+-"), list(map(_wired, arguments))
    if function in (np.negative, np.positive):
        return Gain(-1 if function is np.negative else 1), wired
    if function is np.multiply:
        return Gain(*fixed) if fixed else Product(), wired
    if function is np.divide and fixed and fixed[0] is arguments[1]:
        require(np.all(fixed[0]), "a signal cannot be divided by zero.")
        return Gain(1 / np.asarray(fixed[0])), wired
    return _written_out(Operation(function, arguments, options))


def _looks_negative(value: Any) -> bool:
    if isinstance(value, Signal):
        return isinstance(value, Computed) and value._operation.function is np.negative
    return np.asarray(value).dtype.kind == "i" and bool(np.min(value) < 0)


def _holds_signal(value: Any) -> bool:
    return any(map(_holds_signal, value)) if type(value) in (list, tuple) else isinstance(value, Signal)


def _wired(value: Any) -> Signal:
    if type(value) in (list, tuple) and _holds_signal(value):
        return applied(np.stack, list(map(_wired, value)))
    return value if isinstance(value, Signal) else applied(np.asarray, value)


def _written_out(operation: Operation) -> tuple[Element, list[Signal]]:
    """Signals and arrays become inputs. So do numbers, except those that set a size or an axis."""
    function, arguments, options = operation
    inputs: list[Signal] = []

    def written(value: Any, is_operand: bool = False) -> str:
        if type(value) in (list, tuple) and _holds_signal(value):
            return f"({''.join(f'{written(item, True)}, ' for item in value)})"
        if isinstance(value, Signal | np.ndarray) or (is_operand and value is not None):
            require(len(inputs) < len(string.ascii_lowercase), "one function takes at most 26 signals. Use Stack.")
            inputs.append(_wired(value))
            return string.ascii_lowercase[len(inputs) - 1]
        is_plain = value is None or isinstance(value, str) or np.asarray(value).dtype.kind in "biuf"
        require(is_plain, f"{function.__name__} cannot take a {type(value).__name__} on a signal.")
        return repr(value if value is None or isinstance(value, str | tuple) else np.asarray(value).tolist())

    if function is converted:
        text = f"np.asarray({written(arguments[0])}).astype(np.{_wire_dtype(arguments[1]).__name__})"
    else:
        listed = [written(value, isinstance(function, np.ufunc) or function in ALL_OPERANDS) for value in arguments]
        listed += [f"{name}={written(value)}" for name, value in options.items()]
        text = SPELLINGS.get(function) or f"{_name_of(function)}({', '.join(listed)})"
        if function is np.power and _looks_negative(arguments[1]):  # as in Python, where 10 ** -k is a float
            text = "(1.0 * a) ** b"
    return _formula(text, string.ascii_lowercase[: len(inputs)])(), inputs


def _wire_dtype(number: Any) -> type:
    return {"b": np.bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(np.dtype(number).kind, np.complex128)


def _name_of(function: Callable[..., Any]) -> str:
    name = function.__name__
    homes = [f"{prefix}.{name}" for prefix, home in NAMESPACES.items() if getattr(home, name, None) is function]
    require(homes, f"{name} is not one of NumPy's own functions. Call it in a PythonBlock.")
    return homes[0]
