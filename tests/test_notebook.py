"""What shows itself in a notebook."""

import io

import numpy as np
import pytest
import soundfile
from IPython.core.interactiveshell import InteractiveShell
from support import TOY, db, noise

from antiphase import blocks as b
from antiphase.graphs import Graph, system
from antiphase.runtime import GraphError, simulate
from antiphase.studies import compare, evaluate, sweep


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def test_results_show_a_table_or_a_plot(shell):
    x = noise(4000)
    graph = system("fxnlms", x, TOY.but(name="$a_<b>"))
    run, result = simulate(graph), evaluate(graph)
    for pictured in (run, run.plot("e"), TOY.but(name="$a_<b>$"), TOY.plot(), result.plot()):
        assert "image/png" in shell.display_formatter.format(pictured)[0]
    tables = result, compare({"<b>": "fxnlms"}, x, TOY, seeds=[0]), sweep("fxnlms", x, {"taps": [8]}, plant=TOY)
    pages = [shell.display_formatter.format(table)[0]["text/html"] for table in tables]
    assert f"<td>{result.nmse_db:.1f}</td>" in pages[0]
    assert all("<table" in page and "<b>" not in page for page in pages)
    assert repr(b.FIR(np.ones((2, 300)))) == "FIR(response=<2 x 300 array>)"
    np.testing.assert_array_equal(run.plot("e").axes[0].lines[0].get_ydata(), run["e"])


def test_d_and_e_play_at_one_gain_and_are_plotted_on_one_scale():
    g = Graph(4000)
    g.d = b.Tone(200)
    g.e = 0.1 * g.d
    run = simulate(g, seconds=1)
    (d, rate), (e, _) = (soundfile.read(io.BytesIO(run.audio(name).wav)) for name in "de")
    assert (len(d) / rate, db(e, d)) == pytest.approx((1, -20), abs=0.01)
    assert run.audio()._repr_html_().startswith("<audio")
    for names in ("de", "ed"):
        first, second = (axes.get_ylim() for axes in run.plot(*names).axes)
        assert first == second and first[1] > run["d"].max()


def test_each_path_of_a_plant_has_its_own_panel_and_its_gain():
    *in_time, by_frequency = b.Plant([0, 0, 0.1], [0, 10.0], 4000).plot().axes
    assert [axes.lines[0].get_ydata().tolist() for axes in in_time] == [[0, 0, 0.1], [0, 10]]
    assert [line.get_ydata().mean() for line in by_frequency.lines] == pytest.approx([-20, 20])


def test_a_later_cell_may_define_a_signal_anew_but_one_cell_may_not_do_so_twice(shell):
    shell.user_ns["g"] = g = Graph(4000)
    for cell in ("g.x = 1.0\ng.y = 2 * g.x", "g.x = 3.0"):
        shell.run_cell(cell, store_history=True).raise_error()
    assert simulate(g, samples=1)["y"][0] == 6
    with pytest.raises(GraphError, match="already defined"):
        shell.run_cell("g.x = 4.0\ng.x = 5.0", store_history=True).raise_error()
