"""The proving ground finds a bad controller, and the supervised ones pass it."""

import csv

import numpy as np
import pytest
from support import P, S, noise

from antiphase import blocks as b
from antiphase.runtime import AntiphaseError
from antiphase.studies import evaluate, prove
from antiphase.studies.proving import noises, plants, scenes

SEED = 77


def bare(model, taps):
    return b.FxNLMS(model, taps, step=0.05)


def supervised(model, taps):
    return b.Supervised(bare(model, taps), model)


@pytest.fixture(scope="module")
def proof():
    return prove(bare, 24, SEED, seconds=6, workers=1)


@pytest.mark.parametrize(
    ("system", "count"),
    [
        ("fxnlms", 24),
        (supervised, 24),
        ("self-tuning", 8),
        pytest.param("fd-fxlms", 8, marks=pytest.mark.long),
        ("asl-fxlms", 16),
    ],
)
def test_a_supervised_system_passes_but_for_a_howl(system, count):
    found = prove(system, count, SEED, seconds=6, workers=1)
    assert not any(trial.diverged for trial in found.trials)
    assert [trial.traits["upset"] for trial in found.failures] in ([], ["more feedback"])  # the manual's known limit
    assert min(trial.nmse_db for trial in found.trials) < -8  # silence would pass too


def test_a_bare_rule_fails_and_the_worst_comes_first(proof):
    assert len(proof.failures) >= 5
    assert all(trial.problem for trial in proof.failures)
    severities = [trial.severity for trial in proof.failures]
    assert severities == sorted(severities, reverse=True)


def test_a_scene_can_be_had_again_from_its_number(proof):
    for trial in [trial for trial in proof.trials if not trial.diverged][:3]:
        assert evaluate(proof.scene(trial.number), wiener=False).nmse_db == pytest.approx(trial.nmse_db)


def test_the_report_has_every_scene_and_plots_the_worst(proof, tmp_path):
    proof.save(tmp_path)
    with open(tmp_path / "proof.csv", encoding="utf-8-sig") as file:
        assert [int(row["scene"]) for row in csv.DictReader(file)] == [trial.number for trial in proof.ranked]
    assert f"Scene {proof.failures[0].number}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_it_names_the_trait_that_the_failures_share():
    def fails_with_few_taps(model, taps):
        return b.Supervised(bare(model, taps), model) if taps > 64 else b.FxLMS(-model, taps, step=1e9)

    found = prove(fails_with_few_taps, 30, SEED, seconds=4, workers=1)
    assert found.shared_traits()[0]["trait"] in ("taps: 32", "taps: 64")


def test_workers_give_what_one_process_gives(proof):
    assert prove(bare, 4, SEED, seconds=6, workers=2).trials[3].row() == proof.trials[3].row()


def test_scenes_cover_every_trait_and_the_users_own():
    scenery = scenes.Scenery(
        1, 0.5, plants=[b.Plant(P, S, 4000, "mine")], recordings={"own": b.NoiseSource(noise(999))}
    )
    drawn = [scenery.scene(number) for number in range(150)]
    seen = {key: {scene.traits[key] for scene in drawn} for key in drawn[0].traits}
    assert seen["plant"] == {*plants.KINDS, "mine"}
    assert seen["noise"] == {*noises.KINDS, "own"}
    assert seen["upset"] == {*scenes.UPSETS, "none"}
    assert set().union(*seen["flaws"]) == set(scenes.FLAWS)
    assert {1000, 48000} < seen["rate"]
    assert np.ptp(np.log10([scene.level for scene in drawn])) > 7.5


@pytest.mark.parametrize("options", [{"scenes": 0}, {"seed": -1}, {"seconds": 0.1}, {"noises": [np.zeros(4000)]}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(AntiphaseError):
        prove("fxnlms", **options)


@pytest.mark.parametrize(
    ("system", "seed", "number"),
    [
        ("fxnlms", 40, 466),
        ("self-tuning", 31, 324),
        ("fxnlms", 40, 362),
        ("self-tuning", 43, 295),
        ("fxnlms", 50, 679),
        ("fxnlms", 50, 460),
        ("self-tuning", 110, 14),
        ("self-tuning", 111, 296),
        ("self-tuning", 111, 3135),
        ("self-tuning", 130, 692),
        ("fxnlms", 111, 192),
        ("fxnlms", 111, 261),
    ],
    ids=[
        "winding up where the loudspeaker is deaf",
        "a tone that hops after a mute",
        "a howl that was taken for noise",
        "a mute that is learned at one tone",
        "harm that was taken for a voice",
        "a faint test that overturned a clear one",
        "a howl that showed in the drive first",
        "a howl's tail in the reference that was taken for noise",
        "a howl's tail in the drive that was taken for its usual size",
        "a howl that an offset hid",
        "an impact that was taken for a voice",
        "harm that was taken for a steady foreign sound",
    ],
)
@pytest.mark.slow
def test_a_scene_that_once_gave_a_bang(system, seed, number):
    result = evaluate(prove(system, 1, seed, workers=1).scene(number), wiener=False)
    assert result.worst_second_db < 3
