"""Learning curves, fair comparisons, tuning, maps, ablations and figures for print."""

import itertools
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from numpy.testing import assert_allclose
from support import TOY, S, noise, trained_toy

from antiphase import blocks as b
from antiphase.cli import main
from antiphase.graphs import VMDGBDT, Graph, Hybrid, draw, feedforward, replace, signals, system
from antiphase.runtime import AntiphaseError, Wiring, simulate
from antiphase.studies import Log, Maths, compare, evaluate, plot_spectra, prove, sweep, tune
from antiphase.studies.seeds import noises_of, varied

SEED = int(os.environ.get("ANTIPHASE_SEED", "0"))
WHITE = b.WhiteNoise(1.0)


class LMS(Wiring):
    """The textbook's, on a plant whose loudspeaker is a plain wire."""

    core = "filter"
    taps: int = 8
    step: float = 0.01

    def wire(self, g, x, e):
        g.filter = b.FxLMS([1.0], self.taps, self.step)(x, e)
        return g.filter


@pytest.mark.parametrize("seed", range(2))
def test_the_learning_curve_of_lms_on_white_noise_is_the_textbooks(seed):
    random = np.random.default_rng([SEED, seed])
    taps, step, hiss = int(random.integers(4, 12)), random.uniform(0.004, 0.01), 10 ** random.uniform(-2, -1)
    best = random.standard_normal(taps)
    plant, seeds = b.Plant(best, [1.0], 1000, sensor_noise=hiss), range(1000 * seed, 1000 * seed + 200)
    found = compare([LMS(taps, step)], WHITE, plant, seeds=seeds, seconds=3, wiener=False, workers=1)
    times, levels = found.plot().axes[0].lines[0].get_data()
    rate = 1 - 2 * step + step**2 * (taps + 2)
    last = step**2 * taps * hiss**2 / (1 - rate)
    theory = 10 * np.log10((hiss**2 + last + (best @ best - last) * rate ** (1000 * times)) / (hiss**2 + best @ best))
    errors = (levels - theory)[times > 3 * taps / 1000]
    assert np.percentile(abs(errors), 85) < 0.5
    assert abs(np.convolve(errors, np.ones(20) / 20, "valid")).max() < 0.5
    assert found.rows()[0]["nmse_db"] == pytest.approx(theory[-1], abs=0.2)
    assert found.rows()[0]["settling_seconds"] == pytest.approx(times[np.argmax(theory < theory[-1] + 3)], rel=0.1)
    assert "200 runs, averaged over up to 5 ms" in found.plot().axes[0].get_title("left")


def test_any_signal_can_be_a_curve_and_a_comparison_resumes(tmp_path):
    best, said = np.array([0.5, -1, 0.25]), []
    job = {"mine": LMS(3, 0.01)}, WHITE, b.Plant(best, [1.0], 1000)
    options = {"seeds": range(30), "seconds": 0.5, "curves": {"misalignment": ("y.w", best), "drive": "y"}}
    found = compare(*job, **options, out=tmp_path, workers=2)
    times, levels = found.plot(curve="misalignment").axes[0].lines[0].get_data()
    assert_allclose(levels, 10 * np.log10(1 - 0.02 + 5e-4) * 1000 * times, atol=1.5)
    assert compare(*job, **options, out=tmp_path, announce=said.append).rows() == found.rows()
    assert "Resuming: 30 of 30 runs are done." in said
    assert (tmp_path / "comparison.tex").exists()
    prove(b.Gain(0.0), 2, seconds=4, out=tmp_path / "proof")
    prove(b.Gain(0.0), 3, seconds=4, out=tmp_path / "proof", announce=said.append)
    assert "Resuming: 2 of 3 runs are done." in said


def test_a_diverged_run_ranks_worst_and_is_marked_alike_in_every_study():
    steps, plant = [0.01, 0.42], b.Plant([1.0, 0.5], [1.0], 1000, sensor_noise=0.1)
    options = {"seeds": range(12), "seconds": 2}
    found = compare({step: LMS(4, step) for step in steps}, WHITE, plant, **options)
    table, (_, wild) = sweep(LMS(4), WHITE, {"step": steps}, plant, **options), found.rows()
    assert re.fullmatch(r"\d+ of 12", wild["diverged"])
    assert (wild["worst_db"], wild["settling_seconds"]) == (np.inf, None)
    assert_allclose(table.plot().axes[0].lines[0].get_ydata(), [row["nmse_db"] for row in found.rows()], atol=0.01)
    for figure in (table.plot(), found.plot(), plot_spectra(found.results["WhiteNoise"])):
        assert any("diverged" in text.get_text() for text in figure.legends[0].texts)


def test_a_controller_works_from_its_plants_model_unless_the_difference_is_meant():
    late, x = TOY.with_model_error(delay=3), noise(4000)
    honest, exact = (evaluate(system(b.FxNLMS(plant.model, 32, 0.05), x, plant)) for plant in (late, TOY))
    for built in (b.FxNLMS(S, 32, 0.05), lambda: b.FxNLMS(S, 32, 0.05)):
        found = evaluate(system(built, x, late))
        assert (found.row(), "own_model=True" in str(found)) == (honest.row(), True)
        assert evaluate(system(built, x, late, own_model=True)).nmse_db == exact.nmse_db
    assert evaluate(feedforward(x, late, b.FxNLMS(S, 32, 0.05))).row() == honest.row()
    rows = [evaluate(system(b.Supervised(b.FxNLMS(m, 32, 0.05), m), x, late)).row() for m in (S, late.model)]
    assert rows[0] == rows[1]
    trained = VMDGBDT(trained_toy("vmd-gbdt"))
    for make in (lambda **more: system(trained, x, late, **more), lambda **more: feedforward(x, late, trained, **more)):
        with pytest.raises(AntiphaseError, match="was trained for the plant"):
            make()
        assert "y" in dir(make(other_plant=True))


@pytest.mark.parametrize(("axis", "degrees_each"), [("plant.model_phase", 1), ("plant.model_delay", 18)])
def test_a_map_of_step_against_the_models_phase_shows_the_boundary_at_90_degrees(axis, degrees_each):
    plant, phases = b.Plant(np.eye(90)[80], np.eye(90)[40], 4000), np.array([-130, -100, -80, 0, 80, 100, 130])
    grid = {"step": [5e-4, 1e-3], axis: phases / degrees_each}
    table = sweep(b.FxNLMS(plant.model, 20), b.Tone(200), grid, plant, seconds=2, wiener=False)
    hatched = {round(patch.get_y() + 0.5) for patch in table.plot_map("step", axis).axes[0].patches}
    assert hatched == set(np.flatnonzero(abs(phases) > 90))


def test_a_sweep_takes_several_systems_and_prints_its_parameters_whole():
    leaks = [0.999, 0.9999, 0.99999]
    table = sweep({"a": b.FxNLMS(S, 8, 0.1), "b": "fxnlms"}, noise(2000), {"leak": leaks, "plant.snr_db": [30]}, TOY)
    assert [row["system"] for row in table.rows] == ["a", "b"] * 3
    assert all(f"{leak} " in repr(table) for leak in leaks)
    with pytest.raises(AntiphaseError, match=r"no property 'latncy'.*latency"):
        sweep("fxnlms", noise(2000), {"plant.latncy": [1]}, TOY)


@pytest.mark.parametrize("seconds", [None, 0.2, 0.7, 3])
def test_seeds_vary_a_tones_phase_and_where_a_pair_starts_and_score_no_new_seam(seconds):
    ramp = np.arange(4000.0)
    graphs = [feedforward(sound, TOY, b.Gain(0)) for sound in (b.Pair(ramp, 2 * ramp), b.Tone(100))]
    pairs, tones = (
        [simulate(varied(g, noises_of(g), seed, seconds), seconds=seconds or 1) for seed in range(6)] for g in graphs
    )
    assert len({run["x"][0] for run in pairs}) == len({run["x"][0] for run in tones}) == 6
    for run in pairs:
        assert_allclose(run["d"], 2 * run["x"])
        assert (seconds or 1) > 1 or (np.diff(run["x"][run.samples // 2 :]) == 1).all()


@pytest.mark.long
def test_tune_comes_within_a_fifth_of_a_db_of_a_dense_grid_in_under_a_tenth_of_its_runs():
    random = np.random.default_rng(SEED)
    primary = np.append(np.zeros(6), random.standard_normal(24) * np.exp(-np.arange(24) / 6))
    plant, x = b.Plant(primary, S, 4000, sensor_noise=0.02), b.PinkNoise(0.1)
    grid = {"step": np.geomspace(1e-3, 2, 14), "taps": range(4, 64, 6), "leak": 1 - np.geomspace(1e-6, 1e-2, 7)}
    rows = sweep(b.FxNLMS(S), x, grid, plant, seconds=0.5, wiener=False, workers=1).rows
    space = {"step": Log(1e-3, 2), "taps": (4, 58), "leak": (0.99, 0.999999)}
    best = tune(b.FxNLMS(S), space, x, plant, objective="whole_run_db", seconds=0.5)
    print(best, min(row["whole_run_db"] or 99 for row in rows))
    assert len(best.trials) < len(rows) / 10
    assert best.figure < min(row["whole_run_db"] or 99 for row in rows) + 0.2


def test_tuning_takes_a_function_and_reports_on_sound_that_it_did_not_hear(tmp_path):
    plant, x = b.Plant([0.6], [1.0], 1000), np.append(noise(500), np.full(500, 3.0))
    best = tune(
        b.Gain(0.0), {"gain": (-2.0, 2.0)}, x, plant, objective=lambda result: abs(result.drive_rms / x[:500].std() - 1)
    )
    assert abs(best.parameters["gain"]) == pytest.approx(1, abs=0.02)
    assert best.held_out[0].drive_rms == pytest.approx(3, abs=0.1)
    found = compare({"a": b.Gain(0.0), "b": b.Gain(0.3)}, WHITE, plant, seconds=0.2, tune={"a": {"gain": (0.0, 2.0)}})
    assert (found.tuned["a"]["gain"], found.rows()[1]["tuned"]) == (pytest.approx(0.6, abs=0.02), "")
    for bad in ({}, {"gain": Log(0, 1)}, {"gain": (2, 1)}, {"gain": 3}, {"gian": (0, 1)}):
        with pytest.raises(AntiphaseError):
            tune(b.Gain(0.0), bad, x, plant)
    soundfile.write(tmp_path / "fan.wav", noise(8000), 4000)
    with pytest.raises(SystemExit, match="0"):
        main(["tune", f"{tmp_path}/fan.wav", "--vary", "step=log:1e-3..1", "--trials", "5", "--out", str(tmp_path)])
    assert len((tmp_path / "trials.csv").read_text().splitlines()) == 6


def test_a_signal_takes_a_blocks_place_and_what_fed_only_that_is_gone():
    model = trained_toy("cnn-gru")
    model = b.TrainedModel(model.kind, model.plant, model.taps, model.arrays, model.settings | {"fell_back": True})
    g = system(Hybrid(model, S), noise(3000), TOY, other_plant=True)
    assert "fallen back" in str(evaluate(g))
    for ablated in (replace(g, {"y.mixed": g.y.asl}), replace(g, {"y.mixed": 0.5 * g.y.asl})):
        assert "fallen back" not in str(evaluate(ablated))
        assert "y.cnn" not in signals(ablated, "y")
        assert "CNN" not in draw(ablated, opened=["y"]).svg()
    assert "fallen back" in str(evaluate(replace(g, {"y.mixed": g.y.cnn})))
    assert "fallen back" not in str(evaluate(replace(g, {"y.cnn.tracked": b.Gain(0.0)})))
    run = simulate(replace(g, {"y.mixed": 0.5 * g.y.asl}), record=["y.mixed", "y.asl"])
    assert run["y.asl"].any()
    assert_allclose(run["y.mixed"], 0.5 * run["y.asl"])
    flat = Graph(TOY.fs)
    flat.x, flat.a, flat.other = WHITE, b.Delay(2)(flat.x), b.Delay(1)(flat.x)
    flat.y = flat.a + flat.other
    flat.e = flat.x - flat.y
    assert list(signals(replace(flat, {"y": flat.a}))) == ["a", "e", "x", "y"]


@pytest.mark.parametrize(("style", "mm"), [("one-column", 88), ("two-column", 180)])
def test_a_plot_for_print_is_as_wide_as_its_column_grey_and_has_real_fonts(style, mm, tmp_path):
    labels = [Maths(r"$\mu$ = 0.1"), "$5 or $6", "c", "d", "e"]
    found = compare({label: b.FxNLMS(S, 8, 0.1 / k) for k, label in enumerate(labels, 1)}, noise(2000), TOY, seeds=[0])
    result = found.results["array"]["c"][0]
    for figure in (found.plot(style=style), result.plot(style=style), TOY.plot(style=style)):
        figure.savefig(tmp_path / "a.pdf")
        assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()
        assert figure.get_figwidth() * 25.4 == pytest.approx(mm)
        assert all(len(set(to_rgb(line.get_color()))) == 1 for axes in figure.axes for line in axes.lines)
        assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    lines = found.plot(style=style).axes[0].lines[:5]
    assert len({(line.get_color(), str(line._unscaled_dash_pattern)) for line in lines}) == 5
    assert [line.get_label() for line in lines[:2]] == [r"$\mu$ = 0.1", r"\$5 or \$6"]
    assert all(label in found.latex() for label in (r"$\mu$ = 0.1", r"\$5 or \$6"))


def test_a_diagram_holds_its_labels_to_their_widths_and_gives_graphviz_its_places():
    diagram = draw(system(b.FxLMS(S, step=1e-4), WHITE, TOY), opened=["y"])
    texts = list(ElementTree.fromstring(diagram.svg()).iter("{http://www.w3.org/2000/svg}text"))
    assert texts
    assert all(1 < float(text.get("textLength")) / len(text.text.strip()) < 12 for text in texts)
    read = pygraphviz.AGraph(diagram.graphviz().source)
    read.layout("neato")
    placed = [node for node in read.nodes() if node.attr["fillcolor"]]
    drawn = np.array([node.attr["pos"].split(",") for node in placed], float)
    assert len({node.attr["fillcolor"] for node in placed}) > 2
    wanted = [((r.left + r.right) / 2, -(r.top + r.bottom) / 2) for r in diagram.picture.bodies.values()]
    assert_allclose(
        np.sort(drawn - drawn.min(axis=0), axis=0), np.sort(wanted - np.min(wanted, axis=0), axis=0), atol=1
    )
    assert any(edge.attr["headport"] for edge in read.edges())
    assert all(one != other for one, other in itertools.combinations(map(tuple, drawn), 2))


@pytest.mark.slow
def test_a_console_that_lacks_a_files_letters_ends_well(tmp_path):
    soundfile.write(tmp_path / "风扇.wav", np.column_stack([noise(4000)] * 2), 4000)
    command = [sys.executable, "-m", "antiphase.cli", "run", "风扇.wav", "--system", "fxnlms", "--out", "风"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).returncode == 0
