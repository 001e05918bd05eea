"""What must hold on the page for every figure: the named systems, the examples, and random graphs."""

import functools
import runpy
from unittest import mock

import numpy as np
import pytest
import test_random_graphs
from figures import boxes, connections, faults, meetings, printed, texts
from support import ROOT, TOY, S, loop_graph, noise, trained_toy

from antiphase import blocks as b
from antiphase import graphs, studies
from antiphase.graphs import SYSTEMS, Graph, draw, replace, system
from antiphase.runtime import fingerprint
from antiphase.runtime.language.flatten import flatten

MOST_CROSSINGS = 4
LITTLE = 12  # points, which is half the smallest box
CHECKED = set()  # many systems have the same wirings inside
DUCT = b.named_plant("duct")


@functools.cache
def named(name, plant=DUCT):
    training = SYSTEMS[name].training
    return system(name, noise(99), plant, trained=training and trained_toy(training), other_plant=True)


def opened(graph, **options):
    return draw(graph, opened=["y"] if "y" in flatten(graph).wirings else [], **options)


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.slow
def test_each_named_system_is_clean_closed_opened_and_in_each_of_its_wirings(name):
    graph = named(name)
    for title, diagram in {"opened": opened(graph, style="two-column"), **draw(graph).with_insides()}.items():
        if (key := (fingerprint(diagram._scheme), diagram.style.width_mm)) in CHECKED:
            continue
        CHECKED.add(key)
        assert not faults(diagram), title
        assert len(meetings(diagram)) <= MOST_CROSSINGS, title
        assert diagram.smallest_text >= 5, title


@pytest.mark.parametrize("name", ["fxlms", "hybrid"])
def test_an_imperfect_plant_is_clean_too(name):
    diagram = opened(named(name, TOY.but(feedback=[0, 0, 0.1], speaker_eta2=0.5).realistic()))
    assert not faults(diagram)
    assert len(meetings(diagram)) <= MOST_CROSSINGS


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.stem)
def test_each_example_is_clean(script, monkeypatch, tmp_path):
    """With nothing simulated and a toy for any model."""
    drawn = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "evaluate", mock.MagicMock())
    monkeypatch.setattr(graphs, "feedforward", functools.partial(graphs.feedforward, other_plant=True))
    monkeypatch.setattr(graphs, "train", lambda name, *_, **__: trained_toy(SYSTEMS[name].training))
    monkeypatch.setattr(graphs, "system", functools.partial(system, other_plant=True))
    monkeypatch.setattr(graphs, "draw", lambda graph, _, **options: drawn.append(draw(graph, **options)))
    if "draw(" not in script.read_text("utf-8"):
        pytest.skip("it draws no diagram")
    runpy.run_path(str(script), run_name="__main__")
    assert drawn
    assert not [fault for diagram in drawn for fault in faults(diagram)]


def tangle(seed):
    """Boxes with up to three inputs, wired to anything. Every block has a name, so each has a box."""
    random, g = np.random.default_rng(seed), Graph(1000)
    size = random.integers(3, 14)
    g.s0 = b.WhiteNoise()
    for k in range(1, size):
        a, c, anywhere = (getattr(g, f"s{random.integers(limit)}") for limit in (k, k, size))
        options = a - c, a * c, b.FIR([1, k])(a), b.Delay(k)(anywhere), b.LMSFilter(4)(a, c, anywhere), b.Hold(k)(a)
        setattr(g, f"s{k}", options[random.integers(len(options))])
    return g


@pytest.mark.parametrize("seed", range(15))
def test_a_random_graph_is_clean_and_shows_exactly_its_own_connections(seed):
    graph = tangle(seed)
    diagram, netlist = draw(graph), flatten(graph)
    assert not faults(diagram)
    tops = [block for block in (*netlist.primitives.values(), *netlist.wirings.values()) if not block.parent]
    wired = {(netlist.primitives[w.instance].lineage()[0].name, top.name) for top in tops for w in top.inputs.values()}
    assert connections(diagram) == wired


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_with_shapes_clocks_and_wirings_is_clean(seed):
    random = np.random.default_rng(seed)
    lines = random.integers([0, 0, 0, 0, 1], [len(test_random_graphs.KINDS), 99, 99, 99, 9], (4, 5)).tolist()
    assert not faults(draw(test_random_graphs.graph(lines), opened=bool(seed % 2)))


def test_a_long_chain_is_folded_and_a_wide_fan_is_tagged():
    g = Graph(1000)
    g.s0 = b.WhiteNoise()
    for k in range(20):
        setattr(g, f"s{k + 1}", b.FIR([1, k])(getattr(g, f"s{k}")))
    g.y = b.Stack()(*(b.FIR([2, k])(g.s20) for k in range(12)))
    diagram = draw(g, style="two-column")
    assert not faults(diagram) + meetings(diagram)
    assert printed(diagram)[1] >= 5
    assert len(connections(diagram)) == 20 + 2 * 12


def test_the_measures_notice_a_wire_through_a_box_and_labels_that_overlap():
    diagram = draw(named("fxlms"))
    marks = diagram.picture.marks
    wire, box = next(m for m in marks if hasattr(m, "net")), boxes(diagram)["y"]
    label = next(m for m in marks if hasattr(m, "text"))
    marks += [wire._replace(points=(box[:2], box[2:])), label.moved(1, 1)]
    assert {"slanted", "through", "overlap"} <= {fault[0] for fault in faults(diagram)}


def test_fxlms_is_the_textbook_figure_in_one_column():
    diagram = draw(loop_graph(b.FxLMS(S, 8, 0.1), noise(9)), opened=["y"], style="one-column")
    assert set(texts(diagram)) == {
        *("Noise", "P(z)", "S(z)", "Ŝ(z)", "W(z)", "LMS", "FxLMS", "Σ", "+", "\N{MINUS SIGN}"),
        *("x(n)", "x\N{PRIME}(n)", "d(n)", "y(n)", "e(n)"),
    }
    width, smallest = printed(diagram)
    assert width == pytest.approx(88, abs=0.01)
    assert smallest > 6
    assert not faults(diagram) + meetings(diagram)
    source, primary, mic, control, model, secondary = map(
        boxes(diagram).get, ("x", "d", "e", "y.filter", "y.xf", "e/anti")
    )
    assert source.top == primary.top < control.top == secondary.top < model.top
    assert source.left < primary.left < mic.left
    assert model.left < control.left < secondary.left < mic.left
    assert ("e", "y.filter") in connections(diagram)


def test_the_hybrid_and_its_branches_are_legible_across_a_page():
    whole = opened(named("hybrid"), style="two-column")
    for diagram in (whole, whole.inside("y.asl"), whole.inside("y.cnn")):
        width, smallest = printed(diagram)
        assert width == pytest.approx(180, abs=0.01)
        assert smallest >= 7
    found = boxes(whole)
    asl, cnn, combiner = found["y.asl"], found["y.cnn"], found["y.mixed"]
    assert max(asl.right, cnn.right) < combiner.left
    assert asl.left < cnn.right and cnn.left < asl.right
    assert {
        ("y.asl", "y.mixed"),
        ("y.cnn", "y.mixed"),
        ("x", "y.asl"),
        ("x", "y.cnn"),
        ("y.mixed", "y.sent"),
    } <= connections(whole)


@pytest.mark.parametrize("name", ["fxlms", "hybrid"])
def test_a_new_label_moves_little_and_a_monitor_keeps_the_order_of_the_signals_way(name):
    graph, watched = named(name), replace(named(name), {})
    watched.monitor = b.Delay(3)(watched.y)
    way = {"fxlms": ["y.centred", "y.filter", "y.supervisor"], "hybrid": ["y.asl", "y.mixed", "y.sent"]}[name]
    before, after = boxes(opened(graph)), boxes(opened(graph, box_labels={way[0]: "High-pass"}))
    assert np.median([np.abs(np.subtract(after[box], before[box])).max() for box in before]) <= LITTLE
    after = boxes(opened(watched))
    assert sorted(way, key=lambda box: after[box].left) == way
