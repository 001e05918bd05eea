import json
import runpy

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support import ROOT

EXAMPLES = ROOT / "examples"
MONTE_CARLO = EXAMPLES / "monte_carlo.py"
# The least reduction in dB for each example's results in turn. None is a run that must diverge.
EXPECTED = {
    "acoustic_feedback": [None, -15],
    "crossed_papers": [-5, -17],
    "feedback": [-25, 0, -20],
    "filtered_u": [0, -20],
    "kalman": [-10, -20],
    "multichannel": [-30],
    "narrowband": [-35],
    "own_block": [-17, -17],
    "virtual_sensing": [0, -10],
}


@pytest.mark.parametrize("script", sorted(set(EXAMPLES.glob("*.py")) - {MONTE_CARLO}), ids=lambda script: script.stem)
def test_example_cancels_reports_the_wiener_figure_and_draws_itself(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results = runpy.run_path(str(script), run_name="__main__")["results"]
    for result, least in zip(results.values(), EXPECTED[script.stem], strict=True):
        assert result.diverged if least is None else result.nmse_db < least
    assert capsys.readouterr().out.count("best fixed causal filter") == sum(not r.diverged for r in results.values())
    assert (tmp_path / "out" / "examples" / f"{script.stem}.svg").exists()


@pytest.mark.slow
def test_a_papers_figure_and_table_come_from_a_short_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (results,) = runpy.run_path(str(MONTE_CARLO), run_name="__main__")["comparison"].results.values()
    assert {len(runs) for runs in results.values()} == {50}
    assert len(MONTE_CARLO.read_text("utf-8").splitlines()) < 30
    assert (tmp_path / "out" / "monte_carlo" / "anr-1.pdf").read_bytes().startswith(b"%PDF")
    assert "Subband FxLMS" in (tmp_path / "out" / "monte_carlo" / "comparison.tex").read_text("utf-8")


def test_the_notebook_runs_with_a_block_from_a_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    for cell in json.loads((EXAMPLES / "first_steps.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            shell.run_cell("".join(cell["source"]).replace("%matplotlib inline", "")).raise_error()
    assert shell.user_ns["plain"].nmse_db != shell.user_ns["mine"].nmse_db < -10
