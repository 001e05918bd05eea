"""The command, as a user meets it."""

import base64
import csv
import errno
import html
import importlib.metadata
import io
import json
import re
import shlex

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from support import P, S, db, fir, noise, python

from antiphase.cli import main
from antiphase.graphs import SYSTEMS
from antiphase.studies import report

X = noise(12_000)
PLANT = "--primary p.txt --secondary s.npy --fs 4000 --taps 16"
RESULTS = {"report.html", "before.wav", "after.wav", "metrics.json", "signals.npz"}
MINE = """
from antiphase import blocks as b

def slow(model, taps):
    return b.FxNLMS(model, taps, step=0.001)

def wild(model):
    return b.FxLMS(model, 16, step=100)
"""


@pytest.fixture
def antiphase(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with a recording and two paths. Gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("fan.wav", X, 4000, "DOUBLE")
    np.savetxt("p.txt", P)
    np.save("s.npy", S)
    (tmp_path / "mine.py").write_text(MINE)

    def command(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status else out

    return command


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".antiphase.json"}


def test_run_sets_a_parameter_and_compare_takes_a_list_that_starts_with_a_file(antiphase, tmp_path):
    assert "Set: step = 0.001." in antiphase(f"run fan.wav --system fxnlms --set step=0.001 {PLANT} --out set")
    antiphase(f"run fan.wav --system mine.py:slow {PLANT} --out own")
    assert_allclose(*(np.load(f"{folder}/signals.npz")["e"] for folder in ("set", "own")), atol=1e-12)
    assert "Did you mean 'step'" in antiphase(f"run fan.wav --system fxnlms --set stepp=1 {PLANT} --out set", 1)
    antiphase(f"compare fan.wav --system mine.py:slow,fxnlms {PLANT} --seeds 1 --out both")
    rows = csv.DictReader(io.StringIO((tmp_path / "both/comparison.csv").read_text()))
    assert [row["system"].rpartition(":")[2] for row in rows] == ["slow", "fxnlms"]


def test_run_writes_results_that_agree_with_each_other(antiphase, tmp_path):
    said = antiphase(f"run fan.wav --system fxnlms {PLANT} --out out")
    assert files(tmp_path / "out").keys() == RESULTS
    signals, metrics = np.load("out/signals.npz"), json.loads((tmp_path / "out/metrics.json").read_text())
    assert_allclose(
        [signals["x"], signals["d"], signals["e"]], [X, fir(P, X), fir(P, X) - fir(S, signals["y"])], atol=1e-12
    )
    assert metrics["nmse_db"] == pytest.approx(db(signals["e"][8000:], signals["d"][8000:]))
    assert metrics["wiener_db"] < metrics["nmse_db"] < -30
    assert (signals["fs"], metrics["version"]) == (4000, 1)
    assert_allclose(
        [soundfile.read(f"out/{n}.wav")[0] for n in ("before", "after")], [signals["d"], signals["e"]], atol=1e-7
    )
    assert "Acoustic lead: 3 samples" in said

    page = (tmp_path / "out/report.html").read_text()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert f"{metrics['wiener_db']:.1f}" in page
    before, after = (
        soundfile.read(io.BytesIO(base64.b64decode(a)))[0] for a in re.findall(r'audio/wav;base64,([^"]*)', page)
    )
    assert db(after, before) == pytest.approx(db(signals["e"], signals["d"]), abs=1.5)  # resampled


def test_with_no_system_named_it_runs_the_default_and_names_the_channel(antiphase, tmp_path):
    soundfile.write("two.wav", np.column_stack([X, X / 2]), 4000)
    assert "using channel 2" in antiphase(f"run two.wav --channel 2 {PLANT} --out out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["system"] == "self-tuning"
    assert metrics["nmse_db"] < -40


def test_loud_sound_is_scaled_openly_and_never_clipped(antiphase):
    assert "both scaled by" in antiphase(f"run fan.wav --level 3 --system fxnlms {PLANT} --out out")
    before, d = soundfile.read("out/before.wav")[0], np.load("out/signals.npz")["d"]
    assert np.abs(before).max() < 1
    assert np.corrcoef(before, d)[0, 1] > 1 - 1e-9


def test_a_run_that_diverges_says_where_and_keeps_what_came_before(antiphase, tmp_path):
    assert re.search(
        r"diverged at [\d.]+ s: the signal '", antiphase(f"run fan.wav --system mine.py:wild {PLANT} --out out", 1)
    )
    e = np.load("out/signals.npz")["e"]
    assert 0 < len(e) < len(X)
    assert np.isfinite(e).all()
    assert json.loads((tmp_path / "out/metrics.json").read_text())["nmse_db"] is None


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=["full", "ctrl-c"]
)
def test_a_failure_while_writing_leaves_earlier_results_whole(failure, antiphase, tmp_path, monkeypatch):
    antiphase(f"run fan.wav --system fxnlms {PLANT} --out out")
    earlier = files(tmp_path / "out")

    def fail(*_):
        raise failure

    monkeypatch.setattr(report.Report, "write", fail)
    antiphase(f"run fan.wav --system mine.py:slow {PLANT} --out out", 1 if isinstance(failure, OSError) else 130)
    assert files(tmp_path / "out") == earlier


def test_other_files_in_the_folder_are_not_lost(antiphase, tmp_path):
    (tmp_path / "before.wav").write_bytes(recording := (tmp_path / "fan.wav").read_bytes())
    for _ in range(2):
        antiphase(f"run fan.wav --system fxnlms {PLANT} --out .")
    assert [path.read_bytes() for path in tmp_path.glob("*.kept*")] == [recording]
    assert (tmp_path / "mine.py").read_text() == MINE


def test_train_then_run_and_compare_with_that_model(antiphase, tmp_path):
    name = '=<img src=x> "1" $_$.wav'
    soundfile.write(name, noise(8000, 1), 4000)
    antiphase(f"train fan.wav --system wiener {PLANT} --out model")
    systems = "--system wiener,fxnlms --system mine.py:slow --model model"
    antiphase(f"compare '{name}' {systems} {PLANT} --sensor-noise 0.001 --figures pdf --out out")
    with open("out/comparison.csv", encoding="utf-8-sig") as file:
        rows = {row["system"]: row for row in csv.DictReader(file)}
    assert {row["noise"] for row in rows.values()} == {f"'{name}"}
    assert float(rows["wiener"]["nmse_db"]) == pytest.approx(float(rows["wiener"]["wiener_db"]), abs=0.3)
    assert float(rows["mine.py:slow"]["nmse_db"]) > float(rows["fxnlms"]["nmse_db"]) + 10
    assert all(float(rows["fxnlms"][column]) > 0 for column in ("spread_db", "settling_seconds", "ns_per_sample"))
    page = (tmp_path / "out/report.html").read_text()
    assert "<img src=x>" not in page
    assert name in html.unescape(page)
    assert (tmp_path / "out/anr-1.pdf").read_bytes().startswith(b"%PDF")
    assert "differs in its secondary-path model" in antiphase(
        f"run fan.wav --system wiener --model model {PLANT} --latency 1 --out out", 1
    )


def test_sweep_draw_and_list(antiphase, tmp_path):
    assert "4 runs" in antiphase(
        f"sweep fan.wav --system fxnlms --vary step=0.01,0.1 --vary taps=8,16 {PLANT} --workers 1 --out out"
    )
    antiphase("draw asl-fxlms --open y --open y.asl --out a.svg")
    assert "SelfLoadingFilter" in (tmp_path / "a.svg").read_text()
    assert {*SYSTEMS, "duct", "box-wave"} <= set(antiphase("list").split())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("run missing.wav", "no file missing.wav"),
        ("run mine.py", "no sound"),
        ("run fan.wav --system fxnmls", "Did you mean 'fxnlms'"),
        ("run fan.wav --system mine.py:slwo", "Did you mean 'slow'"),
        ("run fan.wav --plant ducts", "Did you mean 'duct'"),
        ("run fan.wav --primary p.txt", "both --primary and --secondary"),
        ("run fan.wav --primary p.txt --secondary s.npy", "--fs"),
        ("run fan.wav --primary p.txt --secondary s.npy --fs nan", "sample rate"),
        ("run fan.wav --taps 0", "taps"),
        ("run fan.wav --taps 1000000000", "taps"),
        ("run fan.wav --system fxnlms --taps 1000000000", "taps"),
        ("run fan.wav --system hybrid --taps 1000000", "taps"),
        ("run fan.wav --system fxrls --taps 100000", "taps"),
        ("run fan.wav --system hybrid --seconds 1e12", "seconds"),
        ("run fan.wav --seconds -1", "seconds"),
        ("run fan.wav --band 500 3000", "band"),
        ("run fan.wav --channel 3", "channels are 1 to 1"),
        ("run fan.wav --speaker-eta2 0", "above 0"),
        ("run fan.wav --system hybrid --model .", "holds no model"),
        ("train fan.wav --system fxlms", "has nothing to train"),
        ("train fan.wav --system cnn-gru --set stpes=3", "Did you mean 'steps'"),
        ("train fan.wav --system cnn-gru --set steps=many", "steps"),
        ("train fan.wav --system cnn-gru --device abacus", "abacus"),
        ("export fxnlms --set step=0,01", "one value for step"),
        ("sweep fan.wav --system fxnlms --vary stpe=1", "Did you mean 'step'"),
        ("reproduce duct --data .", "fetch noisex"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(line, reason, antiphase, tmp_path):
    (said,) = antiphase(f"{line} --out out", 1).splitlines()
    assert reason in said
    assert not (tmp_path / "out").exists()


def test_it_tells_its_version(antiphase):
    assert antiphase("--version") == f"antiphase {importlib.metadata.version('antiphase')}\n"


def test_help_imports_nothing_heavy():
    code = "import sys, atexit, antiphase.cli as c; atexit.register(lambda: print(*sys.modules)); c.main(['--help'])"
    words = set(python("-c", code).split())
    assert "typer" in words
    assert not words & {"numba", "torch", "sklearn", "pyroomacoustics", "numpy"}


WITHOUT_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
from antiphase import blocks as b
from antiphase.graphs import system, train
from antiphase.runtime import AntiphaseError
from antiphase.studies import evaluate

print(evaluate(system("hybrid", "fan.wav", b.TrainedModel.load("model").plant, trained="model")).nmse_db)
try:
    train("hybrid", None, b.named_plant("duct"))
except AntiphaseError as error:
    print(error)
"""


def test_without_torch_a_trained_network_runs_and_training_says_what_to_install(antiphase):
    antiphase(f"train fan.wav --system hybrid {PLANT} --set steps=2 --out model")
    figure, advice = python("-c", WITHOUT_TORCH).splitlines()
    assert float(figure) < -30
    assert "pip install torch" in advice


def test_a_recorded_pair_goes_through_every_command(antiphase, tmp_path):
    soundfile.write("mic.wav", fir(P, X) + noise(len(X), 1, 0.01), 4000, "DOUBLE")
    pair = "fan.wav --disturbance mic.wav --secondary s.npy --fs 4000 --taps 16"
    assert "limits any feedforward filter to -20." in antiphase(f"run {pair} --system fxnlms --out out")
    assert json.loads((tmp_path / "out/metrics.json").read_text())["nmse_db"] == pytest.approx(-20, abs=1.5)
    antiphase(f"train {pair} --system wiener --out model")
    antiphase(f"compare {pair} --system wiener,fxnlms --model model --seeds 1 --out two")
    antiphase(f"sweep {pair} --system fxnlms --vary step=0.01,0.03 --workers 1 --out grid")
    for file in ("two/comparison.csv", "grid/sweep.csv"):
        rows = csv.DictReader((tmp_path / file).read_text("utf-8-sig").splitlines())
        assert [float(row["nmse_db"]) for row in rows] == pytest.approx([-20, -20], abs=3)


def test_a_plants_flaws_are_options_and_the_result_names_them(antiphase, tmp_path):
    np.savetxt("f.txt", [0, 0, 0.2])
    np.savetxt("model.txt", 0.9 * S)
    soundfile.write("talk.wav", noise(4000, 2, 0.01), 4000)
    assert "The plant is ideal" in antiphase(f"run fan.wav --system fxnlms {PLANT} --out out")
    flaws = "--reference-noise 0.001 --drive-limit 0.3 --feedback f.txt --secondary-model model.txt --at-error talk.wav"
    said = antiphase(f"run fan.wav --system fxnlms {PLANT} {flaws} --realistic --out out")
    assert "microphone noise, an inexact model, a drive limit, acoustic feedback" in said
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["whole_run_db"] < metrics["worst_second_db"] < 0
    assert not metrics["ideal"]


def test_a_set_of_fits_is_compared_with_its_mean_and_its_worst(antiphase, tmp_path):
    np.save("fits.npy", [np.pad(S, (0, 8)), np.roll(np.pad(S, (0, 8)), 4)])
    antiphase(
        "compare fan.wav --system fxnlms --primary p.txt --secondary fits.npy:{fit} --fs 4000 --taps 16 --out out"
    )
    (row,) = csv.DictReader((tmp_path / "out/comparison.csv").read_text("utf-8-sig").splitlines())
    assert float(row["nmse_db"]) < float(row["worst_db"]) - 10


def test_export_takes_a_system_and_a_plant(antiphase, tmp_path):
    assert "bytes of RAM" in antiphase("export fxlms short-duct --taps 32 --set step=0.001 --prefix anc --out c")
    assert "float w[32];" in (tmp_path / "c/anc.h").read_text()
    antiphase("export mine.py:slow --secondary s.npy --fs 8000 --precision float64 --out c")
    assert "CONTROLLER_SAMPLE_RATE_HZ 8000" in (tmp_path / "c/controller.h").read_text()
    assert "diverged" in antiphase(f"export mine.py:wild {PLANT} --out wild", 1)
