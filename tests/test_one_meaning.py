"""A block that compiles gives what Python gives. Where it cannot, it is refused at the user's line, with the cure."""

import enum
import linecache
import os
import random as plain_random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import python

from antiphase import blocks as b
from antiphase import runtime
from antiphase.graphs import Graph
from antiphase.runtime import (
    AntiphaseError,
    Array,
    Block,
    CompileError,
    DivergenceError,
    GraphError,
    Integer,
    Part,
    Sample,
    Vector,
    check_block,
    derived,
    simulate,
    state,
)

ENGINES = ("numba", "python")
HEADER = """import math
class Body(Block):
    k: int = 3
    zero: int = 0
    big: int = 2**40
    w: Array = state([1.0, 2.0, 3.0, 4.0])
    P: Array = state([[1.0, 2.0], [4.0, 1.0]])
    z: Array = state([1j, 2.0])
    counts: Array = state()
    short: Array = state()
    def setup(self, context):
        self.counts, self.short = np.array([0, 5, -3, 2]), np.array([300, 200], np.int16)
    def output(self, x: Sample) -> Sample:
"""
FIRST_LINE = HEADER.count("\n") + 1


def block_of(body):
    """A block with these lines as its output method, which are separated by semicolons."""
    namespace = {**vars(runtime), "np": np}
    source = HEADER + "".join(f"        {line.strip()}\n" for line in body.split(";"))
    linecache.cache["body.py"] = (len(source), None, source.splitlines(True), "body.py")  # as a notebook keeps a cell
    exec(compile(source, "body.py", "exec"), scope := namespace | {"__name__": "body"})
    return scope["Body"]()


AGREED = {
    "self.P += self.P.T; self.P *= 0.5; return self.P[1, 0]": [3, 3, 3],
    "self.w[1:] += self.w[:-1]; return self.w[3]": [7, 12, 20],
    "self.w[1:] = self.w[:-1]; return self.w[3]": [3, 2, 1],
    "self.w[:] = self.w[::-1]; return self.w[3]": [1, 4, 1],
    "self.w[np.array([1, 2, 3])] = self.w[:3]; return self.w[3]": [3, 2, 1],
    "copy_into(self.w[1:], self.w[:-1]); return self.w[3]": [3, 2, 1],
    "add_scaled(self.w[1:], 1.0, self.w); return self.w[3]": [7, 12, 20],
    "np.add(self.w[1:], self.w[:-1], self.w[1:]); return self.w[3]": [7, 12, 20],
    "self.P[:] = self.P.T; return self.P[1, 0]": [2, 4, 2],
    "self.P -= self.P[0]; return self.P[1, 0]": [3, 3, 3],
    "return x * 10**-self.k": [0.001, 0.002, 0.003],
    "return self.w[2**self.k // 4] + 2**-1": [3.5, 3.5, 3.5],
    "return -7 // self.k + -7 % self.k + (-1) ** self.big": [0, 0, 0],
    "return int(self.short[0]) * int(self.short[1])": [60000] * 3,
    "return (-3 * self.short[1]) ** 2 + (self.short[1] + 1 << 8)": [411456] * 3,
    "return self.counts[1] ** -self.k + min(1.0, self.k / self.zero)": [1.008] * 3,
    "return dot(self.short, self.short) + squared_norm(self.short) + abs(-self.short[0])": [260300] * 3,
    "a = self.P[:1, :].ravel(); a[0] = x; c = np.ravel(self.P[:, 1]); c[0] = 9; return self.P[0].sum()": [3, 4, 5],
    "return ~((self.w > x) * (self.w < 4)) @ self.w": [5, 7, 10],
    "return np.array(x) ** 2": [1, 4, 9],
    "return 1e9 * (np.float32(x) + 1e-9 - x) + 1e9 * (np.float32(x) / 3 - np.float32(x / 3))": [0, 0, 0],
    "a = self.w[1:]; c = self.w[2:]; self.w = self.w + 1; return a[0] + c[0]": [5, 7, 9],
    "a = self.w; self.w = a * 2; a[0] = 100; return self.w[0]": [2, 4, 8],
    "a = self.w[:2]; self.w = np.roll(self.w, 1); a[0] = 100; return self.w.sum()": [10, 10, 10],
    "a = self.w * x; self.w = a; a[0] = 100; return self.w[0]": [1, 2, 6],
    "return np.angle(np.fft.rfft(-self.w * x))[0] + np.angle(np.fft.rfft(self.w * x))[2]": [2 * np.pi] * 3,
    "return np.argsort(np.sign(self.w - x), kind='stable')[3] + round(x / 3, 2)": [3.33, 3.67, 4],
    "a = self.w * np.sqrt(self.w - 2); return np.argmax(a) + np.isnan(np.maximum(x, a[0]) + np.sign(a[0]))": [1, 1, 1],
    "return (x + 1e16) - 1e16": [0, 2, 4],
    "return min(1.0, x / (self.k - 3.0))": [1, 1, 1],
    "return (self.z @ self.w[:2]).imag + np.dot(self.P.T, self.z)[0].real": [9, 9, 9],
    "return (self.counts @ self.counts) + (self.P @ self.P)[0, 1] + (self.w[::2] @ self.P)[0]": [55, 55, 55],
    "return np.concatenate([self.w, self.w[:1]])[4] + np.concatenate(([x], self.w))[0]": [2, 3, 4],
    "return np.fft.irfft(np.fft.rfft(self.w, 8))[2] + np.fft.rfft(self.P)[1, 0].real": [8, 8, 8],
}
REFUSED = {
    "return self.k // self.zero": "divided by zero",
    "return self.counts[1] % self.counts[0]": "divided by zero",
    "return self.big * self.big / 1e24": "too large for its type",
    "return (self.big << 30) / 1e24": "too large for its type",
    "return self.short[0] * self.short[1]": r"too large for its type.*int\(\.\.\.\)",
    "return -np.int16(-32768)": "too large for its type",
    "return abs(np.int16(-32768))": "too large for its type",
    "return self.short[1] ** 2": "too large for its type",
    "return self.short[1] << 8": "too large for its type",
    "return (2 * self.counts).sum() ** 40 / 1e36": "too large for its type",
    "return np.argmax(self.w) ** (20 * self.k) / 1e28": "too large for its type",
    "return self.k**self.big + (1 << self.big)": "too large for its type",
    "return divmod(self.k, self.counts[0])[0]": "divided by zero",
    "self.counts[0] = x; return x": "Start it as floats",
    "self.counts[:2] = self.w[:2]; return x": "Start it as floats",
    "self.counts += 0.1 * x; return x": "Start it as floats",
    "self.counts /= 2; return x": "Start it as floats",
    "self.w[0] = 1j * x; return x": "Make its first value complex",
    "return self.w[self.k + 1]": "out of bounds",
    "self.w[:3] = self.w[:2]; return x": "could not broadcast",
}
REFUSED_WHEN_COMPILED = {
    "return 10 ** (self.k - 5)": "Make the base a float",
    "return ~(x > 0)": "Use not",
    "return np.argsort(np.sign(self.w))[0]": "kind='stable'",
    "return sum(v * x for v in self.w)": "generator expression",
    "return np.mean(self.P, axis=self.zero, keepdims=True)[0, 0]": "axis|compiled form",
    "return np.einsum('ij,j', self.P, self.w)[0]": "sizes do not match",
    "return (x > 0) + (x > 1)": r"int\(\.\.\.\)",
    "return (self.short * 200)[0]": r"astype\(np.int64\)",
    "return int(x * 1e30) / 1e30": "too large for its type",
    "return super().caption() is None": r"super\(\)|cannot compile",
}


@pytest.mark.parametrize("body", AGREED)
def test_both_engines_give_numpys_answer(body):
    for engine in ENGINES:
        assert_allclose(block_of(body).process([1, 2, 3], engine=engine), AGREED[body], atol=1e-12, err_msg=engine)


@pytest.mark.parametrize("body", REFUSED | REFUSED_WHEN_COMPILED)
def test_what_has_no_safe_meaning_is_refused_at_its_line_with_the_cure(body):
    for engine in ENGINES if body in REFUSED else ENGINES[:1]:
        with pytest.raises(
            AntiphaseError, match=f"^body.py:{FIRST_LINE}: .*({(REFUSED | REFUSED_WHEN_COMPILED)[body]})"
        ):
            block_of(body).process([1, 2, 3], engine=engine)


class Table(Block):
    table = np.array([3, 200], np.uint8)

    def output(self, x: Sample) -> Sample:
        return ~self.table[0] + (self.table[0] + 1) ** 4 + self.table[int(x)] ** 2


@pytest.mark.parametrize("engine", ENGINES)
def test_the_integers_of_a_constant_table_are_exact_too(engine):
    assert Table().process([0], engine=engine) == 252 + 4**4 + 3**2
    with pytest.raises(GraphError, match="too large for its type"):
        Table().process([1], engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_integers_on_a_wire_are_exact_too(engine):
    class Cubed(Block):
        def output(self, v: Integer[Vector]) -> Sample:
            return v[0] ** 3 / 1e20

    assert Cubed().process([[1000, 1]], engine=engine) == 1e-11
    with pytest.raises(GraphError, match="too large for its type"):
        Cubed().process([[10**7, 1]], engine=engine)


def test_a_complex_value_on_a_real_port_gets_one_message():
    messages = set()
    for engine in ENGINES:
        with pytest.raises(GraphError, match=r"Complex\[") as caught:
            block_of("return 1j * x").process([1.0], engine=engine)
        messages.add(str(caught.value))
    assert len(messages) == 1


def random_body(random):
    """Statements on overlapping views of the state, then an expression that mixes integers, floats and powers."""

    def vector(length):
        start = random.randrange(5 - length)
        views = [f"self.w[{start}:{start + length}]", f"self.w[::-1][{start}:{start + length}]"]
        return random.choice(views + ["self.P[0]", "self.P[:, 1]", "self.P.T[0]", "self.w[::2]"] * (length == 2))

    def number(depth):
        if not depth:
            return random.choice(["x", "self.k", "2", "-3", "0.5", "self.w[1]", "self.counts[1]", "self.short[1]"])
        operator = random.choice(["+", "-", "*", "/", "//", "%", "**", "** -"])
        right = random.choice(["self.k", "2"]) if "**" in operator else number(depth - 1)
        return f"(({number(depth - 1)}) {operator} {right})"

    def statement():
        operator, length = random.choice(["=", "+=", "-=", "*="]), random.choice([2, 3])
        if random.random() < 0.3:
            return (
                f"self.P[:] {operator} {random.choice(['self.P.T', 'self.P[::-1]', 'self.P[1]', 'self.P @ self.P.T'])}"
            )
        return f"{vector(length)}[:] {operator} {random.choice(['', '0.5 * '])}{vector(length)}"

    lines = [statement() for _ in range(3)]
    return "; ".join([*lines, "self.w /= 1 + np.abs(self.w)", "self.P /= 1 + np.abs(self.P)"]) + (
        f"; return math.atan({number(2)}) + self.w @ np.arange(4.0) + self.P[1, 0] - self.P[0, 1]"
    )


@pytest.mark.long
def test_random_bodies_agree_between_the_engines_or_are_refused():
    random, agreed = plain_random.Random(0), 0
    for _ in range(20):
        body, outputs = random_body(random), []
        for engine in ENGINES:
            try:
                outputs.append(block_of(body).process([0.7, -1.3, 2.1], engine=engine))
            except AntiphaseError:
                break
        else:
            assert_allclose(*outputs, rtol=1e-9, err_msg=body)
            agreed += 1
    assert agreed >= 12


H, M = np.arange(5.0), np.arange(6.0).reshape(3, 2)


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLED = 2


class Tables(Block):
    reversed = H[::-1]
    column = M[:, 0]
    swapped = H.astype(">f8")
    shape: object = np.tanh
    mode: Mode = Mode.DOUBLED

    @staticmethod
    def half(x):
        return x / 2

    def output(self, x: Sample) -> Sample:
        y = self.reversed[1] + 10 * self.column[2] + 100 * self.swapped[1] + self.half(self.shape(x))
        return 2 * y if self.mode == Mode.DOUBLED else y


class Bumps(Block):
    w: Array = state([1.0])

    def bump(self):
        self.w[0] += 1
        return 10.0

    def output(self, x: Sample) -> Sample:
        return (2 * self.w + self.bump())[0]


class Negated(b.FIR):
    def output(self, x: Sample) -> Sample:
        return -b.FIR.output(self, x)


@pytest.mark.parametrize("engine", ENGINES)
def test_strided_class_attributes_functions_the_order_of_effects_and_overrides(engine):
    assert_allclose(Tables().process([1.0], engine=engine), [286 + np.tanh(1)])
    assert_allclose(Bumps().process([0, 0], engine=engine), [12, 14])
    assert_allclose(Negated([1, 2]).process([1, 0, 0], engine=engine), [-1, -2, 0])


class Views(Block):
    w: Array = state()
    head: Array = derived()

    def setup(self, context):
        self.w = np.zeros(4)
        self.head = self.w[:2]

    def output(self, x: Sample) -> Sample:
        return self.head[0]


def test_a_derived_view_of_state_is_refused():
    with pytest.raises(GraphError, match="Views.head is a view of the state Views.w"):
        Views().process([1.0])


class Total(Part):
    value: float = state(0)

    def push(self, x):
        self.value += x
        return self.value


class Sums(Block):
    total: Total

    def output(self, x: Sample) -> Sample:
        return self.total.push(x)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_part_that_is_a_parameter_starts_afresh_in_each_run_and_each_node(engine):
    block, g = Sums(Total()), Graph(100)
    g.a, g.c = block(0.5), block(0.5)
    for _ in range(2):
        assert_array_equal(list(simulate(g, samples=2, engine=engine).values()), [[0.5, 1]] * 2)


@pytest.mark.parametrize("length", [0, -1, 2.5, 2**40])
def test_a_delay_line_with_no_room_is_refused(length):
    with pytest.raises(GraphError, match="a delay line holds"):
        b.DelayLine(length)


def test_check_block_says_that_the_engines_differ_when_only_one_diverges():
    # Compiled code on x86 takes numbers below 1e-308 for zero, which is the one way left to make them differ.
    tiny = block_of("return 1.0 if 1e-300 * (1e-15 + 0 * x) > 0 else 1e99")
    if os.uname().machine == "x86_64":
        with pytest.raises(AssertionError, match="the engines differ.*only when it is compiled"):
            check_block(tiny)
    with pytest.raises(DivergenceError):
        check_block(block_of("return 1e99"))


def test_a_body_that_needs_python_is_told_so():
    with pytest.raises(CompileError, match="PythonBlock"):
        block_of("return np.polyfit([0, 1], [x, x], 1)[0]").process([1.0])


def test_it_runs_with_the_compiler_switched_off():
    code = "from antiphase import blocks as b; print(b.FIR([1, 2]).process([1, 1]))"
    assert python("-c", code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}) == "[1. 3.]\n"
