"""A body in C gives what it gives in Python, or is refused at its line."""

import functools
import random as plain_random
from unittest import mock

import numpy as np
import pytest
from c_tools import needs, self_test
from hypothesis import given, settings
from numpy.testing import assert_allclose
from support import noise
from test_one_meaning import AGREED, FIRST_LINE, block_of, random_body
from test_random_graphs import LINES, Packed

from antiphase.graphs import export
from antiphase.graphs.firmware import exporting
from antiphase.runtime import (
    AntiphaseError,
    Array,
    Block,
    Complex,
    Part,
    PythonBlock,
    Sample,
    Simulation,
    Vector,
    derived,
    state,
)

pytestmark = needs("gcc")
X = np.array([0.7, -1.3, 2.1, 0.0, -0.2, 1.0])


def check(block, folder, **inputs):
    """The self-test has no say in what is expected: Python has."""
    inputs = inputs or {"x": X}
    in_python = functools.partial(Simulation, engine="python")  # compiling would take most of the time
    with mock.patch.object(exporting, "Simulation", in_python):
        found = export(block, folder, precision="float64", inputs=inputs).block.process(**inputs)
    assert_allclose(found, block.process(**inputs, engine="python"), rtol=1e-9, atol=1e-11)
    self_test(folder, flags=["-O1", "-fsanitize=undefined", "-fno-sanitize-recover=all"])


BODIES = [
    "self.w = np.roll(self.w, int(x * 2)); self.w[0] = x; return self.w @ np.arange(4.0)",
    "old = self.w; self.w = self.w + x; return self.w[0] * old[1]",
    "self.w[:2], self.z[0] = self.w[2:] + x, self.w[0]; return self.w[1] + self.z[0].real",
    "k = int(3 * x); return self.w[k:].sum() + self.w[:k].sum() * 10 + self.w[k::-1].sum() * 100 + self.w[k % 4]",
    "k = int(3 * x); return k // 2 + k % 3 + k // -2 + x // 0.4 + x % -0.3 + (k << 3) + (k >> 1) + (k & 5) + (k ^ 2)",
    "a = np.where(self.w > x, self.w, -x); a[a < 0] = 0.5; return a.std() + a.max() + np.median(a) + a.argmin()",
    "return np.linalg.solve(self.P + x * np.eye(2), self.z)[0].imag + np.linalg.inv(self.P + x)[1, 0]",
    "return np.convolve(self.w, self.P[0] * x, 'same')[1] + np.correlate(self.w * x, self.w[:2])[2]",
    "return np.cumsum(self.w * x)[2] + np.fft.ifft(np.fft.fft(self.w + x, 15))[1].real",
    "s = np.fft.rfft(self.w * x, 12); return np.fft.irfft(s * s)[3] + np.fft.irfft(s, 7)[2]",
    "return (self.P * x).sum(axis=0)[1] + np.outer(self.w, self.z).mean().imag + np.linalg.norm(self.P - x, axis=1)[0]",
    "return sum([v * x for v in self.w]) + min(x, 0.5, self.k) + (x or 3.0) + (x > 0 and x < 1) + (-1 < x <= 1)",
    "a = self.w if x > 0 else self.w[::-1] * 2; return a[0] + np.hanning(4) @ np.tanh(a * x) + round(x * 2.5)",
    "z = complex(x, 1) ** 2 / np.exp(1j * x); return abs(z) + np.angle(z) + z.conjugate().imag + np.sign(x) * 1e-200",
    "self.w[np.array([3, 0])] += x; return np.stack((self.w, -self.w), 1)[3, 1] + np.clip(self.w, 0, 2).sum()",
    "k = int(3 * x); m = -(k % 4); return 10**-k + 2**m + (x - x + 1.0) // 0.1",
    "return self.P[self.w[:2] > x, 0].sum()",
    "return len(range(int(3 * x))) + 10 * sum(range(5)) + 100 * max(range(2, 9, 3))",
    "a = self.w[::2].ravel(); a[0] = x; self.w[2] += x; return self.w[0] + 10 * a[1]",
    "a = self.P[:, :1].reshape(-1); a[1] = x; self.P[0, 0] += x; return self.P[1, 0] + 10 * a[0]",
    "a = self.w[::-1].reshape(2, 2); a[0, 1] += x; c = self.P.T.reshape(4); c[1] = x; return self.w[2] + self.P[1, 0]",
    "a, c = self.w > x, self.w < 3; return (~(a * c)).sum() + 10 * (~np.maximum(a, c)).sum() + (~abs(a) * self.w)[1]",
]


@pytest.mark.parametrize("body", [*AGREED, *BODIES])
def test_c_gives_numpys_answer(body, tmp_path):
    check(block_of(body), tmp_path, x=X if body in BODIES else np.array([1.0, 2, 3]))


@pytest.mark.long
def test_random_bodies_agree_or_are_refused(tmp_path):
    random, agreed = plain_random.Random(1), 0
    for _ in range(15):
        block = block_of(body := random_body(random))
        try:
            expected = block.process(X[:3])
            found = export(block, tmp_path, precision="float64", inputs={"x": X[:3]}).block.process(X[:3])
        except AntiphaseError as error:
            assert str(error).startswith("body.py:"), body  # C that does not compile is no refusal
            continue
        assert_allclose(found, expected, rtol=1e-9, err_msg=body)
        agreed += 1
    assert agreed >= 9


@settings(max_examples=15)
@given(LINES)
def test_random_graphs_agree(tmp_path_factory, lines):
    block, x = Packed(lines), noise(300, level=1)
    exported = export(block, tmp_path_factory.mktemp("graph"), 1000, "float64", inputs={"x": x}).block
    assert_allclose(exported.process(x, fs=1000), block.process(x, fs=1000, engine="python"), atol=1e-10)


def extremes(values, floor=0.0):
    low, high = values[0], values[0]
    for value in values:
        if value < floor:
            continue
        low, high = min(low, value), max(high, value)
    return low, high


class Counter(Part):
    count: int = state(0)

    def next(self):
        self.count += 1
        return self.count


class Flowing(Block):
    counters: tuple = derived()
    w: Array = state([0.3, -0.2, 0.9])

    def setup(self, context):
        self.counters = (Counter(), Counter())

    def output(self, x: Sample) -> Complex[Vector]:
        first = self.counters[0]
        total, steps, previous = first.count + first.next() * first.count, 0, np.zeros(3)
        vector = self.w * x
        while abs(total) > 0.1 and self.counters[1].next() % 5:
            total, steps = total / 3, steps + 1
            previous, vector = vector, np.tanh(vector[::-1] + total)
            if steps > 2:
                break
        for k, (a, c) in enumerate(zip(previous, vector)):  # noqa: B905
            if a > c:
                last = k
            elif x > 1:
                return 1j * vector
            else:
                last = -k
            self.w[last] += 0.1
        low, high = extremes(self.w, floor=x)
        return previous * low + vector * high * 1j + steps + last


def test_loops_branches_parts_and_helpers(tmp_path):
    check(Flowing(), tmp_path, x=noise(40, level=1))


class Counting(Block):
    def output(self, x: Sample) -> Sample:
        left, total = 6, 0.0
        for _ in range(2):
            for k in range(left):  # which keeps the length that it began with
                left -= 1
                total += k * x
            left += 4
        if x > 0:  # noqa: SIM108
            places = range(3)
        else:
            places = range(left, 9, 2)
        for k in places:
            total += k
        return total


def test_a_range_keeps_its_bounds(tmp_path):
    check(Counting(), tmp_path)


class Plain(PythonBlock):
    def output(self, x: Sample) -> Sample:
        return float(np.sort(np.array([x, 0.5, -x]))[1])


def test_a_python_block_is_translated_too(tmp_path):
    check(Plain(), tmp_path)


def test_a_floor_that_float32_cannot_hold_does_not_become_0(tmp_path):
    assert export(block_of("return x / (x * x + 1e-200)"), tmp_path).block.process([0.0, 2.0]).tolist() == [0, 0.5]


REFUSED = {
    "return {1: x}[1]": "no form in C",
    "return np.linalg.eigvals(self.P * x)[0].real": "calls eigvals",
    "return np.random.random()": "calls random",
    "print(x); return x": "calls print",
    "return np.zeros(int(abs(x)) + 1).copy().sum()": "fixed bound",
    "self.counts[0] = x; return x": "Start it as floats",
    "part = self.z.real; part[0] = x; return x": "writes through",
    "return self.w[4]": "out of bounds",
    "return ((self.w > x) + (self.w > 0)).sum()": "truth values",
    "return np.add(x > 0, x > 1)": "truth values",
    "return (self.w > x) @ (self.w > 0)": "truth values",
    "return np.reciprocal(self.counts + 1)[0]": "Write 1 / a",
    "return self.output(x)": "calls itself",
}


@pytest.mark.parametrize("body", REFUSED)
def test_what_has_no_form_in_c_is_refused_at_its_line(body, tmp_path):
    with pytest.raises(
        AntiphaseError, match=f"^body.py:{FIRST_LINE + body.startswith('part')}: .*Body.output .*{REFUSED[body]}"
    ):
        export(block_of(body), tmp_path)


def test_a_file_that_was_edited_since_it_was_loaded_is_refused(tmp_path):
    block = block_of("return 2 * x")
    block_of("return 3 * x")
    with pytest.raises(AntiphaseError, match="not what its file now says"):
        export(block, tmp_path)


@pytest.mark.parametrize("change", ["a[1] = 10", "a += 8", "copy_into(a, self.w[1:])"])
def test_two_views_of_an_array_that_was_replaced_are_not_taken_apart(change, tmp_path):
    block = block_of(f"a = self.w[1:]; c = self.w[2:]; self.w = self.w + 1; {change}; return self.w[2] + c[0]")
    assert_allclose(block.process(X), block.process(X, engine="python"))
    with pytest.raises(AntiphaseError, match=f"^body.py:{FIRST_LINE + 2}: .*both hold it"):
        export(block, tmp_path)
