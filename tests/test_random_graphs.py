"""Properties of every graph, tried on random ones with feedback, shapes, complex values, frames and clocks."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import Simulation, Wiring, simulate

SAMPLES = 700


def taps(length):
    response = np.random.default_rng(length).normal(size=length)
    return response / np.abs(response).sum()


# Each takes two earlier signals, any signal at all, and a size. None has a gain above 1, so no loop blows up.
KINDS = [
    lambda a, c, anywhere, n: 0.5 * (a - c),
    lambda a, c, anywhere, n: b.Saturation(0.5)(a) * b.Saturation(1)(c),
    lambda a, c, anywhere, n: b.FIR(taps(n**3))(a),
    lambda a, c, anywhere, n: 0.5 * a + 0.4 * b.Delay(n)(anywhere),
    lambda a, c, anywhere, n: b.LMSFilter(n, 0.001, 0.99)(a, c, anywhere),
    lambda a, c, anywhere, n: 0.5 * (a + b.FramePlayer()(b.FrameBuffer(n)(anywhere))),
    lambda a, c, anywhere, n: b.Hold(n)(a),
    lambda a, c, anywhere, n: b.TapLine(n)(a)[-1],
    lambda a, c, anywhere, n: (
        b.FIR(taps(n))(b.Delay(1)(np.exp(1j * np.arange(3)) * anywhere) * b.Saturation(1)(a))[1].imag
    ),
    lambda a, c, anywhere, n: (b.TapLine(2)(b.Stack()(a, c, a)).T @ [0.5, -0.5j]).real.mean(),
    lambda a, c, anywhere, n: (
        b.Upsample(n)(b.FIR(taps(4))(b.Downsample(n)(a) - b.Delay(1)(b.Downsample(n)(anywhere)))) / 2
    ),
    lambda a, c, anywhere, n: b.Upsample(2 * n)(b.Downsample(2)(b.Hold(3)(b.Downsample(n)(b.Stack()(a, c)))))[n % 2],
    lambda a, c, anywhere, n: 0.3 * b.AtRate(b.LMSFilter(3, 0.001, 0.99), 500)(a, c, b.Delay(1)(anywhere)),
    lambda a, c, anywhere, n: b.VariableFIR()(a, np.tanh(b.FrameBuffer(4, 16 + n)(anywhere)) / 4),
]
LINES = st.lists(
    st.tuples(st.integers(0, len(KINDS) - 1), *[st.integers(0, 99)] * 3, st.integers(1, 9)), min_size=2, max_size=6
)


def write(g, x, lines, order=None):
    def signal(index):
        return getattr(g, f"s{index}") if index else x

    for k in order or range(len(lines)):
        kind, a, c, anywhere, size = lines[k]
        inputs = signal(a % (k + 1)), signal(c % (k + 1)), signal(1 + anywhere % len(lines))
        setattr(g, f"s{k + 1}", KINDS[kind](*inputs, size))
    return signal(len(lines))


class Packed(Wiring):
    lines: list

    def wire(self, g, x):
        return write(g, x, self.lines)


def graph(lines, order=None):
    g = Graph(1000)
    g.x = b.WhiteNoise()
    write(g, g.x, lines, order)
    return g


def table(run):
    return np.array([run[name] for name in sorted(run)])


def in_python(g, **options):
    return simulate(g, samples=SAMPLES, engine="python", **options)


@settings(max_examples=25)
@given(LINES)
def test_compiled_equals_python_and_staged_equals_unstaged(lines):
    expected = table(in_python(graph(lines), staged=False))
    for staged in (True, False):
        assert_allclose(table(simulate(graph(lines), samples=SAMPLES, staged=staged)), expected, atol=1e-10)


@settings(max_examples=25)
@given(LINES, st.randoms())
def test_line_order_changes_nothing(lines, random):
    shuffled = random.sample(range(len(lines)), len(lines))
    assert_array_equal(table(in_python(graph(lines, shuffled))), table(in_python(graph(lines))))


@settings(max_examples=25)
@given(LINES)
def test_nested_equals_flat(lines):
    g, names = Graph(1000), [f"s{k + 1}" for k in range(len(lines))]
    g.x = b.WhiteNoise()
    g.y = Packed(lines)(g.x)
    assert_array_equal(
        table(in_python(g, record=[f"y.{n}" for n in names])), table(in_python(graph(lines), record=names))
    )


@settings(max_examples=25)
@given(LINES, st.lists(st.integers(0, SAMPLES), max_size=5))
def test_any_chunking_with_a_save_at_each_cut_equals_one_piece(tmp_path_factory, lines, cuts):
    simulation, pieces, folder = Simulation(graph(lines), engine="python"), [], tmp_path_factory.mktemp("saved")
    for cut in [*sorted(cuts), SAMPLES]:
        pieces.append(table(simulation.advance(samples=cut - simulation.position)))
        simulation.save(folder)
        simulation = Simulation.resume(graph(lines), folder, engine="python")
    assert_allclose(np.concatenate(pieces, axis=1), table(in_python(graph(lines))), atol=1e-12)
