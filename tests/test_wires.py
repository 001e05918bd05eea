"""Complex, integer and matrix wires, NumPy's operators on signals, and wiring from inside a block."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from support import P, S, fir, loop_graph, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.graphs import Graph, replace, signals
from antiphase.runtime import (
    Array,
    Block,
    Complex,
    Frame,
    GraphError,
    Integer,
    Matrix,
    Sample,
    Simulation,
    Vector,
    Wiring,
    check_block,
    simulate,
    state,
)

ENGINES = pytest.mark.parametrize("engine", ["numba", "python"])
X, V, Z = noise(40, 1, 1), noise((40, 3), 2, 1), noise((40, 2, 3), 3, 1) + 1j * noise((40, 2, 3), 4, 1)
A = noise((2, 3), 5, 1)
EXPRESSIONS = [
    "np.tanh(x) / (1 + x**2)",
    "(abs(z) ** 2)[:, 1:]",
    "A @ v + z @ v",
    "z.conj().T @ z",
    "z.real.sum(axis=0) - z.imag[::-1, [2, 0, 1]].mean()",
    "np.where((x > 0) & ~(v[0] > 1), v, -2j)",
    "np.clip(v, -0.5, x**2) * np.arange(3) - 1 / (2 + np.cos(v))",
    "(x > 0) * 3 + (5 * x).astype(int) // 2 % 3",
    "np.fft.rfft(np.concatenate([v, v[::-1]]))",
    "np.stack([v, 2 * v]).reshape(3, 2).T[..., None]",
    "np.angle(z[1, 2] * (1 - 2j)) + np.linalg.norm(v)",
]


@ENGINES
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_on_signals_is_numpys_on_each_sample(expression, engine):
    g = Graph(100)
    g.x, g.v, g.z = map(b.NoiseSource, (X, V, Z))
    g.y = eval(expression, {"np": np, "A": A, "x": g.x, "v": g.v, "z": g.z})
    expected = np.array(
        [eval(expression, {"np": np, "A": A, "x": x, "v": v, "z": z}) for x, v, z in zip(X, V, Z, strict=True)]
    )
    found = simulate(g, record="y", engine=engine)["y"]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert_allclose(found, expected, atol=1e-12)


def along_time(numerator, denominator=1):
    return lambda x: scipy.signal.lfilter(numerator, denominator, x, axis=0)


SOS = scipy.signal.butter(4, 0.3, output="sos")
ANY_SHAPE = {
    "delay": (b.Delay(2), along_time([0, 0, 1])),
    "complex gain": (b.Gain(2 - 1j), along_time([2 - 1j])),
    "short filter": (b.FIR(P), along_time(P)),
    "long filter": (b.FIR(noise(700)), along_time(noise(700))),
    "complex filter": (b.FIR(P * (1 + 2j)), along_time(P * (1 + 2j))),
    "IIR": (b.IIR([1, 1j], [2, -0.5]), along_time([1, 1j], [2, -0.5])),
    "biquads": (b.Biquads(3 * SOS), lambda x: scipy.signal.sosfilt(SOS, x, axis=0)),
    "hold": (b.Hold(1), np.asarray),
}


@pytest.mark.parametrize("name", ANY_SHAPE)
def test_delays_gains_and_filters_take_any_shape(name):
    block, expected = ANY_SHAPE[name]
    for x in (noise((1500, 3)), noise((1500, 2, 2)) * (1 + 1j)):
        assert_allclose(block.process(x), expected(x), atol=1e-12)


@pytest.mark.parametrize("length", [5, 700])
@pytest.mark.parametrize("staged", [True, False])
def test_a_matrix_of_filters_and_a_bank_of_them(length, staged):
    paths, x, g = noise((3, 2, length)), noise((1500, 2), 1), Graph(100)
    g.x = b.NoiseSource(x)
    g.mixed, g.bank = b.MatrixFIR(paths)(g.x), b.FIR(paths)(g.x)
    g.tuned = b.VariableFIR()(g.x, b.Constant(paths))
    run, each = simulate(g, staged=staged), np.array([[fir(path, x.T) for path in row] for row in paths])
    assert_allclose(run["bank"], each.transpose(3, 0, 1, 2), atol=1e-12)
    assert_allclose([run["mixed"], run["tuned"]], [np.einsum("ijjn->ni", each)] * 2, atol=1e-12)


def test_frames_and_tap_lines_of_vectors_are_matrices():
    assert_array_equal(b.TapLine(4).process(V)[-1], V[:-5:-1])
    assert_array_equal(b.FrameBuffer(8).process(V)[1:], V.reshape(-1, 8, 3)[:-1])
    g = Graph(100)
    g.frame = b.FrameBuffer(8)(b.NoiseSource(Z))
    g.before = b.Delay(8)(g.frame)
    g.y = b.FramePlayer()(g.before)
    assert_array_equal(simulate(g)["y"][16:], Z[:-16])


@ENGINES
def test_a_shape_finds_its_way_round_a_loop(engine):
    g, turn = Graph(100), 0.9j * np.array([[0.0, 1], [-1, 0]])
    g.y = turn @ b.Delay(1)(g.y) + b.NoiseSource(X)
    y, expected = np.zeros(2), []
    for x in X:
        expected.append(y := turn @ y + x)
    assert_allclose(simulate(g, engine=engine)["y"], expected, atol=1e-12)


class Quantised(Block):
    turn: complex = 1j

    def output(self, z: Complex[Matrix]) -> Integer[Vector]:
        return np.floor((self.turn * z[0]).real).astype(np.int64)


def test_ports_convert_upwards_and_name_what_does_not_fit():
    assert_array_equal(Quantised().process(Z), np.floor(-Z[:, 0].imag))
    assert Quantised(2).process(Z.real).dtype == np.int64
    check_block(Quantised(), Z)
    with pytest.raises(GraphError, match="takes a complex matrix, and 'in_z' is a vector of 3"):
        Quantised().process(V)
    with pytest.raises(GraphError, match="takes real values, and 'in_x' is a complex sample"):
        b.RecentLevel().process(1j * X)


def test_a_mistake_in_an_expression_names_its_line():
    g = Graph(100)
    g.v = b.NoiseSource(V)
    g.y = g.v @ np.ones(4)
    with pytest.raises(GraphError, match=r"test_wires.py:\d+: .*a @ b cannot be computed where 'a' is a vector of 3"):
        simulate(g)
    with pytest.raises(GraphError, match=r"\[7\] does not fit a vector of 3"):
        b.Select(7).process(V)


BLOCK, PARTS = 8, 3


class Bins(Block):
    def output(self, frame: Frame[Vector]) -> Complex[Vector]:
        return np.fft.rfft(frame)


class Partitions(Block):
    history: Array = state(np.zeros((PARTS, BLOCK + 1), complex))

    def output(self, bins: Frame[Complex[Vector]]) -> Complex[Matrix]:
        self.history[1:] = self.history[:-1]
        self.history[0] = bins
        return self.history


class Constrained(Block):
    def output(self, gradient: Frame[Complex[Matrix]]) -> Vector:
        return np.fft.irfft(gradient)[:, :BLOCK].ravel()


class PartitionedFxLMS(Wiring):
    def wire(self, g, x, e):
        g.history = Partitions()(Bins()(b.FrameBuffer(2 * BLOCK, BLOCK)(b.FIR(S)(x))))
        g.error = Bins()(np.concatenate([np.zeros(BLOCK), b.FrameBuffer(BLOCK)(e)]))
        g.power = (abs(g.history) ** 2).sum(axis=0) + 0.1
        g.w = b.Delay(BLOCK)(g.w) + 0.5 * Constrained()(g.history.conj() * g.error / g.power)
        return b.VariableFIR()(x, g.w)


@ENGINES
def test_partitioned_frequency_domain_fxlms_equals_a_numpy_loop(engine):
    x = noise(1200)
    d, xf, rows = fir(P, x), np.pad(fir(S, x), (BLOCK * (PARTS + 1), 0)), rows_of_taps(x, BLOCK * PARTS)
    w, y, e = np.zeros(BLOCK * PARTS), np.zeros(len(x)), np.zeros(len(x))
    for n in range(len(x)):
        if n and n % BLOCK == 0:
            history = np.array([np.fft.rfft(xf[n + (PARTS - 1 - k) * BLOCK :][: 2 * BLOCK]) for k in range(PARTS)])
            error = np.fft.rfft(np.pad(e[n - BLOCK : n], (BLOCK, 0)))
            w += 0.5 * np.fft.irfft(history.conj() * error / ((abs(history) ** 2).sum(0) + 0.1))[:, :BLOCK].ravel()
        y[n] = w @ rows[n]
        e[n] = d[n] - fir(S, y[max(n - 4, 0) : n + 1])[-1]
    assert_allclose(simulate(loop_graph(PartitionedFxLMS(), x), engine=engine)["e"], e, atol=1e-9, rtol=0)
    assert e[-200:].std() < 0.1 * d.std()


class Covariance(Block):
    P: Array = state(np.eye(8))

    def output(self, u: Vector) -> Vector:
        gain = self.P @ u / (u @ self.P @ u + 1e-3)
        self.P -= np.outer(gain, u @ self.P) - 1e-6 * np.eye(8)
        self.P += self.P.T
        self.P *= 0.5
        return gain


class Kalman(Wiring):
    def wire(self, g, x, e):
        g.u = b.TapLine(8)(b.FIR(S)(x))
        g.y = g.w @ b.TapLine(8)(x)
        g.w = b.Delay(1)(g.w + Covariance()(g.u) * (e + b.FIR(S)(g.y) - g.w @ g.u))
        return g.y


@ENGINES
def test_a_kalman_controller_equals_a_numpy_loop(engine):
    x = noise(500)
    d, xs, us = fir(P, x), rows_of_taps(x, 8), rows_of_taps(fir(S, x), 8)
    w, covariance, y = np.zeros(8), np.eye(8), np.zeros(len(x))
    for n, u in enumerate(us):
        y[n], gain = w @ xs[n], covariance @ u / (u @ covariance @ u + 1e-3)
        w, covariance = w + gain * (d[n] - w @ u), covariance - np.outer(gain, u @ covariance) + 1e-6 * np.eye(8)
    assert_allclose(simulate(loop_graph(Kalman(), x), engine=engine)["e"], d - fir(S, y), atol=1e-9, rtol=0)


def test_inner_signals_are_listed_and_wired_from():
    g = loop_graph(PartitionedFxLMS(), noise(64))
    g.first = g.y.w[0] + 0 * g.y["power"].sum()
    assert signals(g, "y")["y.history"] == "a complex matrix of 3 x 9 at 4000 Hz, in frames of 8"
    assert {"history", "w"} <= set(dir(g.y))
    assert PartitionedFxLMS().inner_signals() == ["error", "history", "power", "w"]
    run = simulate(g, record=["first", "y.w"], engine="python")
    assert_array_equal(run["first"][::BLOCK], run["y.w"][:, 0])
    g.wrong = g.y.histroy
    with pytest.raises(GraphError, match="PartitionedFxLMS 'y' has no signal 'histroy'. Did you mean 'history'"):
        simulate(g)


@pytest.mark.parametrize(
    "block", [b.FIR(S), b.SecondaryPath(S), b.IIR(S, [1]), b.Biquads([[0, 1, 0, 1, 0, 0], [*S[1:], 1, 0, 0]])], ids=repr
)
def test_a_loop_through_a_filter_whose_first_tap_is_0_needs_no_delay(block):
    g = Graph(100)
    g.e = b.NoiseSource(X) - block(0.5 * g.e)
    assert_allclose(simulate(g)["e"], scipy.signal.lfilter([1], np.eye(4)[0] + 0.5 * S, X), atol=1e-12)


def test_a_loop_through_a_matrix_of_such_filters_needs_none_either():
    g, paths = Graph(100), np.eye(3)[..., None] * S
    g.e = b.NoiseSource(X) - b.MatrixFIR(paths)(g.e)
    assert_allclose(simulate(g)["e"].T, [scipy.signal.lfilter([1], np.eye(4)[0] + S, X)] * 3, atol=1e-12)


def test_a_replacement_that_does_not_fit_names_the_ports_it_needs():
    with pytest.raises(GraphError, match=r"'y.filter' needs a block whose inputs are among \(x, xf, e\).*has \(a, b\)"):
        replace(loop_graph(b.FxLMS(S, step=0.01), X), {"y.filter": b.Product()})


class Turns(Block):
    z: complex = state(1)

    def output(self, x: Complex[Sample]) -> Complex[Sample]:
        self.z *= x
        return self.z


def test_complex_values_are_fed_set_and_saved(tmp_path):
    g = Graph(100)
    g.x = b.Input(complex=True)
    g.y = Turns()(g.x * 1j)
    simulation = Simulation(g)
    assert_allclose(simulation.feed(x=[2, 1j])["y"], [2j, -2j])
    simulation.set({"y/x.gain": -1j})
    simulation.save(tmp_path)
    assert_allclose(Simulation.resume(g, tmp_path).feed(x=[1])["y"], [-2])


def test_truth_values_on_wires_have_numpys_meaning_or_are_refused():
    g = Graph(4000)
    g.x = b.NoiseSource(np.array([1.0, -1.0, 0.05]))
    g.neither = ~((g.x > 0) * (g.x > 0.1))
    assert simulate(g)["neither"].tolist() == [False, True, True]
    g.count = (g.x > 0) + (g.x > 0.1)
    with pytest.raises(GraphError, match="sum of two truth values"):
        simulate(g)
