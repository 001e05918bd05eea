import json
import runpy

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from support import ROOT

EXAMPLES = ROOT / "examples"
PAPER = EXAMPLES / "paper.py"
LEARNING = [EXAMPLES / "learned_rule.py", EXAMPLES / "learned_start.py"]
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
    "headrest": [-30, -5],
}


@pytest.mark.parametrize(
    "script", sorted(set(EXAMPLES.glob("*.py")) - {PAPER, *LEARNING}), ids=lambda script: script.stem
)
def test_example_cancels_reports_the_wiener_figure_and_draws_itself(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results = runpy.run_path(str(script), run_name="__main__")["results"]
    for result, least in zip(results.values(), EXPECTED[script.stem], strict=True):
        assert result.diverged if least is None else result.nmse_db < least
    assert capsys.readouterr().out.count("best fixed causal filter") == sum(not r.diverged for r in results.values())
    assert (tmp_path / "out" / "examples" / f"{script.stem}.svg").exists()


@pytest.mark.long
def test_a_papers_results_come_from_one_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(PAPER), run_name="__main__")
    (results,) = found["comparison"].results.values()
    assert {len(runs) for runs in results.values()} == {200}
    for name in ("curves", "map", "ablation"):
        assert (tmp_path / "out" / "paper" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "FxAP" in (tmp_path / "out" / "paper" / "table.tex").read_text("utf-8")


@pytest.mark.long
@pytest.mark.parametrize(
    ("script", "rivals", "lead"), [(LEARNING[0], ["tuned FxNLMS"], 3), (LEARNING[1], ["from zero"], 1)]
)
def test_what_is_learned_through_the_loop_wins_on_what_it_has_not_seen(script, rivals, lead):
    rows = runpy.run_path(str(script), run_name="__main__")["comparison"].rows()
    means = {row["system"]: np.mean([r["whole_run_db"] for r in rows if r["system"] == row["system"]]) for row in rows}
    assert all(means["learned"] < means[rival] - lead for rival in rivals)


def test_the_notebook_runs_with_a_block_from_a_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    for cell in json.loads((EXAMPLES / "first_steps.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            shell.run_cell("".join(cell["source"]).replace("%matplotlib inline", "")).raise_error()
    assert shell.user_ns["plain"].nmse_db != shell.user_ns["mine"].nmse_db < -10
