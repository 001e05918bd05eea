"""What is compiled again, and what is not. Each case is a new process with a cache of its own."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python

SCRIPT = """
import sys
import helper
import numpy as np
from antiphase.runtime import Array, Block, Sample, state
from antiphase.runtime.compiler.entries import compilations

class Scale(Block):
    step: float
    taps: int
    w: Array = state()

    def setup(self, context):
        self.w = np.ones(self.taps)

    def output(self, x: Sample) -> Sample:
        return self.step * len(self.w) * helper.shape(x)

print(Scale(float(sys.argv[1]), int(sys.argv[2])).process([1.0])[0], compilations())
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("GAIN = 2.0\ndef shape(x):\n    return GAIN * x\n")

    def run(step=1, taps=1):
        environment = os.environ | {"ANTIPHASE_CACHE": str(tmp_path / "cache")}
        value, count = python("-B", "script.py", step, taps, cwd=tmp_path, env=environment).split()
        return float(value), int(count)

    return run


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_second_process_and_new_parameters_compile_nothing(start, tmp_path):
    assert start()[1] > 0
    assert list(tmp_path.glob("cache/compiled/*/entry.json"))
    assert start() == (2, 0)
    assert start(step=0.5, taps=7) == (7, 0)


SYSTEM = """
from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.runtime import simulate
from antiphase.runtime.compiler.entries import compilations
print(simulate(system("fxap", b.WhiteNoise(), taps=16), samples=2000)["e"][-1], end=" ")
print(simulate(system("fxnlms", b.WhiteNoise(), taps=16), samples=2000)["e"][-1], compilations())
"""


def test_blocks_that_call_helpers_transforms_and_solvers_are_kept_too():
    first, second = (python("-c", SYSTEM).split() for _ in range(2))
    assert second == [*first[:2], "0"]


SHARED = """
import numpy as np
from mine import Twice
from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import simulate
from antiphase.runtime.compiler.entries import compilations
from antiphase.runtime.engine import workshop

def finished(entries, start=workshop._started):
    process = start(entries)
    assert process.wait() == 0
    return process

workshop._started, workshop._spare_cores, workshop.ENTRIES_FOR_EACH = finished, lambda: 1, 1
g = Graph(100)
g.y = b.Delay(1)(0.5 * Twice()(b.NoiseSource(np.arange(3.0))))
print(*simulate(g)["y"], compilations())
"""
MINE = """
from antiphase.runtime import Block, Sample
open("imports", "a").write("once")
class Twice(Block):
    def output(self, x: Sample) -> Sample:
        return 2 * x
"""


def test_a_spare_core_compiles_the_built_in_blocks_and_never_imports_a_users_module(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHASE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "script.py").write_text(SHARED)
    assert python("script.py", cwd=tmp_path).split() == ["0.0", "0.0", "1.0", "2"]  # its own block, and the loop
    assert (tmp_path / "imports").read_text() == "once"


def test_an_edit_to_a_block_a_helper_or_a_constant_recompiles(start, tmp_path):
    start()
    edit(tmp_path / "script.py", "return self.step", "return 10 * self.step")
    assert start() == (20, 1)
    edit(tmp_path / "helper.py", "GAIN * x", "GAIN + x")
    assert start() == (30, 1)
    edit(tmp_path / "helper.py", "2.0", "4.0")
    assert start() == (50, 1)


@pytest.mark.parametrize(
    ("helper", "old", "new"),
    [
        ("import numba\n@numba.vectorize\ndef shape(x):\n    return 2.0 * x\n", "2.0", "4.0"),
        ("import enum\nclass K(enum.IntEnum):\n    A = 2\ndef shape(x):\n    return K.A.value * x\n", "= 2", "= 4"),
        ("class K:\n    A = 2\ndef shape(x):\n    return K.A * x\n", "= 2", "= 4"),
    ],
    ids=["vectorize", "enum", "class"],
)
def test_an_edit_behind_a_decorator_or_in_a_class_recompiles(start, tmp_path, helper, old, new):
    (tmp_path / "helper.py").write_text(helper)
    assert start()[0] == 2
    edit(tmp_path / "helper.py", old, new)
    assert start() == (4, 1)


def test_a_cache_that_cannot_be_written_is_no_obstacle(start, tmp_path):
    start()
    for lock in tmp_path.glob("cache/compiled/*.lock"):  # permissions would not stop root
        lock.unlink()
    for entry in tmp_path.glob("cache/compiled/*"):
        entry.with_suffix(".lock").mkdir()
    assert start() == (2, 0)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file, so that no folder can be made")
    assert start()[0] == 2


@pytest.mark.slow
def test_racing_processes_and_damaged_entries_do_no_harm(start, tmp_path):
    with ThreadPoolExecutor() as pool:
        assert [value for value, _ in pool.map(start, [1, 2])] == [2, 4]
    for pattern in ("*.safetensors", "entry.json"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:40])
        assert start()[0] == 2
    assert start() == (2, 0)


def test_a_users_own_numba_code_compiles_after_a_block_did(tmp_path):
    code = "import numba, numpy as np\nfrom antiphase import blocks as b\nb.Normalise().process(np.ones((2, 4)))\n"
    code += "print(numba.njit(lambda n: np.zeros(n).copy().size)(3))"
    assert python("-c", code, env=os.environ | {"ANTIPHASE_CACHE": str(tmp_path)}).strip() == "3"
