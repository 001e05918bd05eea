"""The kernels that are written a register at a time, against NumPy, at every size of remainder."""

import math

import numpy as np
import pytest
from c_tools import needs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import fir, noise, python

from antiphase import blocks as b
from antiphase.graphs import Graph, export
from antiphase.runtime import (
    Array,
    Block,
    Complex,
    GraphError,
    Matrix,
    Sample,
    Simulation,
    Value,
    Vector,
    add_correlation,
    derived,
    dot,
    dots_into,
    flat,
    scratch,
)
from antiphase.runtime.language.kernels import adapt_and_filter, adapt_and_filter_both, add_rows
from antiphase.runtime.language.memory import CACHE_LINE, aligned, pooled

SIZES = st.integers(1, 70) | st.sampled_from([128, 255, 257])


class Correlation(Block):
    taps: Array
    outputs: int

    def output(self, x: Vector) -> Value:
        out = np.ones(self.outputs) * self.taps[0]
        add_correlation(out, self.taps, x)
        return out + dot(self.taps, x)


class Products(Block):
    rows: Array
    precision: str
    held: Array = derived()
    staged: Array = scratch()
    out: Array = scratch()

    def setup(self, context):
        self.held, self.staged = self.rows.astype(self.precision), np.zeros(context.shape("v"), self.precision)
        self.out = np.zeros((len(self.staged), 2, len(self.rows))).transpose(1, 0, 2).copy()

    def output(self, v: Matrix) -> Matrix:
        self.staged[:] = v
        dots_into(self.out[0], self.staged, self.held)
        for k in range(len(v)):
            dots_into(self.out[1, k], self.staged[k], self.held)
        return self.out.reshape(2, -1)


class Adaptation(Block):
    def output(self, v: Matrix) -> Value:
        out = v[0].copy()
        out[-1] = adapt_and_filter(out[:-1], 0.9, 0.3, v[1], v[2])
        return out


class TwoWayAdaptation(Block):
    def output(self, v: Matrix) -> Value:
        out = v[0].copy()
        out[-2], out[-1] = adapt_and_filter_both(out[:-2], 0.3, v[1], -0.2, v[2])
        return out


class Rows(Block):
    def output(self, v: Matrix) -> Value:
        out = v[0, 3:].copy()
        add_rows(out, v[0, :3], flat(v)[v.shape[1] :], v.shape[1])
        return out


class Transforms(Block):
    def output(self, v: Matrix) -> Matrix:
        spectrum, half = np.fft.rfft(v[0]), v.shape[1] // 2 + 1
        return np.stack(
            (np.fft.irfft(v[1, :half] + 1j * v[2, :half]), np.fft.irfft(spectrum * 1j), np.fft.irfft(spectrum))
        )


class Curves(Block):
    def output(self, x: Sample) -> Vector:
        return np.array([math.tanh(x), x**2, x**3, x**16, x**17])


@settings(max_examples=40)
@given(SIZES, SIZES, st.sampled_from([1, 1j]), st.sampled_from(["numba", "python"]))
def test_correlation_and_dot(length, outputs, unit, engine):
    taps, x = unit * noise(length, 1), noise(length + outputs + 2)
    expected = taps[0] + fir(taps[::-1], x)[length - 1 :][:outputs] + taps @ x[:length]
    assert_allclose(Correlation(taps, outputs).process(x[None], engine=engine)[0], expected, atol=1e-14)


@settings(max_examples=60)
@given(SIZES, st.sampled_from(["numba", "python"]))
def test_adaptation_and_the_next_sum(length, engine):
    w, u, x = v = noise((3, length + 1))
    moved = 0.9 * w[:-1] + 0.3 * u[:-1]
    assert_allclose(Adaptation().process(v[None], engine=engine)[0], [*moved, moved[1:] @ x[: length - 1]], atol=1e-15)


@settings(max_examples=40)
@given(SIZES, st.sampled_from(["numba", "python"]))
def test_a_move_along_two_vectors_and_both_next_sums(length, engine):
    v = noise((3, length + 2))
    w, u, x = v[:, :length]
    moved = w + 0.3 * u - 0.2 * x
    expected = [*moved, moved[1:] @ u[:-1], moved[1:] @ x[:-1]]
    assert_allclose(TwoWayAdaptation().process(v[None], engine=engine)[0], expected, atol=1e-15)


@settings(max_examples=40)
@given(SIZES, st.sampled_from(["numba", "python"]))
def test_a_sum_of_rows(length, engine):
    v = noise((4, length + 3))
    assert_allclose(Rows().process(v[None], engine=engine)[0], v[0, 3:] + v[0, :3] @ v[1:, :-3], atol=1e-15)


@pytest.mark.parametrize("length", [*2 ** np.arange(1, 17), 384, 1000])
def test_the_real_fft_is_numpys(length):
    v = noise((1, 3, length), level=1)
    assert_allclose(Transforms().process(v), Transforms().process(v, engine="python"), atol=1e-13)


def test_a_signal_that_is_too_short_to_correlate_is_refused():
    class Declared(Correlation):
        def setup(self, context):
            context.produce(self.outputs)

    with pytest.raises(GraphError, match="add_correlation: x is too short"):
        Declared(np.ones(40), 64).process(np.ones((1, 102)))


@settings(max_examples=40)
@given(st.integers(1, 9), st.integers(1, 9), SIZES, st.sampled_from(["float32", "float64"]))
def test_products_are_the_same_alone_and_together(vectors, rows, length, precision):
    v, weights = noise((vectors, length)), noise((rows, length), 1)
    together, alone = Products(weights, precision).process(v[None])[0]
    assert_allclose(together, (v @ weights.T).ravel(), atol=10 * np.finfo(precision).eps)
    assert_array_equal(together, alone)


@needs("gcc")
def test_both_have_a_form_in_c(tmp_path):
    cases = (
        (Correlation(noise(5), 3), {"x": noise((2, 9))}),
        (Products(noise((3, 4)), "float64"), {"v": noise((2, 2, 4))}),
    )
    for k, (block, inputs) in enumerate(cases):
        in_c = export(block, tmp_path / str(k), precision="float64", inputs=inputs).block
        assert_allclose(in_c.process(**inputs), block.process(**inputs, engine="python"), atol=1e-15)


def test_tanh_and_whole_powers_are_exact_to_rounding():
    x = np.concatenate([np.geomspace(1e-15, 3, 2000), noise(5000, level=0.5), [0.0]])
    x = np.concatenate([x, -x])
    assert_allclose(Curves().process(x).T, [np.tanh(x), x**2, x**3, x**16, x**17], rtol=2e-15, atol=1e-300)

    class Wide(Block):
        def output(self, x: Sample) -> Vector:
            return np.array([math.tanh(x), math.tanh(x * math.inf), math.isnan(math.tanh(x * math.nan))])

    x = np.geomspace(3, 1e9, 500) * np.tile([1, -1], 250)
    assert_allclose(Wide().process(x).T, [np.tanh(x), np.sign(x), np.ones(500)], rtol=3e-16)


def test_squared_sizes_equal_numpys():
    class Sizes(Block):
        def output(self, z: Complex[Vector]) -> Vector:
            size = np.abs(z)
            return np.abs(2 * z) ** 2 + abs(z[0]) ** 2 + size**2 + size + abs(z.real) ** 2 + abs(z[::-1]) ** 3

    z = noise((5, 9)) + 1j * noise((5, 9), 1)
    assert_allclose(Sizes().process(z), Sizes().process(z, engine="python"), rtol=1e-14)


@pytest.mark.parametrize("staged", [True, False])
@pytest.mark.parametrize("length", [20, 65, 300, 2000])
def test_a_filters_result_does_not_depend_on_how_the_run_is_cut(length, staged):
    g, x = Graph(100), noise(3000)
    g.x = b.Input()
    g.y = b.FIR(noise(length, 1))(g.x)
    whole, cut = (Simulation(g, staged=staged) for _ in range(2))
    pieces = [cut.feed(x=piece)["y"] for piece in np.split(x, [1, 2, 33, 100, 131, 999, 1024, 2047])]
    assert_array_equal(np.concatenate(pieces), whole.feed(x=x)["y"])


@pytest.mark.parametrize("hop", [7, 50])
def test_taps_that_change_within_a_stretch_apply_at_once(hop):
    taps, x, g = noise((20, 200), 1), noise(20 * hop), Graph(100)
    g.x, g.taps = b.Input(), b.Input(200, hop=hop)
    g.y = b.VariableFIR()(g.x, g.taps)
    expected = np.concatenate([fir(row, x)[hop * k :][:hop] for k, row in enumerate(taps)])
    assert_allclose(Simulation(g, record="y").feed(x=x, taps=taps)["y"], expected, atol=1e-14)


@given(st.lists(st.tuples(st.integers(0, 3000), st.sampled_from([bool, np.float32, float, complex])), max_size=40))
def test_arrays_in_a_slab_start_as_zeros_and_lie_apart(wanted):
    arrays = [aligned((size,), dtype) for size, dtype in wanted]
    for array in arrays:
        assert not array.any() and (array.nbytes < CACHE_LINE or array.ctypes.data % CACHE_LINE == 0)
        array[:] = 1


@given(st.lists(st.tuples(st.integers(0, 3000), st.sampled_from([bool, float, complex])), max_size=20))
def test_arrays_in_a_pool_lie_apart(wanted):
    arrays = pooled({key: ((size, 3), dtype) for key, (size, dtype) in enumerate(wanted)})
    for key, array in arrays.items():
        array[:] = key % 2
    for key, (size, dtype) in enumerate(wanted):
        assert_array_equal(arrays[key], np.full((size, 3), key % 2, dtype), strict=True)


@pytest.mark.slow
def test_narrower_registers_give_the_same(monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
    kernels = "correlation_and or adaptation or products or tanh or rows or fft"
    assert "passed" in python("-m", "pytest", "-q", __file__, "-k", kernels)
