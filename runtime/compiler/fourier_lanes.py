"""The real FFT for a power of two, a vector register at a time. It takes under a third of the library's time.

The pairs of samples are taken for complex numbers. Each lane transforms every ``WIDTH``-th of those, in place, by
decimation in frequency. Then a transform across the lanes joins their results.
"""

from __future__ import annotations

import cmath
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types

from .forms import inlined
from .internals import WORD, intrinsic, members
from .lanes import REGISTER_BYTES, Emitter

WIDTH = REGISTER_BYTES // 8
SHORTEST, LONGEST = 2 * WIDTH**2, 2**15
SPARE = WIDTH  # values, so that the work space can be aligned
SYMBOL = "antiphase_turns"  # compiled code finds the table by this name, so that it holds no address

# For each length n, the real parts of exp(-2πi k / n) start at 2 n, and the imaginary parts at 3 n.
_CIRCLE = np.exp(-2j * np.pi * np.arange(LONGEST) / LONGEST)
TURNS = np.concatenate(
    [
        np.zeros(2),
        *(part[:: LONGEST >> k] for k in range(LONGEST.bit_length()) for part in (_CIRCLE.real, _CIRCLE.imag)),
    ]
)
llvm.add_symbol(SYMBOL, TURNS.ctypes.data)


@inlined
def takes(length: int) -> bool:
    return SHORTEST <= length <= LONGEST and length & (length - 1) == 0


@dataclass(frozen=True)
class Pair:
    """A complex number in each lane."""

    emit: Emitter
    real: Any
    imag: Any

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.emit, self.emit.add(self.real, other.real), self.emit.add(self.imag, other.imag))

    def __sub__(self, other: Pair) -> Pair:
        return self + other.turned().turned()

    def __mul__(self, other: Pair) -> Pair:
        crossed = other.turned().scaled(self.emit.builder.fneg(self.imag))
        parts = (crossed.real, self.real, other.real), (crossed.imag, self.real, other.imag)
        return Pair(self.emit, *(self.emit.add_product(*part) for part in parts))

    def scaled(self, factor: Any) -> Pair:
        times = self.emit.builder.fmul
        return Pair(self.emit, *(times(part, factor, flags=["contract"]) for part in (self.real, self.imag)))

    def turned(self) -> Pair:
        """Times -i."""
        return Pair(self.emit, self.imag, self.emit.builder.fneg(self.real))

    def conjugate(self) -> Pair:
        return Pair(self.emit, self.real, self.emit.builder.fneg(self.imag))

    def reversed(self) -> Pair:
        lanes = list(range(WIDTH))[::-1]
        return Pair(self.emit, *(self.emit.shuffled(part, part, lanes) for part in (self.real, self.imag)))


class Transform(Emitter):
    """Of ``half`` complex numbers. The work space has ``count`` cells, each a register of real and one of imaginary
    parts."""

    def __init__(self, builder: Any, work: Any, length: Any) -> None:
        super().__init__(builder, ir.DoubleType())
        self.turns = builder.module.globals.get(SYMBOL) or ir.GlobalVariable(builder.module, self.number, SYMBOL)
        place = builder.add(builder.ptrtoint(work, WORD), WORD(REGISTER_BYTES - 1))
        self.work = builder.inttoptr(self.rounded_down(place, REGISTER_BYTES), work.type)
        self.length, self.half, self.count = (builder.udiv(length, WORD(k)) for k in (1, 2, 2 * WIDTH))

    def times(self, count: Any, factor: int) -> Any:
        return self.builder.mul(count, WORD(factor))

    def cell(self, *places: Any) -> Pair:
        start = self.at(self.work, *(self.times(place, 2 * WIDTH) for place in places))
        return Pair(self, self.load(start), self.load(start, WIDTH))

    def set_cell(self, value: Pair, *places: Any) -> None:
        start = self.at(self.work, *(self.times(place, 2 * WIDTH) for place in places))
        self.store(value.real, start)
        self.store(value.imag, start, WIDTH)

    def read(self, numbers: Any, place: Any) -> Pair:
        """From complex numbers as NumPy stores them."""
        low, high = (self.load(numbers, place, place, k * WIDTH) for k in range(2))
        return Pair(self, *(self.shuffled(low, high, list(range(k, 2 * WIDTH, 2))) for k in range(2)))

    def write(self, value: Pair, numbers: Any, place: Any) -> None:
        for k, register in enumerate(self.zipped(value.real, value.imag)):
            self.store(register, numbers, place, place, k * WIDTH)

    def zipped(self, one: Any, other: Any) -> list[Any]:
        lanes = [lane + side for lane in range(WIDTH) for side in (0, WIDTH)]
        return [self.shuffled(one, other, part) for part in (lanes[:WIDTH], lanes[WIDTH:])]

    def transposed(self, rows: list[Any]) -> list[Any]:
        for _ in range(WIDTH.bit_length() - 1):
            rows = [row for k in range(WIDTH // 2) for row in self.zipped(rows[k], rows[k + WIDTH // 2])]
        return rows

    def turn(self, fetch: Any, length: Any, place: Any) -> Pair:
        """exp(-2πi place / length), in every lane or from there on."""
        return Pair(self, *(fetch(self.turns, self.times(length, k), place) for k in (2, 3)))

    def across(self, values: list[Pair]) -> list[Pair]:
        """The DFT of a few registers."""
        if len(values) == 1:
            return values
        even, odd = self.across(values[::2]), self.across(values[1::2])
        for k in range(1, len(odd)):
            turn = cmath.exp(-1j * cmath.pi * k / len(odd))
            parts = (self.register([part] * WIDTH) for part in (turn.real, turn.imag))
            odd[k] = odd[k].turned() if 2 * k == len(odd) else odd[k] * Pair(self, *parts)
        return [*map(Pair.__add__, even, odd), *map(Pair.__sub__, even, odd)]

    def split(self, radix: int, length: Any) -> Any:
        """Makes each run of so many cells into ``radix`` shorter ones. Returns their length."""
        builder = self.builder
        shorter = builder.udiv(length, WORD(radix))

        def butterfly(number: Any) -> None:
            phase = builder.and_(number, builder.sub(shorter, WORD(1)))
            first = builder.add(self.times(builder.sub(number, phase), radix), phase)
            values = self.across([self.cell(first, self.times(shorter, k)) for k in range(radix)])
            for k, value in enumerate(values):
                value = value * self.turn(self.spread, length, self.times(phase, k)) if k else value
                self.set_cell(value, first, self.times(shorter, _mirrored(k, radix)))

        self.loop(0, builder.udiv(self.count, WORD(radix)), 1, butterfly)
        return shorter

    def finish(self, out: Any, *, conjugated: bool) -> None:
        """The DFT of the work space. Each lane's own result lies there with the bits of its places reversed."""
        builder = self.builder
        bits = builder.cttz(self.count, ir.IntType(1)(1))
        (length,) = self.loop(0, builder.and_(bits, WORD(1)), 1, lambda _, n: [self.split(2, n)], [self.count])
        self.loop(1, bits, 2, lambda _, n: [self.split(4, n)], [length])

        def join(place: Any) -> None:
            first = builder.lshr(builder.bitreverse(place), builder.sub(WORD(64), bits))
            apart = builder.udiv(self.count, WORD(WIDTH))
            cells = [self.cell(first, self.times(apart, _mirrored(k, WIDTH))) for k in range(WIDTH)]
            reals, imags = self.transposed([one.real for one in cells]), self.transposed([one.imag for one in cells])
            values = [Pair(self, *parts) for parts in zip(reals, imags, strict=True)]
            turns = {1: self.turn(self.load, self.half, place)}
            for k in range(2, WIDTH):
                turns[k] = turns[k // 2] * turns[k - k // 2]
            for k, value in enumerate(self.across([values[0], *(values[k] * turns[k] for k in turns)])):
                self.write(
                    value.conjugate() if conjugated else value, out, builder.add(place, self.times(self.count, k))
                )

        self.loop(0, self.count, WIDTH, join)

    def mirror_of(self, place: Any) -> Any:
        return self.builder.sub(self.half, self.builder.add(place, WORD(WIDTH - 1)))

    def parts(self, spectrum: Any, place: Any) -> tuple[Pair, Pair]:
        """A spectrum's sum with its mirror image, and their difference."""
        low, high = self.read(spectrum, place), self.read(spectrum, self.mirror_of(place)).reversed().conjugate()
        return low + high, low - high


def _mirrored(number: int, power_of_two: int) -> int:
    return int(f"{number:0{power_of_two.bit_length() - 1}b}"[::-1], 2)


def _opened(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Transform, Any, Any]:
    spectrum, signal, work = (members(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
    return Transform(builder, work.data, signal.nitems), builder.bitcast(spectrum.data, work.data.type), signal.data


@intrinsic
def forward(typing_context: Any, spectrum: Any, signal: Any, work: Any) -> Any:
    """``work`` is ``SPARE`` longer than the signal."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, spectrum, signal = _opened(context, builder, signature, values)
        emit.loop(0, emit.count, 1, lambda k: emit.set_cell(emit.read(signal, emit.times(k, WIDTH)), k))
        emit.finish(spectrum, conjugated=False)
        for part in range(2):
            builder.store(builder.load(emit.at(spectrum, part)), emit.at(spectrum, emit.length, part))

        def unpack(place: Any) -> None:
            even, odd = (part.scaled(emit.register([0.5] * WIDTH)) for part in emit.parts(spectrum, place))
            odd = odd.turned() * emit.turn(emit.load, emit.length, place)
            emit.write(even + odd, spectrum, place)
            emit.write((even - odd).conjugate().reversed(), spectrum, emit.mirror_of(place))

        emit.loop(0, builder.udiv(emit.half, WORD(2)), WIDTH, unpack)
        middle = emit.at(spectrum, emit.half, 1)
        builder.store(builder.fneg(builder.load(middle)), middle)
        for end in (0, emit.length):
            builder.store(emit.number(0.0), emit.at(spectrum, end, 1))
        return context.get_dummy_value()

    return types.none(spectrum, signal, work), generate


@intrinsic
def backward(typing_context: Any, spectrum: Any, signal: Any, work: Any) -> Any:
    """The inverse DFT is the conjugate of the DFT of the conjugate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, spectrum, signal = _opened(context, builder, signature, values)
        scale = builder.fdiv(emit.number(1.0), builder.uitofp(emit.length, emit.number))

        def pack(cell: Any) -> None:
            even, odd = emit.parts(spectrum, place := emit.times(cell, WIDTH))
            odd = odd.turned() * emit.turn(emit.load, emit.length, place).conjugate()
            emit.set_cell((even - odd).conjugate().scaled(emit.everywhere(scale)), cell)

        emit.loop(0, emit.count, 1, pack)
        first, last = (builder.load(emit.at(spectrum, end)) for end in (0, emit.length))  # their real parts alone count
        builder.store(builder.fmul(builder.fadd(last, first), scale), emit.work)
        builder.store(builder.fmul(builder.fsub(last, first), scale), emit.at(emit.work, WIDTH))
        emit.finish(signal, conjugated=True)
        return context.get_dummy_value()

    return types.none(spectrum, signal, work), generate
