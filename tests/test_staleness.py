"""Nothing that was computed for other code or other values is ever taken for the answer."""

import json
import os
import threading

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from support import TOY, P, S, loop_graph, noise, python

from antiphase import blocks as b
from antiphase.graphs import Graph, replace, system
from antiphase.runtime import GraphError, Simulation, Wiring
from antiphase.runtime.storage import code, fingerprint
from antiphase.studies import sweep

X = noise(3000)
HELPERS = "GAIN = 1.0\ndef f():\n    return 1.0\ndef late():\n    return 1.0\n"
SWEEP = """
import json
import numpy as np
import helpers
from antiphase import blocks as b
from antiphase.runtime import PythonBlock, Sample, derived
from antiphase.studies import sweep

class Scale(PythonBlock):
    read: float = derived()

    @property
    def own(self):
        return 1.00

    @staticmethod
    def fixed():
        return 1.000

    def setup(self, context):
        self.read = float(np.loadtxt("gain.txt"))

    def output(self, x: Sample) -> Sample:
        from helpers import late

        return 0.5 * x * helpers.f() * helpers.GAIN * self.own * self.fixed() * self.read * late()

said, x = [], np.random.default_rng(0).normal(size=300)
table = sweep(Scale(), x, {}, b.Plant([1.0], [1.0], 4000, taps=2), out="out", workers=1, announce=said.append)
print(json.dumps([table.rows[0]["nmse_db"], "Resuming" in str(said)]))
"""
EDITS = [
    ("helpers.py", "def f():\n    return 1.0", "def f():\n    return 1.1"),
    ("helpers.py", "GAIN = 1.0", "GAIN = 1.1"),
    ("helpers.py", "late():\n    return 1.0", "late():\n    return 1.1"),
    ("study.py", "return 1.00\n", "return 1.1\n"),
    ("study.py", "return 1.000", "return 1.1"),
    ("gain.txt", "1.0", "1.1"),
]


@pytest.mark.slow
def test_a_sweep_resumes_only_while_nothing_that_it_reaches_is_edited(tmp_path):
    for name, text in {"helpers.py": HELPERS, "study.py": SWEEP, "gain.txt": "1.0"}.items():
        (tmp_path / name).write_text(text)

    def run():
        return json.loads(python("-B", "study.py", cwd=tmp_path))

    assert [run()[1], run()[1]] == [False, True]
    for count, (name, old, new) in enumerate(EDITS, 1):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        assert run() == [pytest.approx(20 * np.log10(1 - 0.5 * 1.1**count), abs=0.01), False], new


class Shaped(Wiring):
    shape: object = np.tanh
    extra: object = None

    def wire(self, g, x):
        return self.shape(b.Delay(3)(x))


def test_functions_are_told_apart_and_what_has_no_fingerprint_runs_again(tmp_path):
    rows = sweep(Shaped(), 10 * X, {"shape": [np.tanh, np.sin, np.cos]}, TOY, out=tmp_path, workers=1).rows
    assert len({row["nmse_db"] for row in rows}) == 3
    assert fingerprint.fingerprint([1, threading.Lock()]) is None
    assert fingerprint.fingerprint(lambda: 1) != fingerprint.fingerprint(lambda: 2)
    assert fingerprint.fingerprint({1, "a"}, np.arange(3)) == fingerprint.fingerprint({"a", 1}, np.arange(3))


def test_a_function_may_close_over_a_variable_that_has_no_value():
    def made(gain):
        if gain:
            scale = 2 * gain
        return lambda x: scale * x if gain else x

    assert len({fingerprint.fingerprint(made(gain)) for gain in (0, 0, 1)} - {None}) == 2


def test_a_default_model_is_trained_again_after_any_edit_to_antiphase(tmp_path, monkeypatch):
    assert any("analyzers" in file.parts for file in code.own_files())
    monkeypatch.setenv("ANTIPHASE_CACHE", str(tmp_path))
    monkeypatch.setattr(fingerprint, "own_files", lambda: [tmp_path / "vmd.py"])
    said = []
    for text in ("a", "a", "b"):
        (tmp_path / "vmd.py").write_text(text)
        fingerprint.own_code.cache_clear()
        system("wiener", X, TOY, announce=said.append)
    fingerprint.own_code.cache_clear()
    assert ["using the cached" in line for line in said] == [False, True, False]


def test_numpy_in_the_users_own_site_is_still_a_library(tmp_path):
    (site := tmp_path / "site").symlink_to(os.path.dirname(np.__path__[0]))
    check = "import numpy, antiphase.runtime.storage.code as c; print(numpy.__file__, c.is_library('numpy.linalg'))"
    file, answer = python("-c", check, env=os.environ | {"PYTHONPATH": str(site)}).split()
    assert (file.startswith(str(site)), answer) == (True, "True")


def saved_graph(folder, sound="a.wav", band=(50, 1000), path=S, signs="+-"):
    g = Graph(4000)
    g.x = b.NoiseSource(folder / sound, band)
    g.y = b.FxNLMS(S, 8)(g.x, g.e)
    g.anti = b.SecondaryPath(path)(g.y)
    g.e = b.Add(signs)(b.PrimaryPath(P)(g.x), g.anti)
    return g


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"path": -S}, "anti.response"),
        ({"sound": "other.wav"}, "x.sound"),
        ({"signs": "++"}, "e.signs"),
        ({"band": (50, 900)}, "x.band"),
    ],
)
def test_resume_names_any_difference_unless_it_is_allowed(change, named, tmp_path):
    for name, sound in {"a.wav": X, "moved.wav": X, "other.wav": X[::-1]}.items():
        soundfile.write(tmp_path / name, sound, 4000)
    simulation = Simulation(saved_graph(tmp_path))
    simulation.advance(samples=2000)
    simulation.save(tmp_path)
    block, parameter = named.split(".")
    with pytest.raises(GraphError, match=rf"'{block}' differs in its {parameter}.*allow=\['{named}'\]"):
        Simulation.resume(saved_graph(tmp_path, **change), tmp_path)
    for allow in ([block], True):
        resumed = Simulation.resume(saved_graph(tmp_path, **change), tmp_path, allow=allow)
        assert_allclose(resumed.state("y")["w"], simulation.state("y")["w"])
    assert Simulation.resume(saved_graph(tmp_path, "moved.wav", path=S * (1 + 1e-13)), tmp_path).position == 2000


def test_resume_notices_what_replace_changed_inside_a_built_in_wiring(tmp_path):
    graph = loop_graph(b.FxNLMS(S, 8), X)
    Simulation(graph).save(tmp_path)
    with pytest.raises(GraphError, match="y.xf"):
        Simulation.resume(replace(graph, {"y.xf.response": -S}), tmp_path)


def test_a_checkpoint_holds_what_was_heard_and_no_scratch_space(tmp_path):
    g = Graph(4000)
    g.y = b.FIR(noise(3000))(b.NoiseSource(np.tile(X, 2)))
    simulation = Simulation(g)
    simulation.advance(samples=3500)
    state = simulation.state("y")
    assert list(state) == ["convolver.past"]
    assert_allclose(state["convolver.past"][:, 0], np.tile(X, 2)[3499:499:-1], atol=1e-12)
    simulation.save(tmp_path)
    assert_allclose(Simulation.resume(g, tmp_path).advance()["y"], simulation.advance()["y"], atol=1e-12)


def test_a_step_can_be_set_on_a_system_that_chose_its_own_and_its_state_is_seen():
    simulation = Simulation(system("fxnlms", X, TOY))
    simulation.advance(samples=1000)
    learned = simulation.state("y")["w"]
    simulation.set({"y.step": 0.0})
    simulation.advance(samples=100)
    assert learned.any()
    assert_allclose(simulation.state("y")["w"], learned)
    assert any(name.endswith(".w") for name in Simulation(system("self-tuning", X, TOY)).state("y"))
