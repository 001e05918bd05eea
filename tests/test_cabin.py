"""Several loudspeakers, monitors, engine orders, playback and the choice of sensors."""

import itertools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy
import soundfile
from c_tools import needs
from numpy.testing import assert_allclose
from support import TOY, db, fir, noise

from antiphase import blocks as b
from antiphase.blocks.design.responses import filtered, onsets
from antiphase.graphs import Graph, export, system, train, virtual_sensing
from antiphase.runtime import AntiphaseError, simulate
from antiphase.studies import choose_references, evaluate, order_levels, plot_orders, run

WOOFERS = Path(os.environ.get("ANTIPHASE_DATA", "")) / "paths" / "listening_room" / "woofers.mat"
measured = pytest.mark.skipif(not WOOFERS.exists(), reason="needs the measured listening room")
SEED = int(os.environ.get("ANTIPHASE_SEED", "0"))
RUN_UP = b.Engine(1200, 4500, 30)


def listening_room(seed, sources=1):
    """Six woofers and four microphones at random. The model is the first measurement, and the truth the second."""
    found, random = scipy.io.loadmat(WOOFERS), np.random.default_rng([SEED, seed])
    mics, woofers = random.permutation(20), random.permutation(8)
    first, again = (found[name].astype(float)[mics][:, woofers] for name in ("first", "again"))
    return b.Plant(again[:, 6 : 6 + sources], again[:, :6], 1200, model=first[:, :6]).with_monitors(range(4, 20))


def ringing_plant(seed, speakers, mics, sources=1, fs=2000):
    random = np.random.default_rng([SEED, seed])

    def paths(inputs, delay):
        taps = random.standard_normal((mics, inputs, 48)) * np.exp(-np.arange(48) / 6)
        return np.pad(taps / 2, [(0, 0), (0, 0), (delay, 0)])

    return b.Plant(paths(sources, 30), paths(speakers, 3), fs)


def orders_on(plant, engine=RUN_UP, seconds=30, rpm=None, **options):
    graph = system(b.EngineOrders(plant.model, engine.orders, **options), engine, plant, rpm=rpm)
    return evaluate(graph, seconds=seconds, wiener=False)


@measured
@pytest.mark.parametrize("seed", range(4))
def test_orders_fall_by_24_db_in_the_measured_room_and_pulses_with_jitter_lose_under_2(seed):
    plant, speed = listening_room(seed), np.linspace(1200, 4500, 30 * 48_000)
    exact = orders_on(plant)
    pulses = b.Crankshaft(60, 2, jitter=0.03).process(speed, fs=48_000, seed=seed)
    counted = orders_on(plant, rpm=b.Tachometer(teeth=60, missing=2).process(pulses, fs=48_000)[::40])
    print(exact, counted)
    assert exact.nmse_db < -24
    assert exact.worst_second_db < 0.5
    assert counted.nmse_db < exact.nmse_db + 2
    assert (exact.by_microphone.shape, exact.by_monitor.shape) == ((4,), (16,))


@pytest.mark.parametrize("seed", range(10))
def test_any_orders_fall_on_any_plant_and_a_wrong_model_does_no_harm(seed):
    random = np.random.default_rng([SEED, seed])
    speakers = random.integers(1, 4)
    plant = ringing_plant(seed, speakers, random.integers(1, speakers + 1)).but(snr_db=50)
    orders = random.choice(np.arange(1, 8, 0.5), random.integers(1, 6), replace=False)
    engine = b.Engine(*random.uniform(700, 5000, 2), 30, orders, 10 ** random.uniform(-4, 3), rumble=0)
    right = orders_on(plant, engine, 12)
    wrong = orders_on(plant.with_model_error(*[(-1, 0), (0.3, 0), (1, 4)][seed % 3]), engine, 12)
    print(right, wrong)
    assert right.nmse_db < -15
    assert max(right.worst_second_db, wrong.worst_second_db) < 3


def test_an_order_out_of_reach_is_left_alone_and_another_gets_its_target():
    woofer = fir(scipy.signal.firwin(101, 90, pass_zero=False, fs=2000), scipy.signal.unit_impulse(110, 2))
    plant, engine = b.Plant([0, 0, 0, 0.5], woofer, 2000), b.Engine(3000, 3000, 1, [0.5, 4, 6, 25], rumble=0)
    graph = system(b.EngineOrders(woofer, engine.orders, targets={6: 0.05}), engine, plant)
    found = simulate(graph, seconds=8, record=["d", "e", "y", "rpm"])
    before, after, drive = (order_levels(found[name], found["rpm"], 2000, engine.orders)[1][-1] for name in "dey")
    assert before[0] == pytest.approx(20 * np.log10(0.5 * 0.1 * 2 / np.linalg.norm(1 / engine.orders)), abs=0.01)
    assert (after[0], after[2]) == pytest.approx((before[0], 20 * np.log10(0.05)), abs=0.2)
    assert drive[0] < before[0] - 20
    assert after[1] < before[1] - 30
    assert np.isnan(after[3])
    assert len(plot_orders({"before": found["d"], "after": found["e"]}, found["rpm"], 2000, [4, 6]).axes) == 2


@needs("gcc")
def test_orders_on_the_cabin_export_in_under_1500_operations(tmp_path):
    cabin = b.named_plant("cabin")
    assert orders_on(cabin).nmse_db < -20
    found = simulate(system(b.EngineOrders(cabin.model, [2, 4, 6]), RUN_UP, cabin), seconds=2, record=["rpm", "e"])
    exported = export(b.EngineOrders(cabin.model, [2, 4, 6]), tmp_path, cabin.fs, inputs=dict(found))
    print(exported, exported.costs[-2])
    assert exported.costs[-2]["worst_operations"] < 1500
    assert orders_on(cabin, seconds=5).nmse_db == pytest.approx(
        evaluate(system(exported.block, RUN_UP, cabin), seconds=5, wiener=False).nmse_db, abs=0.5
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_tachometer_follows_any_wheel_and_any_pulses(seed):
    random, fs = np.random.default_rng([SEED, seed]), 48_000
    teeth, missing = [(60, 2), (36, 1), (12, 1), (4, 0), (1, 0), (24, 0)][seed % 6]
    speed = np.linspace(*random.uniform(1500, 4500, 2), 5 * fs)
    place = (np.cumsum(speed) * teeth / 60 / fs + random.uniform(0, teeth)) % teeth
    wave = np.sin(2 * np.pi * place) * (place < teeth - missing)
    pulses = (wave if seed % 2 else wave > 0.1) + random.normal(0, 0.01, len(wave)) + random.uniform(-5, 5)
    stopped = np.append(pulses, np.full(fs, pulses[-1]))
    found = b.Tachometer(teeth, missing).process(10 ** random.uniform(-3, 3) * stopped, fs=fs)
    error = (found[: len(speed)] - speed)[fs:]
    assert abs(error / speed[fs:]).max() < 0.01
    assert np.ptp(np.cumsum(error)) / 60 / fs < 0.02  # turns
    assert found[-1] == 0


def test_monitors_and_each_microphone_are_scored_as_convolution_has_them():
    whole, x = ringing_plant(0, 2, 5), noise(6000)
    plant, gains = whole.with_monitors([4, 1]).with_latency(1), np.array([0.3, -0.2])
    result = evaluate(system(b.FIR(gains[:, None]), x, plant), wiener=False)
    d = np.array([fir(path[0], x) for path in whole.primary])
    e = d - [fir(np.append(0, gains @ paths), x) for paths in whole.secondary]
    each = [db(*pair) for pair in zip(e[:, 4000:], d[:, 4000:], strict=True)]
    assert_allclose([*result.by_microphone, *result.by_monitor], np.take(each, [0, 2, 3, 4, 1]), atol=1e-6)
    assert result.monitors_db == pytest.approx(db(e[[4, 1], 4000:], d[[4, 1], 4000:]))
    assert not plant.measured().monitors
    g = Graph(plant.fs)
    g.x, g.y = b.NoiseSource(x), b.FIR(gains[:, None])(g.x)
    g.heard, g.d, g.e = plant(g.x, g.y)
    assert evaluate(g, wiener=False).monitors_db == pytest.approx(result.monitors_db)


@measured
@pytest.mark.parametrize(
    "seed", [pytest.param(0, marks=pytest.mark.slow), *(pytest.param(k, marks=pytest.mark.long) for k in (1, 2))]
)
def test_virtual_sensing_comes_within_3_db_of_microphones_at_the_monitors(seed):
    plant, ears = listening_room(seed, sources=1 + seed % 2), [3, 9]
    rumble = b.WhiteNoise(0.1, plant.sources if plant.sources > 1 else None)
    direct = evaluate(system("fd-fxlms", rumble, plant.at_monitors(ears), taps=128), seconds=90, wiener=False)
    controller = virtual_sensing("fd-fxlms", rumble, plant, ears, taps=128)
    virtual = evaluate(system(controller, rumble, plant), seconds=90, wiener=False)
    print(direct.by_microphone, virtual.by_monitor[ears])
    assert direct.nmse_db < -1
    assert (virtual.by_monitor[ears] < direct.by_microphone + 3).all()


@pytest.mark.parametrize("kind", ["wave", "ray_traced"])
def test_a_room_with_several_of_each_has_the_paths_of_rooms_with_one(kind):
    points = [(0.2 + 0.25 * k, 0.3 + 0.06 * k, 0.6) for k in range(7)]
    room = replace(b.DAMPED_ROOM, sources=points[:2], speakers=points[2:4], mics=points[4:6], monitors=points[6:])
    options = {"fs": 2000, "spacing": 0.1, "seconds": 0.1} if kind == "wave" else {"fs": 8000}
    plant = getattr(room, kind)(**options)
    one = getattr(replace(b.DAMPED_ROOM, source=points[1], speaker=points[2], mic=points[6]), kind)(**options)
    assert (plant.channels, plant.monitors) == ((2, 2, 2), 1)
    for several, single in ((plant.monitor_primary[0, 1], one.primary), (plant.monitor_secondary[0, 0], one.secondary)):
        if kind == "wave":
            assert_allclose(several, single, atol=1e-12)
        assert onsets(several) == pytest.approx(onsets(single), abs=2)  # the rays' tail is random
    with pytest.raises(AntiphaseError, match=r"monitor at .* outside"):
        replace(room, monitors=[(9, 9, 9)])


@pytest.mark.long
def test_the_quiet_zone_in_a_reverberant_room_is_about_a_tenth_of_a_wavelength_across():
    corners, sizes = ((0, 0), (3.1, 0.2), (2.9, 2.4), (0.1, 2.2)), []
    fields = []
    room = b.Room(corners, 1.9, (0.3, 0.4, 0.3), (2.7, 0.5, 1.6), (1.33, 1.43, 0.93), material=b.Material(0.1))
    plant = room.wave(2000, seconds=0.5)
    for hertz in np.random.default_rng(SEED).uniform(280, 340, 12):
        primary, secondary = (
            scipy.signal.freqz(h, worN=[hertz], fs=2000)[1][0] for h in (plant.primary, plant.secondary)
        )
        turns = np.exp(-2j * np.pi * hertz / 2000 * np.arange(2))
        weights = np.linalg.solve([turns.real, turns.imag], [(primary / secondary).real, (primary / secondary).imag])
        zone = evaluate(system(b.FIR(weights), b.Tone(hertz), plant), seconds=3, wiener=False).quiet_zone(db=10)
        sizes.append(zone.diameter * hertz / 343)
        fields.append(zone.powers)
    averaged = replace(zone, powers=np.sum(fields, axis=0)).diameter * 310 / 343
    print(np.sort(sizes).round(2), averaged)
    assert 0.04 < averaged < 0.2
    assert zone.rows()[0]["length_m"] >= zone.diameter


def music(samples, seed=5, channels=()):
    random = np.random.default_rng([SEED, seed])
    notes = np.repeat(random.uniform(0.02, 0.2, (samples // 1000 + 1, 3, *channels)), 1000, axis=0)[:samples]
    return np.sin(2 * np.pi * np.cumsum(notes, axis=0)).sum(axis=1) + random.normal(0, 0.3, (samples, *channels))


@pytest.mark.parametrize("name", ["self-tuning", "fd-fxlms"])
@pytest.mark.parametrize(
    "flaw", ["realistic", "wrong model", "feedback", pytest.param("stereo", marks=pytest.mark.slow)]
)
def test_playback_10_db_above_the_noise_changes_its_figure_by_under_2_db(name, flaw):
    duct = b.named_plant("duct").realistic().but(drive_limit=np.inf)
    plant = {
        "realistic": duct,
        "wrong model": duct.with_model_error(0.8, 0.3),
        "feedback": duct.but(feedback=0.3 * np.pad(duct.secondary, (20, 0))),
        "stereo": ringing_plant(1, 2, 2).realistic().but(drive_limit=np.inf),
    }[flaw]
    x = b.AirConditioner().process(fs=plant.fs, samples=round(15 * plant.fs), seed=SEED)
    wanted = music(len(x), channels=(2,) if flaw == "stereo" else ())
    heard = filtered(plant.secondary, wanted)
    wanted *= 10**0.5 * plant.disturbance(x).std() / heard.std()
    without, under = (evaluate(system(name, x, plant, playback=p, taps=256), wiener=False) for p in (None, wanted))
    print(without.nmse_db, "dB", under.nmse_db, under.playback_harm_db)
    assert under.nmse_db < without.nmse_db + 2
    assert under.worst_second_db < 1
    assert under.playback_harm_db < -30


def test_music_in_a_users_graph_is_no_noise_and_what_a_controller_does_to_it_is_scored(tmp_path):
    def graph(song, leak=0.0):
        g = Graph(TOY.fs)
        g.x, g.song = b.WhiteNoise(0.1), b.NoiseSource(song)
        g.y = b.FxNLMS(TOY.model, 32, 0.1)(g.x, g.e + b.FIR(TOY.model)(g.song)) if not leak else leak * g.song
        g.e = b.ErrorMic(1e-3)(b.PrimaryPath(TOY.primary)(g.x), b.SecondaryPath(TOY.secondary)(g.y + g.song))
        return g

    song = music(20_000)
    assert evaluate(graph(song)).nmse_db == pytest.approx(evaluate(graph(0 * song)).nmse_db, abs=0.01)
    assert evaluate(graph(song, leak=-0.1)).playback_harm_db == pytest.approx(-20, abs=0.5)
    soundfile.write(tmp_path / "song.wav", 0.1 * music(20_000, channels=(2,)), 4000)
    assert run(noise(20_000), tmp_path / "out", "fxnlms", TOY, playback=tmp_path / "song.wav").nmse_db < -15


def sensors(seed, count, samples=24_000):
    """Each hears some of five sources, with a hiss. The first hears the disturbance itself, too late."""
    random = np.random.default_rng([SEED, seed])
    sources = random.standard_normal((5, samples)) * random.uniform(0.3, 1, (5, 1))
    d = sum(fir(np.append(np.zeros(14), random.standard_normal(4)), source) for source in sources)
    heard = random.standard_normal((count, 5)) * (random.random((count, 5)) < 0.5) @ sources
    x = np.array([np.roll(one, random.integers(0, 14)) for one in heard]) + random.normal(0, 0.1, (count, samples))
    x[0] = np.roll(d, 3)
    return (x * 10 ** random.uniform(-3, 3, (count, 1))).T, d


@pytest.mark.parametrize(("seed", "count"), [(0, 7), *(pytest.param(k, 12, marks=pytest.mark.slow) for k in (1, 2, 3))])
def test_the_chosen_references_do_as_well_as_those_of_an_exhaustive_search(seed, count):
    (x, d), secondary, taps = sensors(seed, count), np.array([0, 0, 1, 0.4]), 24
    found = choose_references(b.Pair(x, d), b.Plant(None, secondary, 2000), count=4, taps=taps)
    lagged = np.hstack([scipy.linalg.toeplitz(fir(secondary, one / one.std()), np.zeros(taps)) for one in x.T])
    fit, test = (
        (lagged[part].T @ lagged[part], d[part] @ lagged[part]) for part in (slice(16_000), slice(16_000, None))
    )

    def figure(chosen):
        own = (taps * np.array(chosen)[:, None] + np.arange(taps)).ravel()
        w = np.linalg.solve(fit[0][np.ix_(own, own)], fit[1][own])
        return 10 * np.log10(1 - w @ (2 * test[1][own] - test[0][np.ix_(own, own)] @ w) / (d[16_000:] @ d[16_000:]))

    assert figure(found.chosen) < min(map(figure, itertools.combinations(range(count), 4))) + 0.5
    assert found.reductions_db[-1] == pytest.approx(figure(found.chosen), abs=0.1)
    assert found.chosen[0] != 0
    assert (len(found.rows()), len(found.plot().axes)) == (4, 1)


@pytest.mark.slow
def test_the_room_papers_bank_holds_its_choice_while_one_machine_runs():
    plant = b.named_plant("machine-room")
    model = train("vmd-gbdt", b.machine_noises(plant.fs, 15, seed=SEED), plant)
    for seed in range(SEED + 101, SEED + 104):
        turns = b.taking_turns(b.machine_noises(plant.fs, 8, seed=seed), plant.fs, 8)
        found = simulate(system("vmd-gbdt", turns, plant, trained=model), record=["d", "e"])
        e, d = (np.square(found[name]).reshape(4, 80, -1).sum(axis=2)[:, 10:70] for name in "ed")  # once it is up
        assert (10 * np.log10(e.max(axis=1) / np.median(e, axis=1)) < 6).all()
        assert 10 * np.log10(e.sum() / d.sum()) < -27
