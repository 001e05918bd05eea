"""The blocks behind the operators on signals. All work on any shape, and broadcast as NumPy does."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ..errors import require
from .block import Block, summary
from .context import Context
from .kernels import element, like
from .parameters import finite_array
from .ports import Array, Value
from .state import derived, scratch
from .words import Word


def _number_or_array(value: Any, name: str) -> Any:
    """Whole numbers stay whole, so that arithmetic on labels gives labels."""
    array = finite_array(value, name)
    require(array.size, f"{name} is empty.")
    kind = np.asarray(value).dtype.kind
    array = np.array(value, {"b": bool, "i": int, "u": int}.get(kind, array.dtype))
    array.flags.writeable = False
    return array if array.ndim else array.item()


class Constant(Block):
    """A signal that never changes: y(n) = value. A number used as a signal becomes one of these.

    It has no clock, so a block at any rate can read it.

    value: A number or an array.

        g.y = g.v - b.Constant([1.0, 2.0, 3.0])
    """

    value: Any

    def check(self) -> None:
        self.value = _number_or_array(self.value, "Constant's value")

    def setup(self, context: Context) -> None:
        context.produce(np.shape(self.value), dtype=np.asarray(self.value).dtype)

    def output(self) -> Value:
        return self.value

    def caption(self) -> str:
        return summary(self.value) if np.ndim(self.value) else f"{self.value:g}"


class Gain(Block):
    """y(n) = gain x(n). It is also written ``gain * x``.

    gain: A real or complex number, or an array of them.

        g.y = b.Gain(0.5)(g.x)
    """

    memoryless: ClassVar[bool] = True
    gain: Any
    factor: Any = derived()

    def check(self) -> None:
        self.gain = _number_or_array(self.gain, "Gain's gain")

    def setup(self, context: Context) -> None:
        number = np.result_type(self.gain, context.dtype("x"), int)
        self.factor = np.asarray(self.gain, complex if np.iscomplexobj(self.gain) else number.type(0).real.dtype)[()]
        context.produce(context.broadcast("x", other=np.shape(self.gain)), dtype=number)

    def output(self, x: Value) -> Value:
        return self.factor * x

    def caption(self) -> str:
        return f"\N{MULTIPLICATION SIGN} {summary(self.gain) if np.ndim(self.gain) else format(self.gain, '.3g')}"


class Add(Block):
    """y(n) = ±a(n) ± b(n). It is also written ``a + b`` and ``a - b``.

    A sum of words in fixed point saturates at their length.

    signs: A + or a - for each of the two inputs.

        g.y = b.Add("+-")(g.x, g.e)
    """

    memoryless: ClassVar[bool] = True
    signs: str = "++"
    first: Any = derived()
    second: Any = derived()

    def check(self) -> None:
        require(self.signs in ("++", "+-", "-+", "--"), "Add takes two signs, such as '+-'.")

    def setup(self, context: Context) -> None:
        are_truths = context.dtype("a") is context.dtype("b") is bool
        context.require(not are_truths, "NumPy takes the sum of two truth values for 'or'. Use |, or .astype(int).")
        number = np.result_type(context.dtype("a"), context.dtype("b"), int)
        one = 1 if number.kind == "i" else 1.0
        self.first, self.second = (one if sign == "+" else -one for sign in self.signs)
        context.produce(context.broadcast("a", "b"), dtype=number, bits=_word_length(context))

    def _instantiate(self, context: Context) -> Any:
        is_of_words = type(self) is Add and _word_length(context)
        return SaturatingAdd(self.signs)._instantiate(context) if is_of_words else super()._instantiate(context)

    def output(self, a: Value, b: Value) -> Value:
        return self.first * a + self.second * b

    def signs_of_inputs(self) -> str:
        return self.signs


def _word_length(context: Context) -> int | None:
    wires = context.wire_type("a"), context.wire_type("b")
    lengths = [wire.bits for wire in wires if wire.bits]
    return max(lengths) if lengths and all(wire.number in (int, bool) for wire in wires) else None


class SaturatingAdd(Add):
    """y(n) = ±a(n) ± b(n), saturated."""

    word: Word = derived()
    example: Any = derived()
    sums: Array = scratch()

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.word, self.example = Word(_word_length(context) or 0), np.zeros(context.broadcast("a", "b"), int)[()]
        self.sums = np.zeros(np.size(self.example), np.int32)

    def output(self, a: Value, b: Value) -> Value:
        exact = self.first * a + self.second * b
        for k in range(len(self.sums)):
            self.sums[k] = self.word.fit(element(exact, k))
        return like(self.sums, self.example)


class Product(Block):
    """y(n) = a(n) b(n), element by element. It is also written ``a * b``.

    g.y = b.Product()(g.x, g.e)
    """

    memoryless: ClassVar[bool] = True

    def setup(self, context: Context) -> None:
        context.produce(context.broadcast("a", "b"), dtype=np.result_type(context.dtype("a"), context.dtype("b")))

    def output(self, a: Value, b: Value) -> Value:
        return a * b

    def caption(self) -> str:
        return "\N{MULTIPLICATION SIGN}"


class Rearrangement(Block):
    """A block that only moves the elements of its input ``v`` about, whatever their shape and kind.

    A subclass writes ``arranged(self, places)`` in plain Python. It runs once, on an array of the elements' places.
    """

    memoryless: ClassVar[bool] = True
    places: Array = derived()
    picked: Array = scratch()

    def arranged(self, places: Array) -> Any:
        raise NotImplementedError

    def setup(self, context: Context) -> None:
        found = context.wire_type("v")
        try:
            places = np.asarray(self.arranged(np.arange(found.size).reshape(found.shape)))
        except (IndexError, ValueError, TypeError) as error:
            raise context.error(f"{self.caption()} does not fit {found}: {str(error).rstrip('.')}.") from None
        context.require(places.size, f"{self.caption()} leaves nothing of {found}.")
        self.places, self.picked = places.ravel(), np.zeros(places.size, found.number)
        context.produce(places.shape, dtype=found.number)

    def output(self, v: Value) -> Value:
        for k in range(len(self.places)):
            self.picked[k] = element(v, self.places[k])
        return self.picked


class Select(Rearrangement):
    """y(n) = v(n)[index]. It is also written ``v[index]``.

    index: Anything that NumPy takes as an index: a number, a slice, a list, or a tuple of those.

        g.y = b.Select(2)(g.v)
    """

    index: Any

    def arranged(self, places: Array) -> Any:
        return places[self.index]

    def caption(self) -> str:
        def written(index: Any) -> str:
            if isinstance(index, slice):
                bounds = (index.start, index.stop, *([index.step] if index.step is not None else []))
                return ":".join("" if bound is None else str(bound) for bound in bounds)
            return ", ".join(map(written, index)) if isinstance(index, tuple) else summary(index)

        return f"[{written(self.index)}]"
