"""Several threads, or processes, give what one gives."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import TOY, noise, python

from antiphase import blocks as b
from antiphase.graphs import draw, system
from antiphase.runtime import Simulation
from antiphase.runtime.storage.folders import Stored, load_folder, save_folder
from antiphase.runtime.storage.results import results_folder

IN_A_NEW_PROCESS = """
from concurrent.futures import ThreadPoolExecutor
from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.studies import evaluate

plant = b.Plant([0, 0, 0, 0.9, -0.5], [0, 0.8, 0.3], 4000)
def score(k):
    controller = b.FxNLMS(plant.model, 16, 0.1 + k % 2 / 10)
    return evaluate(system(controller, b.WhiteNoise(0.1), plant), seconds=20).whole_run_db
with ThreadPoolExecutor(4) as pool:
    together = list(pool.map(score, range(8)))
assert together == [score(0), score(1)] * 4
"""


def test_threads_of_a_new_process_compile_load_and_run(tmp_path):
    for _ in range(2):  # with an empty cache, and then from it
        python("-c", IN_A_NEW_PROCESS, env=os.environ | {"ANTIPHASE_CACHE": str(tmp_path)})


def test_a_run_lets_other_threads_work():
    simulation, ticks, is_done = Simulation(system(b.FxRLS(TOY.model, 1536), noise(256), TOY)), [], threading.Event()

    def tick():
        while not is_done.wait(0.001):
            ticks.append(time.monotonic())

    (thread := threading.Thread(target=tick)).start()
    began, _, ended = time.monotonic(), simulation.advance(samples=256), time.monotonic()  # one call of compiled code
    is_done.set()
    thread.join()
    assert any(began + (ended - began) / 3 < one < ended - (ended - began) / 3 for one in ticks)


def test_threads_draw_what_one_draws(tmp_path):
    def drawn(k):
        draw(system("fxnlms", noise(99), TOY), file := tmp_path / f"{k}.{('svg', 'pdf')[k % 2]}")
        return file.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(drawn, range(8))) == [drawn(0), drawn(1)] * 4


def keep_saving(folder, value):
    for round in range(60):
        save_folder(folder, "model", 1, Stored({"value": value}, {"w": np.full(9, value + 10 * (round % 2))}))
        description, arrays = load_folder(folder, "model", 1)
        assert arrays["w"][0] % 10 == description["value"]
        with results_folder(folder / "results") as scratch:
            for name in "abc":
                (scratch / name).write_text(str(value))


def test_processes_that_save_to_one_folder_leave_one_whole_result(tmp_path):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(keep_saving, [(tmp_path, value) for value in range(3)])
    assert len(list(tmp_path.glob("model*"))) == 2
    assert len({file.read_text() for file in (tmp_path / "results").glob("[abc]*")}) == 1
    assert sorted(file.name for file in (tmp_path / "results").iterdir()) == [".antiphase.json", *"abc"]
