"""Firmware meets its deadline, leaves slow work to the main loop, and can be tuned and calibrated as it runs."""

import ctypes
import math
import re

import numpy as np
import pytest
import scipy
from c_tools import STRICT, in_the_rig, needs, output_of, self_test, sources
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, P, S, db, fir, loop_graph, noise, some_in_ci

from antiphase import blocks as b
from antiphase.graphs import export, export_system
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import AntiphaseError, Block, Sample, Simulation, Wiring, derived, simulate

pytestmark = needs("gcc")
on_the_emulator = needs("arm-none-eabi-gcc", "qemu-system-arm")
X = fir([1, 0.7], noise(24_000))
D = fir(P, X) + noise(len(X), 1, 1e-3)
DUCT = b.named_plant("duct")


class Device:
    """Exported code with the ports x and e, in a loop that Python closes."""

    def __init__(self, controller, folder, **options):
        export(controller, folder, precision="float64", **options)
        output_of("gcc", *STRICT, "-O2", "-shared", "-fPIC", *sources(folder), "-lm", "-o", "code.so", folder=folder)
        self.code, self.state, self.sent = (
            ctypes.CDLL(str(folder / "code.so")),
            (ctypes.c_double * 2**18)(),
            np.zeros(64),
        )
        self("init")

    def __call__(self, name, *values):
        function = getattr(self.code, f"controller_{name}")
        function.restype = ctypes.c_bool
        return function(self.state, *(ctypes.c_double(v) if isinstance(v, float) else v for v in values))

    def hear(self, x, d, path=S):
        ports, y, errors = (ctypes.c_double * 2)(), (ctypes.c_double * 1)(), []
        for ports[0], noise_now in zip(x, d, strict=True):
            self("output", ports, y)
            self.sent = np.append(y[0], self.sent[:-1])
            ports[1] = noise_now - path @ self.sent[: len(path)]
            self("update", ports)
            errors.append(ports[1])
        return np.array(errors)


def floats(values):
    return (ctypes.c_double * len(values))(*values)


class Slow(Wiring):
    """Frames of two rates, one after the other, with a sample and a label among their inputs."""

    def wire(self, g, x, e):
        g.taps = b.Background(b.LogSpectrum())(b.FrameBuffer(96, 32)(x))
        g.label = b.Background(b.NoiseClassifier(np.zeros(6), np.eye(3, 6), np.eye(3), length=128, votes=1))(e)
        g.shifted = b.Background(b.TapShifter())(g.taps, x, 1 + g.label)
        return 0.01 * b.VariableFIR()(x, g.shifted)


def test_a_background_block_gives_its_result_one_frame_later():
    class Both(Wiring):
        def wire(self, g, x):
            g.frame = b.FrameBuffer(16, 8)(x)
            return b.Stack()(b.LogSpectrum()(g.frame), b.Background(b.LogSpectrum())(g.frame))

    for engine in ("numba", "python"):
        now, later = np.split(Both().process(X[:200], engine=engine), 2, axis=1)
        step = len(now) // 25
        assert_array_equal(later, np.vstack([0 * now[:step], now[:-step]]))
    with pytest.raises(AntiphaseError, match="frame-rate"):
        b.Background(b.FIR(S)).process(X)


@pytest.mark.parametrize("background", [False, True])
def test_c_gives_the_simulations_numbers_with_or_without_the_main_loop(background, tmp_path):
    code = export(Slow(), tmp_path, precision="float64", background=background)
    assert_allclose(code.block.process(X[:2000], D[:2000]), Slow().process(X[:2000], D[:2000]), atol=1e-12)
    self_test(tmp_path)
    assert (code.costs[-2]["worst_operations"] < 1000) == background


@pytest.mark.parametrize("lateness", [0, 17, 31])
def test_the_work_may_be_done_at_any_time_in_its_frame(lateness, tmp_path):
    device, errors = Device(Slow(), tmp_path, background=True), []
    for n in range(1500):
        errors += list(device.hear(X[n : n + 1], fir(P, X[: n + 1])[-1:]))
        assert n % 32 != lateness or device("background")
    assert_allclose(errors, simulate(loop_graph(Slow(), X[:1500]))["e"], atol=1e-5)
    assert not device("overruns")


def test_what_reads_into_the_background_without_waiting_is_refused(tmp_path):
    class Impatient(Wiring):
        def wire(self, g, x):
            g.later = b.Background(b.LogSpectrum())(b.FrameBuffer(16)(x))
            return b.VariableFIR()(x, g.later + g.later.work)

    with pytest.raises(AntiphaseError, match="without waiting a frame"):
        export(Impatient(), tmp_path, background=True)


@on_the_emulator
@pytest.mark.slow
def test_from_a_timer_interrupt_it_matches_the_simulation_and_survives_a_background_that_is_too_slow(tmp_path):
    controller = prepare("self-tuning", TOY).controller
    export(controller, tmp_path, background=True)
    x, d = X[:8000], fir(P, X[:8000])
    in_turn, on_time, late = (
        in_the_rig(tmp_path, x, d, S, **timer) for timer in ({}, {"PERIOD": 10_000}, {"PERIOD": 160})
    )
    assert on_time.overruns == 0
    assert_array_equal(on_time.e, in_turn.e)
    assert db(on_time.e - simulate(loop_graph(controller, x))["e"], d) < -40
    assert late.overruns > 5
    assert db(late.e[6000:], d[6000:]) < -20


@on_the_emulator
@pytest.mark.parametrize("seed", range(3))
def test_wherever_the_interrupt_comes_each_result_is_that_of_one_whole_frame(seed, tmp_path):
    """A frame of a ramp rises evenly, and a torn one would not."""

    class Checked(Wiring):
        def wire(self, g, x, e):
            g.frame = b.FrameBuffer(400, 16)(x)
            g.copy = b.Background(b.Gain(1.0))(g.frame - g.frame[0])
            return g.copy[::57].sum()

    export(Checked(), tmp_path, background=True)
    period = np.random.default_rng(seed).integers(11, 15)
    run = in_the_rig(tmp_path, np.arange(6000.0), np.zeros(6000), [1.0], PERIOD=period)
    assert run.overruns > 100
    assert_array_equal(run.e[1000:], -np.arange(400)[::57].sum())


BOUNDED = {
    "fxlms": b.FxLMS(S, 37, 0.01),
    "fxrls": b.FxRLS(S, 12),
    "fxap": b.FxAP(S, 16),
    "flann": b.FLANN(S, 16),
    "fd-fxlms": b.FrequencyDomainFxLMS(S, 32),
    "long": b.FxNLMS(np.append(S, noise(600, 2, 1e-3)), 16, 0.1),
    "fixed point": b.InFixedPoint(b.FixedFxLMS(S, 16, 0.3, 32)),
}


@on_the_emulator
@pytest.mark.parametrize(("name", "precision"), [*((name, "float32") for name in BOUNDED), ("flann", "float64")])
@pytest.mark.slow
def test_no_interrupt_takes_more_than_the_bound(name, precision, tmp_path):
    bound = export(BOUNDED[name], tmp_path, precision=precision).costs[-2]["bound_instructions"]
    worst = in_the_rig(tmp_path, X[:3000], D[:3000], S, -S).interrupt.max()
    assert worst <= bound < 8 * worst


@on_the_emulator
@pytest.mark.parametrize(("name", "mean", "ram"), [("fxnlms", 12_000, 64_000), ("self-tuning", 60_000, 512_000)])
@pytest.mark.slow
def test_on_a_duct_whose_path_changes_no_interrupt_takes_12000_instructions(name, mean, ram, tmp_path):
    x = scipy.signal.lfilter(*scipy.signal.butter(4, [100, 700], "band", fs=4000), noise(64_000))
    d, after = fir(DUCT.primary, x) + noise(len(x), 1, 1e-4), 0.4 * (DUCT.secondary + np.roll(DUCT.secondary, 1))
    whole = export_system(name, DUCT, tmp_path, taps=256, background=True, budget=21_250).costs[-2]
    run = in_the_rig(tmp_path, x, d, DUCT.secondary, after)
    print(whole, run.interrupt.max(), run.interrupt.mean(), run.background.mean(), db(run.e[-8000:], d[-8000:]))
    assert run.interrupt.max() < min(12_000, whole["bound_instructions"])
    assert (run.interrupt + run.background).mean() < mean
    assert whole["ram_bytes"] == run.ram < ram
    assert db(run.e[-8000:], d[-8000:]) < -20


@pytest.mark.parametrize(("name", "kind"), [("hybrid", "cnn-gru"), ("vmd-gbdt", "vmd-gbdt")])
@pytest.mark.long
def test_the_papers_interrupts_leave_the_network_and_the_classifier_to_the_background(name, kind, tmp_path):
    from antiphase.graphs import train

    brief = {"steps": 2} if kind == "cnn-gru" else {}
    trained = train(kind, [noise(16_000, 1), fir([1, 1], noise(16_000, 2))], DUCT.but(speaker_eta2=0.05), **brief)
    rows = export_system(name, trained.plant, tmp_path, trained=trained, background=True).costs
    print(rows[-3:])
    assert rows[-2]["worst_operations"] < 21_250 < rows[-3]["worst_operations"]
    assert rows[-2]["bound_instructions"] < math.inf
    self_test(tmp_path, flags=["-O1"])


@needs("gcc")
def test_in_float32_the_referee_changes_its_mode_at_the_same_samples(tmp_path):
    x, is_louder = noise(4000), np.arange(4000) % 1000 >= 500
    e = x * (1 + is_louder) + noise(4000, 1, 0.05)
    heard = {"unfiltered": x, "x": x, "e": e, "y": x, "anti": -0.3 * x * is_louder, "left": 0 * x}
    expected = b.Referee().process(**heard).mode
    assert set(expected) == set(range(5))
    assert np.array_equal(export(b.Referee(), tmp_path, inputs=heard).block.process(**heard).mode, expected)


def test_a_budget_refuses_what_cannot_fit_and_names_the_block(tmp_path):
    with pytest.raises(AntiphaseError, match=r"budget is 5000.*'shifted.work'.*--background"):
        export(Slow(), tmp_path / "out", budget=5000)
    assert not (tmp_path / "out").exists()
    assert "% of the budget" in str(export(Slow(), tmp_path, budget=5000, background=True))


@needs("arm-none-eabi-gcc")
def test_the_stack_is_no_deeper_than_it_says(tmp_path):
    code = export(prepare("self-tuning", TOY).controller, tmp_path, background=True)
    output_of(
        "arm-none-eabi-gcc",
        "-O2",
        "-mcpu=cortex-m4",
        "-mfloat-abi=hard",
        "-fstack-usage",
        "-c",
        "controller.c",
        folder=tmp_path,
    )
    used = {
        name: int(size) for name, size in re.findall(r":(\w+)[\w.]*\t(\d+)", (tmp_path / "controller.su").read_text())
    }
    assert used["controller_update"] < code.stack_bytes["interrupt"]
    assert sum(sorted(used.values())[-4:]) < code.stack_bytes["main loop"]


class Smoothed(Block):
    seconds: float = 0.01
    gain_db: float = -6.0
    rate: float = derived()
    gain: float = derived()

    def setup(self, context):
        self.rate, self.gain = np.exp(-1 / (self.seconds * context.fs)), 10 ** (self.gain_db / 20)
        self.lost = math.exp(-self.seconds)

    def output(self, x: Sample, e: Sample) -> Sample:
        return self.gain * self.rate * x


WRONG = np.array([0, 0.3, 0.7, 0.2])
TUNED = [
    (b.FxLMS(WRONG, 16, 0.01), {"step": 0.2, "leak": 0.999, "model": S}),
    (b.FxNLMS(WRONG, 16, 0.01), {"step": 0.2, "model": S}),
    (b.FxNLMS(WRONG, 16), {"model": S, "mu.largest": 0.3}),
    (b.Supervised(b.FxNLMS(WRONG, 16, 0.01), WRONG), {"step": 0.1, "wanted.model": S, "model": S}),
    (Smoothed(), {"gain_db": -20.0}),
]


@pytest.mark.parametrize(("controller", "changes"), TUNED, ids=lambda one: getattr(one, "caption", str)())
def test_a_parameter_is_set_with_all_that_follows_from_it_as_in_a_simulation(controller, changes, tmp_path):
    device, simulation = Device(controller, tmp_path, tunable=list(changes)), Simulation(loop_graph(controller, X))
    assert_allclose(device.hear(X[:300], fir(P, X)[:300]), simulation.advance(samples=300)["e"], atol=1e-5)
    for name, value in changes.items():
        device(f"set_{name.replace('.', '_')}", floats(value) if np.ndim(value) else value)
    simulation.set(
        {
            f"y.{'wanted.' * (name not in controller.parameters() and '.' not in name)}{name}": v
            for name, v in changes.items()
        }
    )
    assert_allclose(device.hear(X[300:2000], fir(P, X)[300:2000]), simulation.advance(samples=1700)["e"], atol=1e-4)


@pytest.mark.parametrize(
    ("controller", "name", "reason"),
    [
        (Smoothed(), "seconds", "its lost follows from seconds.*not with math"),
        (b.FxNLMS(S, 16), "step", "'step' is None"),
        (b.FxNLMS(S, 16), "taps", "only finite real numbers"),
        (b.FxNLMS(S, 16), "modle", "Did you mean 'model'"),
    ],
)
def test_what_cannot_be_tuned_says_why(controller, name, reason, tmp_path):
    with pytest.raises(AntiphaseError, match=reason):
        export(controller, tmp_path, tunable=[name])


@pytest.mark.parametrize("controller", [b.FxNLMS(S, 16, 0.01), b.FxNLMS(S, 16), b.FrequencyDomainFxLMS(S, 16)])
def test_muting_and_freezing_do_what_they_do_in_a_simulation(controller, tmp_path):
    device, simulation, d = Device(controller, tmp_path), Simulation(loop_graph(controller, X)), fir(P, X)
    turns = [
        ("freeze", "frozen", False),
        ("freeze", "frozen", True),
        ("mute", "muted", True),
        ("freeze", "frozen", False),
        ("mute", "muted", False),
    ]
    weights = []
    for turn, (call, switch, is_on) in enumerate(turns):
        device(call, is_on)
        simulation.set({f"y.{switch}": is_on})
        run, part = simulation.advance(samples=400), slice(400 * turn, 400 * turn + 400)
        assert_allclose(device.hear(X[part], d[part]), run["e"], atol=2e-3)
        assert run["y"].any() == (turn not in (2, 3))
        weights.append(next(value for name, value in simulation.state("y").items() if name.endswith("w")))
    assert [np.array_equal(weights[0], later) for later in weights[1:]] == [True, True, True, False]


def test_a_checkpoint_keeps_a_model_that_was_set_and_the_switches(tmp_path):
    simulation = Simulation(graph := loop_graph(b.FxNLMS(WRONG, 16, 0.1), X))
    simulation.set({"y.model": S})
    simulation.advance(samples=200)
    simulation.set({"y.frozen": True})
    simulation.save(tmp_path)
    assert_allclose(Simulation.resume(graph, tmp_path).advance(1)["e"], simulation.advance(1)["e"], atol=1e-12)


def test_what_was_learned_is_saved_and_restored_and_nothing_else_is_taken_for_it(tmp_path):
    device, flash = Device(b.FxNLMS(WRONG, 16, 0.3), tmp_path, tunable=["model"]), (ctypes.c_double * 100)()
    device("set_model", floats(S))
    device.hear(X[:4000], D[:4000])
    assert not device("restore", flash)
    device("save", flash)
    device("init")
    assert device("restore", flash)
    device("freeze", True)
    assert db(device.hear(X[4000:4200], D[4000:4200])[30:], D[4030:4200]) < -15


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["fxnlms", "self-tuning"])
def test_a_nan_at_an_input_does_not_stay(name, bad, tmp_path):
    x, d = X[:8000].copy(), D[:8000].copy()
    x[1000], d[2000] = bad, bad
    assert db(Device(prepare(name, TOY).controller, tmp_path).hear(x, d)[6000:], d[6000:]) < -20


@on_the_emulator
@pytest.mark.parametrize("name", some_in_ci(["fxnlms", "self-tuning"], 2))
@pytest.mark.slow
def test_firmware_with_a_wrong_model_calibrates_itself_in_the_noise(name, tmp_path):
    x = scipy.signal.lfilter(*scipy.signal.butter(4, [100, 700], "band", fs=4000), noise(80_000))
    d, figures = fir(DUCT.primary, x) + noise(len(x), 1, 1e-3), []
    calibrating = {
        "START": "controller_start_calibration(&state, 0.2f, 8)",
        "MAIN_LOOP": "controller_finish_calibration(&state), controller_background(&state)",
    }
    for plant, heard, macros in (
        (DUCT.but(model=-np.roll(DUCT.model, 5)), slice(None), calibrating),
        (DUCT, slice(33_000, None), {}),
    ):
        export_system(name, plant, tmp_path, taps=256, background=True, tunable=["model"])
        run = in_the_rig(tmp_path, x[heard], d[heard] + 0.01, DUCT.secondary, **macros)
        figures.append(db(run.e[-16_000:] - 0.01, d[-16_000:]))
    print(figures)
    assert figures[0] < figures[1] + 1 < -20


def test_calibration_finds_every_path_of_several_loudspeakers_and_microphones(tmp_path):
    true = noise((3, 2, 6), 2, 0.5)
    device, sent, ports, y = (
        Device(b.MultichannelFxLMS(np.ones((3, 2, 6)), 8, 0.01), tmp_path, tunable=["model"]),
        np.zeros((2, 6)),
        (ctypes.c_double * 4)(),
        (ctypes.c_double * 2)(),
    )
    device("start_calibration", 0.1, 0.1)
    while not device("finish_calibration"):
        device("output", ports, y)
        sent = np.column_stack([y, sent[:, :-1]])
        ports[1:] = 0.3 - np.einsum("mlk,lk->m", true, sent)
        device("update", ports)
    device("save", flash := (ctypes.c_double * 100)())
    assert_allclose(flash[1:37], true.ravel(), atol=1e-5)


@pytest.mark.parametrize("named", ["arm-none-eabi-gcc", r"C:\Program Files\it's\gcc.exe"])
def test_a_compiler_that_is_not_for_this_computer_does_not_stop_the_export(named, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", named)
    assert export(b.FIR(S), tmp_path).costs[-2]["ram_bytes"]


class Clashing(Wiring):
    def wire(self, g, concept, PI):
        g.compl = b.IIR([1], [1, 0.5j])(concept + PI)
        return np.exp(g.compl) / (2 + g.compl)


@needs("g++")
def test_the_header_suits_cpp_and_arm_math_and_the_code_reads_cleanly(tmp_path):
    assert_allclose(export(Clashing(), tmp_path).block.process(X, D), Clashing().process(X, D), atol=1e-6)
    self_test(tmp_path)
    (tmp_path / "main.cpp").write_text('#define PI 3.14f\n#include "controller.h"\n')
    output_of("g++", "-std=c++20", "-pedantic", "-Werror", "-fsyntax-only", "main.cpp", folder=tmp_path)
    assert "_Complex" not in (tmp_path / "controller.h").read_text()
    export(prepare("self-tuning", TOY).controller, tmp_path)
    output_of("gcc", *STRICT, "-O2", "-c", "controller.c", folder=tmp_path)
    code = (tmp_path / "controller.c").read_text()
    assert "__mul" not in output_of("nm", "controller.o", folder=tmp_path)
    assert not re.search(r"\bresult_\d|[ (](\w+) - \1[;)]|#define K_\w+_(LENGTH|SIZE|TAPS) ", code)
    assert re.search(r"Antiphase \d+\.\d+", code)


def test_code_that_was_edited_is_kept_where_no_build_takes_it_in(tmp_path):
    export(b.FIR(S), tmp_path)
    (tmp_path / "controller.c").write_text(edited := (tmp_path / "controller.c").read_text() + "/* mine */")
    export(b.FIR(P), tmp_path)
    self_test(tmp_path)
    assert (tmp_path / "controller.kept1.c.txt").read_text() == edited
