import csv
import threading
import time

import pytest
import soundfile
from distributed import Client, LocalCluster
from support import TOY, S, loop_graph, noise

from antiphase import blocks as b
from antiphase.graphs import feedforward
from antiphase.runtime import GraphError
from antiphase.studies import Sweep, evaluate, sweep, workers
from antiphase.studies import runs as engine

X = noise(3000)
STEPS = {"step": [0.01, 0.1, 50.0]}
OWN_BLOCK = """
from antiphase.runtime import Block, Sample

def half(x):
    return x / 2

class Scale(Block):
    gain: float = 0.0

    def output(self, x: Sample) -> Sample:
        return self.gain * half(x)
"""


def test_a_sweep_is_a_tidy_table_in_which_divergence_is_a_row(tmp_path):
    table = sweep("fxnlms", {"=white": X}, STEPS, TOY, seeds=[0, 1], out=tmp_path, workers=2)
    frame = table.dataframe()
    assert frame[["step", "seed"]].values.tolist() == [[step, seed] for step in STEPS["step"] for seed in (0, 1)]
    assert frame.nmse_db[2] == pytest.approx(evaluate(feedforward(X, TOY, b.FxNLMS(S, 32, 0.1))).nmse_db, abs=1e-3)
    assert frame.diverged.str.contains("diverged at").tolist() == [False] * 4 + [True] * 2
    assert table.rows == sweep("fxnlms", {"=white": X}, STEPS, TOY, seeds=[0, 1], workers=1).rows
    with (tmp_path / "sweep.csv").open(encoding="utf-8-sig") as file:
        assert [row["noise"] for row in csv.DictReader(file)] == ["'=white"] * 6
    assert (tmp_path / "sweep.svg").stat().st_size


def test_a_users_graph_keeps_its_band_follows_taps_and_refuses_another_plant():
    def graph(taps):
        return loop_graph(b.FxNLMS(S, taps, 0.1), b.NoiseSource(X, band=(50, 500)))

    rows = sweep(graph(16), X, {"taps": [2, 8]}, workers=1).rows
    assert [{key: row[key] for key in evaluate(graph(2)).row()} for row in rows] == [
        evaluate(graph(n)).row() for n in (2, 8)
    ]
    assert sweep(graph(16), X, {"step": 0.1}, TOY, workers=1).rows[0]["nmse_db"] < -20
    with pytest.raises(GraphError, match="paths of its own"):
        sweep(graph(16), X, {}, TOY.with_latency(1))
    with pytest.raises(GraphError, match="does not change with taps"):
        sweep(b.Gain(0.5), X, {"taps": [2, 8]}, TOY)


def test_a_name_that_the_users_function_takes_goes_to_it():
    def tenth(model, step=1.0):
        return b.FxNLMS(model, 32, step / 10)

    assert (
        sweep(tenth, X, {"step": [0.1]}, TOY).rows[0]["nmse_db"]
        == sweep("fxnlms", X, STEPS, TOY, workers=1).rows[0]["nmse_db"]
    )


def test_an_interrupted_sweep_resumes_and_a_changed_one_does_not(tmp_path, monkeypatch):
    runs = []

    def counted(*arguments, **options):
        runs.append(1)
        if len(runs) == 3:
            raise KeyboardInterrupt
        return evaluate(*arguments, **options)

    monkeypatch.setattr(engine, "evaluate", counted)
    with pytest.raises(KeyboardInterrupt):
        sweep("fxnlms", X, STEPS, TOY, out=tmp_path, workers=1)
    assert len(sweep("fxnlms", X, STEPS, TOY, out=tmp_path, workers=1).rows) == 3
    assert len(runs) == 4
    sweep("fxnlms", X[::-1], STEPS, TOY, out=tmp_path, workers=1)
    assert len(runs) == 7


def test_an_edit_to_a_users_block_is_not_answered_from_the_journal(tmp_path):
    figures = []
    for source in (OWN_BLOCK, OWN_BLOCK.replace("x / 2", "x / 4")):
        (tmp_path / "mine.py").write_text(source)
        figures.append(sweep(f"{tmp_path}/mine.py:Scale", X, {"gain": [1]}, TOY, out=tmp_path).rows[0]["nmse_db"])
    assert figures[0] != figures[1]


@pytest.mark.slow
def test_dask_gives_the_same_table_for_a_users_block_when_a_worker_stops(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_BLOCK)
    soundfile.write(tmp_path / "fan.wav", X, 8000)
    job = (
        f"{tmp_path}/mine.py:Scale",
        b.NoiseSource(tmp_path / "fan.wav", level=0.2),
        {"gain": [0.1 * k for k in range(8)]},
        TOY,
    )
    options = {"seeds": range(4), "seconds": 30}
    expected = sweep(*job, workers=1, **options).rows
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        done_then = []

        def stop_a_worker():
            while not (done := list(tmp_path.glob("out/.*/*/entry.json"))):
                time.sleep(0.01)
            done_then.append(len(done))
            client.sync(next(iter(cluster.workers.values())).kill)

        stopper = threading.Thread(target=stop_a_worker, daemon=True)
        stopper.start()
        found = sweep(*job, scheduler=cluster.scheduler_address, out=tmp_path / "out", **options).rows
        stopper.join()
    assert found == expected
    assert done_then[0] < len(expected)


def test_a_cluster_with_no_workers_says_so(monkeypatch):
    monkeypatch.setattr(workers, "DESERTED_SECONDS", 0.3)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(GraphError, match="has had no workers"),
    ):
        sweep("fxnlms", X, STEPS, TOY, scheduler=cluster.scheduler_address)


def test_a_value_that_is_no_number_keeps_its_point_in_the_plot():
    table = sweep("fxnlms", X, {"step": [None, 0.1]}, TOY, workers=1)
    axes = table.plot().axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["None", "0.1"]
    assert axes.lines[0].get_xydata().tolist() == [[place, row["nmse_db"]] for place, row in enumerate(table.rows)]


def test_a_table_that_is_shown_in_part_says_so():
    table = Sweep([], [{"seed": seed} for seed in range(70)])
    assert all(shown.endswith("the first 60 of 70 rows.") for shown in (repr(table), table._repr_html_()))
