"""Many jobs at once: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import gc
import io
import itertools
import platform
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

from ..runtime import AntiphaseError, require
from ..runtime.errors import is_ours
from ..runtime.storage.code import is_library

DESERTED_SECONDS, POLL_SECONDS, IDLE_SECONDS = 60.0, 0.05, 300.0
BATCH_SECONDS, BATCHES_LEFT = 1.0, 6  # at most, and at least: near the end they shrink
OBJECTS_A_COLLECTION = 100_000  # at Python's own pace, a fifth of a worker's start goes on looking for garbage
KEPT_MEMORY = {-1: 2**28, -3: 2**25}  # bytes, for glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
Job = Any  # something that can be called with no arguments
_packing = threading.Lock()  # cloudpickle has one list of the modules that travel whole


def check_workers(workers: int | None) -> None:
    require(workers is None or workers >= 1, "it needs at least one worker.")


def on_cores(jobs: Mapping[int, Job], workers: int | None) -> Iterator[tuple[int, Any]]:
    """Each job's key and result, as it finishes. This process is one of the workers, so it works while the rest
    start."""
    import joblib

    others = (workers or joblib.cpu_count()) - 1
    waiting, finished = collections.deque(jobs.items()), queue.SimpleQueue[Any]()
    pool = _pool(others) if others else None
    for _ in range(min(others, len(jobs))):
        threading.Thread(target=_keep_busy, args=(pool, _taken(waiting, 1), waiting, finished), daemon=True).start()
    left = len(jobs)
    try:
        while left:
            own = _taken(waiting, 1) if finished.empty() else []
            results = [(key, done_here(job)) for key, job in own] or finished.get()
            if isinstance(results, BaseException):
                raise results
            left -= len(results)
            yield from results
    finally:
        waiting.clear()
        if left and pool:
            _pool.cache_clear()
            pool.shutdown(wait=False, kill_workers=True)


@functools.lru_cache(maxsize=1)
def _pool(count: int) -> Any:
    """Its processes stay for a while, so that the next study finds them started."""
    from joblib.externals import loky

    warnings.filterwarnings("ignore", "A worker stopped")  # one whose memory has grown is replaced
    start = functools.partial(gc.set_threshold, OBJECTS_A_COLLECTION)
    return loky.ProcessPoolExecutor(count, timeout=IDLE_SECONDS, initializer=start, env={"OMP_NUM_THREADS": "1"})


def _taken(waiting: collections.deque[Any], count: int) -> list[tuple[int, Job]]:
    batch = []
    with contextlib.suppress(IndexError):
        for _ in range(count):
            batch.append(waiting.popleft())
    return batch


def _keep_busy(pool: Any, batch: list[tuple[int, Job]], waiting: collections.deque[Any], finished: Any) -> None:
    """Short jobs go in batches, so that what they share travels once and is prepared once."""
    try:
        while batch:
            began = time.monotonic()
            finished.put(pool.submit(_do, _packed(batch)).result())
            pace = (time.monotonic() - began) / len(batch)
            batch = _taken(waiting, max(int(min(BATCH_SECONDS / pace, len(waiting) / BATCHES_LEFT)), 1))
    except BaseException as error:
        finished.put(error)


def on_dask(jobs: Mapping[int, Job], scheduler: str, portable: Callable[[Any], Job]) -> Iterator[tuple[int, Any]]:
    """``portable`` gives a job in a form that needs none of this machine's files."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise AntiphaseError("a cluster needs Dask. Install it with: pip install 'dask[distributed]'") from None
    with Client(scheduler, set_as_default=False) as client:
        pending = iter(jobs.items())
        ahead = 4 * max(sum(client.nthreads().values()), 1)  # keeps the workers busy, and the scheduler's memory small

        def submit(count: int) -> Sequence[Any]:
            return [
                client.submit(_do_on_dask, _packed([(key, portable(job))]), pure=False)
                for key, job in itertools.islice(pending, count)
            ]

        running = as_completed(submit(ahead), loop=client.loop)
        deserted = time.monotonic() + DESERTED_SECONDS
        while not running.is_empty():
            if running.has_ready():
                yield from next(running).result()
                running.update(submit(1))
                continue
            time.sleep(POLL_SECONDS)
            deserted = time.monotonic() + DESERTED_SECONDS if client.nthreads() else deserted
            require(
                time.monotonic() < deserted,
                f"the cluster at {scheduler} has had no workers for {DESERTED_SECONDS:g} s. Start some, and run again.",
            )


def done_here(job: Job) -> Any:
    with _libraries(len(sys.modules)).limit(limits=1):  # the same sums in the same order, wherever it runs
        return job()


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes as long as a short run, so it is done again only after an import."""
    return ThreadpoolController()


def _do(batch: bytes) -> list[tuple[int, Any]]:
    return [(key, done_here(job)) for key, job in cloudpickle.loads(batch)]


def _do_on_dask(batch: bytes) -> list[tuple[int, Any]]:
    """Dask has glibc hand each freed array back to the system, and fetching it again takes as long as a run's sums."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in KEPT_MEMORY.items():
            ctypes.CDLL(None).mallopt(option, size)
    return _do(batch)


class _WithUsersCode(cloudpickle.Pickler):
    """Takes along the code of each of the user's own files that it meets, so that a worker needs only Antiphase."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            is_users = hasattr(sys.modules.get(name), "__file__") and not is_ours(name) and not is_library(name)
            if is_users and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.registered.append(sys.modules[name])
        return super().reducer_override(value)


def _packed(batch: list[tuple[int, Job]]) -> bytes:
    pickler = _WithUsersCode(file := io.BytesIO())
    with _packing:
        try:
            pickler.dump(batch)
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()
