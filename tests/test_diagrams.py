import xml.etree.ElementTree as ET

import pygraphviz
import pytest
from support import S, loop_graph, noise

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.runtime import GraphError

GRAPH = loop_graph(b.FxLMS(S, 8, 0.1), noise(9))


def texts(diagram):
    return [
        "".join(t.itertext()).strip() for t in ET.fromstring(diagram.svg()).iter("{http://www.w3.org/2000/svg}text")
    ]


def test_it_reads_like_a_figure_in_a_paper():
    figure = pygraphviz.AGraph(string=draw(GRAPH).dot)
    figure.layout("dot")
    nodes = {node.attr["label"]: node for node in figure}
    sides = {side.graph_attr["label"]: {n.attr["label"] for n in side} - {""} for side in figure.subgraphs()}
    assert sides == {
        "Controller": {"FxLMS"},
        "Acoustic side": {"NoiseSource", "Primary path P", "Secondary path S", "Σ"},
    }
    across = [
        float(nodes[label].attr["pos"].split(",")[0]) for label in ("NoiseSource", "FxLMS", "Secondary path S", "Σ")
    ]
    assert across == sorted(across)
    assert nodes["Σ"].attr["shape"] == "circle"
    signs = {edge[0].attr["label"]: edge.attr["headlabel"] for edge in figure.in_edges(nodes["Σ"])}
    assert signs == {"Primary path P": "+", "Secondary path S": "\N{MINUS SIGN}"}
    assert [edge[1] for edge in figure.edges() if edge.attr["style"] == "dashed"] == [nodes["FxLMS"]]
    assert {"x", "d", "y", "e"} <= set(texts(draw(GRAPH)))


def test_nested_wiring_is_closed_or_opened():
    assert "xf" not in texts(draw(GRAPH))
    assert {"xf", "LMS filter W"} <= set(texts(draw(GRAPH, opened=["y"]))) & set(texts(draw(GRAPH, opened=True)))
    with pytest.raises(GraphError, match="no wiring 'q'"):
        draw(GRAPH, opened=["q"])


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_each_format_needs_no_system_graphviz(suffix, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    draw(GRAPH, tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_a_graph_shows_itself_in_jupyter_and_an_unfinished_one_says_what_it_lacks():
    assert "<svg" in GRAPH._repr_svg_()
    g = Graph(100)
    g.y = 2 * g.x
    assert g._repr_svg_() is None
    assert "'x' is used but never defined" in repr(g)


@pytest.mark.parametrize("name", ['<b>"fan" & \\N', "<i>", "=1+1 &amp;", "ventilé\\"])
def test_names_stay_text(name, tmp_path):
    (tmp_path / name).write_bytes(b"never read")
    g = Graph(100)
    g.x = b.NoiseSource(tmp_path / name)
    assert name in texts(draw(g))
