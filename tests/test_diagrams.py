import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from figures import boxes, faults, marks, outlines, texts, wires
from support import ROOT, TOY, S, loop_graph, noise, python

from antiphase import blocks as b
from antiphase.graphs import Graph, draw, system
from antiphase.graphs.drawing.marks import Head, Ink, Stroke
from antiphase.runtime import AntiphaseError, Wiring
from antiphase.studies.report import Report

GRAPH = loop_graph(b.FxLMS(S, 8, 0.1), noise(9))
FILTERED, MINUS, HAT = "x\N{PRIME}(n)", "\N{MINUS SIGN}", "\N{MODIFIER LETTER CIRCUMFLEX ACCENT}"


class FilteredU(Wiring):
    model: np.ndarray

    def wire(self, g, x, e):
        g.y = b.FxLMS(self.model, 4, 0.1)(x, e) + b.FxLMS(self.model, 4, 0.1)(b.Delay(1)(g.y), e)
        g.d_hat = e + b.FIR(self.model)(g.y)
        return g.y


def test_nested_wiring_is_closed_or_opened():
    assert FILTERED not in texts(draw(GRAPH))
    assert {FILTERED, "LMS", "P(z)", "S(z)"} <= set(texts(draw(GRAPH, opened=["y"]))) & set(
        texts(draw(GRAPH, opened=True))
    )


def test_notation_tells_filters_apart_and_knows_the_model():
    diagram = draw(system(FilteredU, noise(9), TOY.but(feedback=[0, 0, 0.1])), opened=["y"])
    assert {"W1(z)", "W2(z)", "Ŝ(z)", "F(z)", f"z{MINUS}1", f"d(n){HAT}"} <= set(texts(diagram))
    assert sum(stroke.net is None for stroke in marks(diagram, Stroke)) == 2  # the slanted arrows


def test_a_filter_that_closes_a_loop_is_shown_as_it_was_written():
    assert {"F(z)", f"F(z){HAT}"} <= set(texts(draw(system("fxlms", noise(9), TOY.but(feedback=[0, 0, 0.1])))))


def test_a_wiring_is_drawn_alone_with_its_ports():
    for diagram in (draw(GRAPH, inside="y"), draw(b.FxLMS(S, 8, 0.1))):
        assert sorted(texts(diagram)) == sorted(["x(n)", "e(n)", "y(n)", FILTERED, "W(z)", "Ŝ(z)", "LMS", "filter"])
        assert len(outlines(diagram, Ink.PLAIN)) == 3


def test_the_inside_of_a_path_is_not_taken_for_acoustic_feedback():
    g = system("fxnlms", noise(9), TOY.but(feedback=[0, 0, 0.1]))
    insides = {name: set(texts(diagram)) for name, diagram in draw(g).with_insides().items()}
    for path, title in {"d": "P(z)", "e/anti": "S(z)", "x_heard/feedback": "H(z)"}.items():
        assert title in insides[path]


def test_vectors_and_frames_look_different_and_show_their_size_and_rate():
    g = Graph(4000)
    g.taps = b.TapLine(3)(b.WhiteNoise())
    g.frames = b.FrameBuffer(64, 32)(g.taps[0])
    assert {"3", "64, 125 Hz"} <= set(texts(draw(g)))
    assert {(w.is_thick, w.is_dashed) for w in wires(draw(g))} == {(False, False), (True, False), (True, True)}


def test_the_only_channel_of_a_matrix_of_paths_is_taken_with_no_box():
    plant = b.Plant(np.ones((1, 2, 4)), S, 4000, reference=np.ones((1, 2, 2)))
    g = system("fxnlms", b.WhiteNoise(0.1, 2), plant)
    assert set(boxes(draw(g))) == {"x", "d/v", "y/x/v", "y", "e/anti", "e"}
    assert {"Room", "R(z)", "d(n)"} <= set(texts(draw(g, box_labels={"d": "Room"})))
    assert not faults(draw(g))
    g.first = b.TapLine(2)(g.e)[0]
    assert "first" in boxes(draw(g))


def test_inputs_are_named_and_those_that_steer_have_hollow_arrows():
    g = Graph(4000)
    g.out = b.Rein()(b.WhiteNoise(), b.PinkNoise())
    assert "left" in texts(draw(g))
    assert [wire.head for wire in wires(draw(g))].count(Head.HOLLOW) == 2


def test_a_wire_that_forks_many_ways_becomes_tags():
    g = Graph(4000)
    g.level = b.WhiteNoise()
    g.s0 = b.PinkNoise()
    for k in range(5):
        setattr(g, f"s{k + 1}", b.FxLMS(S, 8, 0.1)(getattr(g, f"s{k}"), g.level))
    assert texts(draw(g)).count("level") == len(outlines(draw(g), Ink.TAG)) == 6


@pytest.mark.parametrize(
    ("formula", "written"),
    [
        (lambda p, q: p - (q - 2 * p), f"p {MINUS} (q {MINUS} 2·p)"),
        (lambda p, q: (p + q) * np.tanh(p - q), f"(p + q)·tanh(p {MINUS} q)"),
        (lambda p, q: p / (q * q + 1), "p / (q·q + 1)"),
    ],
)
def test_a_long_expression_is_one_box_that_keeps_its_brackets(formula, written):
    g = Graph(4000)
    g.p, g.q = b.WhiteNoise(), b.PinkNoise()
    g.r = formula(g.p, g.q)
    assert written.replace(" ", "") in "".join(texts(draw(g))).replace(" ", "")
    assert set(boxes(draw(g))) == {"p", "q", "r"}


class Shadowing(Wiring):
    def wire(self, g, x):
        g.x, g.w, g.weights = b.Delay(1)(x), b.Delay(2)(g.x), b.Delay(3)(g.w)
        return b.Delay(4)(g.weights)


def test_two_wires_never_read_the_same():
    assert {"x(n)", "x2(n)", "w(n)", "w2(n)"} <= set(texts(draw(Shadowing())))


def test_any_box_or_wire_takes_a_label():
    labels = {"box_labels": {"d": "Duct", "e/anti": "G₂(z)", "e": "Microphone"}, "wire_labels": {"y.xf": "r̂(n)"}}
    diagram = draw(GRAPH, opened=["y"], **labels)
    assert {"Duct", "G2(z)", "Microphone", f"r(n){HAT}"} <= set(texts(diagram))
    assert not {"P(z)", "S(z)", FILTERED} & set(texts(diagram))
    assert not faults(diagram)


def test_a_hidden_wire_takes_the_boxes_that_fed_only_it():
    diagram = draw(GRAPH, opened=["y"], hidden=["y.xf"])
    assert set(boxes(draw(GRAPH, opened=["y"]))) - set(boxes(diagram)) == {"y.xf"}
    assert FILTERED not in texts(diagram)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opened": ["q"]}, "no wiring 'q'"),
        ({"inside": "x"}, "no wiring 'x'"),
        ({"opened": 3}, "opened takes the names"),
        ({"style": "onecolumn"}, "no style 'onecolumn'.*one-column"),
        ({"hidden": ["q"]}, "no signal 'q'"),
        ({"hidden": ["y.xf"]}, "'y.xf' is not in the diagram"),
        ({"box_labels": {"y.xf": "A"}}, "no box 'y.xf'"),
        ({"wire_labels": {"y": 3}}, "wire_labels takes a text"),
        ({"path": "a.jpg"}, "saved as svg, png, pdf, dot"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(AntiphaseError, match=message):
        draw(GRAPH, **options)


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_each_format_needs_no_system_graphviz(suffix, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    draw(GRAPH, tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_the_print_styles_are_black_and_white_with_real_text():
    diagram = draw(GRAPH, style="one-column")
    assert set(re.findall(r"#[0-9a-f]{6}\b", diagram.svg())) <= {"#000000", "#ffffff"}
    assert b"/FontFile2" in diagram.render("pdf")


def test_a_figure_that_cannot_be_legible_says_so():
    with pytest.warns(UserWarning, match="smallest text is"):
        draw(GRAPH, style="one-column", box_labels={"d": "m" * 80}).svg()


def test_the_same_graph_gives_the_same_bytes_in_any_process(monkeypatch, capsys):
    script = """
import hashlib
from support import TOY, noise
from antiphase.graphs import draw, system
diagram = draw(system("asl-fxlms", noise(9), TOY), opened=["y"])
print([hashlib.sha256(diagram.render(format)).hexdigest() for format in ("svg", "pdf", "png", "dot")])
"""
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    exec(script, {})
    assert python("-c", script, cwd=ROOT / "tests") == capsys.readouterr().out


def test_a_graph_shows_itself_in_jupyter_and_an_unfinished_one_says_what_it_lacks():
    assert "<svg" in GRAPH._repr_svg_()
    g = Graph(100)
    assert "<svg" in g._repr_svg_()
    g.y = 2 * g.x
    assert g._repr_svg_() is None
    assert "'x' is used but never defined" in repr(g)


@pytest.mark.parametrize("name", ['<b>"fan"&\\N', "<i>", "=1+1&amp;", "ventilé\\", "$x_1$"])
def test_names_stay_text(name, tmp_path):
    (tmp_path / name).write_bytes(b"not a sound")
    g = Graph(100)
    g.x = b.NoiseSource(tmp_path / name)
    diagram = draw(g, wire_labels={"x": name})
    assert texts(diagram).count(name) == 2
    by_graphviz = ElementTree.fromstring(pygraphviz.AGraph(diagram.dot).draw(format="svg", prog="dot"))
    assert [text.text for text in by_graphviz.iterfind(".//{*}text")] == [name] * 2


def test_graphviz_reads_the_boxes_wires_and_frames_of_a_dot_file():
    read = pygraphviz.AGraph(draw(GRAPH, opened=["y"]).dot)
    (frame,) = read.subgraphs()
    assert {node.attr["label"] for node in frame} == {"Ŝ(z)", r"W(z)\nLMS"}
    (subtracted,) = (edge for edge in read.edges() if edge.attr["headlabel"] == MINUS)
    assert subtracted[0].attr["label"] == "S(z)"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_opens_wirings_and_describes_blocks_with_no_script():
    report = Report("A run")
    for _ in range(2):
        report.diagram(draw(loop_graph(b.FxLMS(S, 8, 0.1), b.NoiseSource(noise(9), label="<script>x</script>"))))
    page = Page(report.html())
    views = {found["id"]: found["aria-label"] for tag, found in page.elements if tag == "input"}
    assert list(views.values()).count("y") == 2
    assert {found["for"] for _, found in page.elements if "for" in found} == set(views)
    assert "y(n) = w(n)·x(n)" in page.text
    assert "step = 0.1" in page.text
    assert "<script>x</script>" in page.text
    assert "script" not in {tag for tag, _ in page.elements}
