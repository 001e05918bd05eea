"""Kernels that are written in LLVM's terms, a vector register at a time, where its vectoriser falls short.

Each sum is taken in an order that depends only on its length, so no result depends on how a run is cut into chunks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .internals import WORD, intrinsic, members, processor

FEATURES = processor()[-1].split(",")
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
TILE = 4  # registers of results, each way; more would not leave room for the operands
TANH_IS_ONE = 20.0
ROUNDER = 2.0**52 + 1023  # adding it rounds a number k, and leaves the exponent of 2^k in the lowest bits
EXPM1_TERMS = 13  # of Taylor's series, which is then exact to a float64 within ln(2) / 2 of zero


class Emitter:
    """Loops and arithmetic on registers of ``width`` floats."""

    def __init__(self, builder: Any, number: Any, width: int | None = None) -> None:
        self.builder, self.number = builder, number
        self.size = 8 if isinstance(number, ir.DoubleType) else 4
        self.width = width or REGISTER_BYTES // self.size
        self.register = ir.VectorType(number, self.width)
        self.zero = self.register([0.0] * self.width)

    def loop(self, start: Any, stop: Any, step: int, body: Callable[..., Any], carried: Any = ()) -> list[Any]:
        """``for index in range(start, stop, step): carried = body(index, *carried)``."""
        builder, before = self.builder, self.builder.block
        test, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        first = [_word(start), *carried]
        index, *values = variables = [builder.phi(value.type) for value in first]
        builder.cbranch(builder.icmp_signed("<", index, _word(stop)), inside, after)
        builder.position_at_end(inside)
        later = [builder.add(index, WORD(step), flags=["nsw"]), *(body(index, *values) or ())]
        for variable, one, other in zip(variables, first, later, strict=True):
            variable.add_incoming(one, before)
            variable.add_incoming(other, builder.block)
        builder.branch(test)
        builder.position_at_end(after)
        return values

    def rounded_down(self, count: Any, power_of_two: int) -> Any:
        return self.builder.and_(count, WORD(-power_of_two))

    def at(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [_word(offset)])
        return pointer

    def _register_at(self, pointer: Any, *offsets: Any) -> Any:
        return self.builder.bitcast(self.at(pointer, *offsets), self.register.as_pointer())

    def load(self, pointer: Any, *offsets: Any) -> Any:
        return self.builder.load(self._register_at(pointer, *offsets), align=self.size)

    def store(self, value: Any, pointer: Any, *offsets: Any) -> None:
        self.builder.store(value, self._register_at(pointer, *offsets), align=self.size)

    def spread(self, pointer: Any, *offsets: Any) -> Any:
        """One value in every lane."""
        return self.everywhere(self.builder.load(self.at(pointer, *offsets)))

    def everywhere(self, number: Any) -> Any:
        (first,) = self.holding([number])
        return self.shuffled(first, first, [0] * self.width)

    def moved_down(self, register: Any, above: Any) -> Any:
        """By one lane, with the first lane of ``above`` in its last."""
        return self.shuffled(register, above, list(range(1, self.width + 1)))

    def holding(self, numbers: list[Any]) -> list[Any]:
        """Registers with these in their first lanes."""
        return [self.builder.insert_element(self.zero, number, WORD(0)) for number in numbers]

    def shuffled(self, one: Any, other: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=["contract"])  # with no flag, numba would let it be reordered

    def sum_of_tile(self, registers: list[Any]) -> Any:
        return self.add(self.add(*registers[:2]), self.add(*registers[2:]))

    def add_product(self, total: Any, a: Any, b: Any) -> Any:
        lanes = f"v{self.width}" if isinstance(total.type, ir.VectorType) else ""
        signature = ir.FunctionType(total.type, [total.type] * 3)
        fused = self.builder.module.declare_intrinsic(f"llvm.fmuladd.{lanes}f{8 * self.size}", (), signature)
        return self.builder.call(fused, [a, b, total])

    def totals(self, registers: list[Any]) -> list[Any]:
        """The sum of each one's lanes. Two are halved at once into one register, for as long as there are two."""
        count, group = len(registers), self.width
        while group > 1:
            group //= 2
            low = [lane for lane in range(2 * self.width) if not lane & group]
            pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
            registers = [
                self.add(self.shuffled(*pair, low), self.shuffled(*pair, [lane + group for lane in low]))
                for pair in pairs
            ]
        return [self.builder.extract_element(registers[k // self.width], WORD(k % self.width)) for k in range(count)]


def _word(value: Any) -> Any:
    return WORD(value) if isinstance(value, int) else value


def _arrays(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [members(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]


def _correlate_tile(emit: Emitter, out: Any, taps: Any, count: Any, x: Any) -> None:
    """Taps that lie a register apart meet the same samples, so each load serves several products."""
    width = emit.width

    def two_phases(start: Any, phase: Any, *totals: Any) -> list[Any]:
        sums = list(totals)  # a set for each phase, so that no product waits for the one before it
        for odd in range(2):
            samples = [emit.load(x, start, phase, odd + k * width) for k in range(2 * TILE - 1)]
            for k in range(TILE):
                tap = emit.spread(taps, start, phase, odd + k * width)
                for r in range(TILE):
                    sums[odd * TILE + r] = emit.add_product(sums[odd * TILE + r], tap, samples[k + r])
        return sums

    def many_taps(start: Any, *totals: Any) -> list[Any]:
        return emit.loop(0, width, 2, lambda *values: two_phases(start, *values), totals)

    def one_tap(k: Any, *totals: Any) -> list[Any]:
        tap = emit.spread(taps, k)
        return [emit.add_product(total, tap, emit.load(x, k, r * width)) for r, total in enumerate(totals)]

    whole, first = emit.rounded_down(count, TILE * width), [emit.load(out, r * width) for r in range(TILE)]
    both = emit.loop(0, whole, TILE * width, many_taps, [*first, *[emit.zero] * TILE])
    merged = [emit.add(*pair) for pair in zip(both[:TILE], both[TILE:], strict=True)]
    for r, total in enumerate(emit.loop(whole, count, 1, one_tap, merged)):
        emit.store(total, out, r * width)


@intrinsic
def add_correlation(typing_context: Any, out: Any, taps: Any, x: Any) -> Any:
    """out[i] += Σ taps[k] x[i + k]. Gives how many outputs it did: the rest would not fill a tile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, taps, x = _arrays(context, builder, signature, values)
        emit = Emitter(builder, ir.DoubleType())
        whole = emit.rounded_down(out.nitems, TILE * emit.width)

        def tile(i: Any) -> None:
            _correlate_tile(emit, emit.at(out.data, i), taps.data, taps.nitems, emit.at(x.data, i))

        emit.loop(0, whole, TILE * emit.width, tile)
        return whole

    return types.int64(out, taps, x), generate


@intrinsic
def dot(typing_context: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = _arrays(context, builder, signature, values)
        emit, lane = Emitter(builder, ir.DoubleType()), Emitter(builder, ir.DoubleType(), 1)

        def summed(emit: Emitter, start: Any, totals: list[Any]) -> tuple[Any, list[Any]]:
            def products(k: Any, *totals: Any) -> list[Any]:
                pairs = [[emit.load(v.data, k, r * emit.width) for v in (a, b)] for r in range(len(totals))]
                return [emit.add_product(total, *pair) for total, pair in zip(totals, pairs, strict=True)]

            stop = emit.rounded_down(a.nitems, step := len(totals) * emit.width)
            return stop, emit.loop(start, stop, step, products, totals)

        done, totals = summed(emit, 0, [emit.zero] * TILE)
        done, totals = summed(emit, done, [emit.sum_of_tile(totals)])
        return lane.totals(summed(lane, done, lane.holding(emit.totals(totals)))[1])[0]

    return types.float64(a, b), generate


@intrinsic
def add_rows(typing_context: Any, target: Any, scales: Any, rows: Any, stride: Any) -> Any:
    """A tile of the target stays in registers while it meets all the rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, scales, rows = (members(context, builder, signature.args[k], values[k]) for k in range(3))

        def swept(emit: Emitter, start: Any, registers: int) -> Any:
            places = range(0, registers * emit.width, emit.width)

            def tile(k: Any) -> None:
                def row(m: Any, *totals: Any) -> list[Any]:
                    scale, first = emit.spread(scales.data, m), emit.at(rows.data, builder.mul(m, values[3]), k)
                    return [
                        emit.add_product(one, scale, emit.load(first, r)) for one, r in zip(totals, places, strict=True)
                    ]

                totals = emit.loop(0, scales.nitems, 1, row, [emit.load(target.data, k, r) for r in places])
                for total, r in zip(totals, places, strict=True):
                    emit.store(total, target.data, k, r)

            emit.loop(start, stop := emit.rounded_down(target.nitems, places.stop), places.stop, tile)
            return stop

        emit, lane = Emitter(builder, ir.DoubleType()), Emitter(builder, ir.DoubleType(), 1)
        swept(lane, swept(emit, swept(emit, 0, 2 * TILE), 1), 1)
        return context.get_dummy_value()

    return (types.none(target, scales, rows, types.int64), generate) if _are_plain(target, scales, rows) else None


def _are_plain(*vectors: Any) -> bool:
    return all(array.layout == "C" and array.ndim == 1 and array.dtype == types.float64 for array in vectors)


def _adapt_and_filter(builder: Any, w: Any, leak: Any, moves: list[tuple[Any, Any]], heard: list[Any]) -> list[Any]:
    """w = leak w + Σ scale along, over the ``moves``. Gives the next sample's sum with each vector that is ``heard``.

    It goes from the last weight to the first: the newest samples were only just stored, and a load of them must wait.
    """

    def swept(emit: Emitter, top: Any, bottom: Any, above: Any, totals: list[Any]) -> tuple[Any, list[Any]]:
        """``above`` is the new weight at ``top``. Gives the one at ``bottom``, and the totals: a set for each load."""
        kept, scales = emit.everywhere(leak), [emit.everywhere(scale) for scale, _ in moves]

        def step(done: Any, above: Any, *totals: Any) -> list[Any]:
            sums: list[Any] = []
            for r in range(len(totals) // len(heard)):
                place = builder.sub(top, done), -(r + 1) * emit.width
                weights = builder.fmul(kept, emit.load(w.data, *place))
                for scale, (_, along) in zip(scales, moves, strict=True):
                    weights = emit.add_product(weights, scale, emit.load(along.data, *place))
                older, above = emit.moved_down(weights, above), weights
                for vector in heard:
                    sums.append(emit.add_product(totals[len(sums)], older, emit.load(vector.data, *place)))
                emit.store(weights, w.data, *place)
            return [above, *sums]

        stride, first = len(totals) // len(heard) * emit.width, [emit.everywhere(above), *totals]
        above, *totals = emit.loop(0, builder.sub(top, bottom), stride, step, first)
        return builder.extract_element(above, WORD(0)), totals

    emit, lane, count = Emitter(builder, ir.DoubleType()), Emitter(builder, ir.DoubleType(), 1), len(heard)
    registers, tiles = (emit.rounded_down(w.nitems, size * emit.width) for size in (1, TILE))
    above, totals = swept(lane, w.nitems, registers, lane.number(0.0), [lane.zero] * count)
    above, totals = swept(emit, registers, tiles, above, emit.holding(lane.totals(totals)))
    _, totals = swept(emit, tiles, WORD(0), above, [*totals, *[emit.zero] * count * (TILE - 1)])
    return emit.totals([emit.sum_of_tile(totals[k::count]) for k in range(count)])


@intrinsic
def adapt_and_filter(typing_context: Any, w: Any, leak: Any, scale: Any, u: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        w, u, x = (members(context, builder, signature.args[k], values[k]) for k in (0, 3, 4))
        return _adapt_and_filter(builder, w, values[1], [(values[2], u)], [x])[0]

    return (types.float64(w, types.float64, types.float64, u, x), generate) if _are_plain(w, u, x) else None


@intrinsic
def adapt_and_filter_both(typing_context: Any, w: Any, along_u: Any, u: Any, along_x: Any, x: Any) -> Any:
    result = types.UniTuple(types.float64, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        w, u, x = (members(context, builder, signature.args[k], values[k]) for k in (0, 2, 4))
        sums = _adapt_and_filter(builder, w, ir.DoubleType()(1.0), [(values[3], x), (values[1], u)], [u, x])
        return context.make_tuple(builder, result, sums)

    return (result(w, types.float64, u, types.float64, x), generate) if _are_plain(w, u, x) else None


def _dots(emit: Emitter, vectors: list[Any], rows: list[Any], length: Any) -> list[Any]:
    """Each vector's inner product with each row."""

    def products(emit: Emitter, k: Any, *totals: Any) -> list[Any]:
        left, right = ([emit.load(pointer, k) for pointer in pointers] for pointers in (vectors, rows))
        return list(map(emit.add_product, totals, (a for a in left for _ in right), right * len(left)))

    whole, count = emit.rounded_down(length, emit.width), len(vectors) * len(rows)
    sums = emit.totals(emit.loop(0, whole, emit.width, lambda *v: products(emit, *v), [emit.zero] * count))
    lane = Emitter(emit.builder, emit.number, 1)
    return lane.totals(lane.loop(whole, length, 1, lambda *v: products(lane, *v), lane.holding(sums)))


@intrinsic
def dots_into(typing_context: Any, out: Any, vectors: Any, rows: Any) -> Any:
    """out = vectors @ rows.T, where ``vectors`` may be one vector. Each row is read once for several of them."""
    together = 1 if vectors.ndim == 1 else TILE if REGISTER_BYTES == 64 else TILE // 2  # only AVX-512 has 32 registers
    number, stored = rows.dtype, out.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, vectors, rows = _arrays(context, builder, signature, values)
        emit = Emitter(builder, rows.data.type.pointee)
        height, length = (builder.extract_value(rows.shape, axis) for axis in (0, 1))
        count = builder.extract_value(vectors.shape, 0) if together > 1 else WORD(1)

        def places(first: Any, many: int, stop: Any) -> list[Any]:
            """At the edge, the last one is done again."""
            wanted = [builder.add(first, WORD(k)) for k in range(many)]
            return [builder.select(builder.icmp_signed("<", place, stop), place, first) for place in wanted]

        def tile(row: Any, vector: Any) -> None:
            down, across = places(vector, together, count), places(row, TILE, height)
            left = [emit.at(vectors.data, builder.mul(v, length)) for v in down]
            sums = iter(_dots(emit, left, [emit.at(rows.data, builder.mul(r, length)) for r in across], length))
            for v in down:
                for r in across:
                    total = context.cast(builder, next(sums), number, stored)
                    builder.store(total, emit.at(out.data, builder.mul(v, height), r))

        emit.loop(0, height, TILE, lambda row: emit.loop(0, count, together, lambda vector: tile(row, vector)))
        return context.get_dummy_value()

    return types.none(out, vectors, rows), generate


@intrinsic
def tanh(typing_context: Any, value: Any) -> Any:
    """With no branch and no call, so that a loop of them vectorises: t / (t + 2), where t = expm1(2 |x|)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real, emit = ir.DoubleType(), Emitter(builder, ir.DoubleType())
        size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [real]), values)
        size = builder.select(builder.fcmp_ordered(">", size, real(TANH_IS_ONE)), real(TANH_IS_ONE), size)
        # 2 |x| = k ln 2 + r, so that t = 2^k expm1(r) + 2^k - 1.
        marked = emit.add_product(real(ROUNDER), size, real(2 / math.log(2)))
        power = builder.bitcast(builder.shl(builder.bitcast(marked, WORD), WORD(52)), real)
        k = emit.add(marked, real(-ROUNDER))
        r, series = emit.add_product(emit.add(size, size), k, real(-math.log(2))), real(0.0)
        for order in range(EXPM1_TERMS, 0, -1):
            series = emit.add_product(real(1 / math.factorial(order)), series, r)
        t = emit.add_product(emit.add(power, real(-1.0)), power, builder.fmul(series, r))
        copysign = builder.module.declare_intrinsic("llvm.copysign", [real], ir.FunctionType(real, [real, real]))
        return builder.call(copysign, [builder.fdiv(t, emit.add(t, real(2.0))), values[0]])

    return types.float64(types.float64), generate
