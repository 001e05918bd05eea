"""Many jobs at once: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import ctypes
import io
import itertools
import platform
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import joblib
from threadpoolctl import threadpool_limits

from ..runtime import AntiphaseError, require
from ..runtime.errors import is_ours
from ..runtime.storage.code import is_library

DESERTED_SECONDS, POLL_SECONDS = 60.0, 0.05
KEPT_MEMORY = {-1: 2**28, -3: 2**25}  # bytes, for glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
Job = Any  # something that can be called with no arguments
_packing = threading.Lock()  # cloudpickle has one list of the modules that travel whole


def check_workers(workers: int | None) -> None:
    require(workers is None or workers >= 1, "it needs at least one worker.")


def on_cores(jobs: Mapping[int, Job], workers: int | None) -> Iterator[tuple[int, Any]]:
    """Each job's key and result, as it finishes."""
    warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one whose memory has grown, and goes on
    workers = min(workers or joblib.cpu_count(), len(jobs))
    calls = (joblib.delayed(_do)(key, job if workers == 1 else _packed(job)) for key, job in jobs.items())
    return joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(calls)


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
                client.submit(_do_on_dask, key, _packed(portable(job)), pure=False)
                for key, job in itertools.islice(pending, count)
            ]

        running = as_completed(submit(ahead), loop=client.loop)
        deserted = time.monotonic() + DESERTED_SECONDS
        while not running.is_empty():
            if running.has_ready():
                yield next(running).result()
                running.update(submit(1))
                continue
            time.sleep(POLL_SECONDS)
            deserted = time.monotonic() + DESERTED_SECONDS if client.nthreads() else deserted
            require(
                time.monotonic() < deserted,
                f"the cluster at {scheduler} has had no workers for {DESERTED_SECONDS:g} s. Start some, and run again.",
            )


def _do(key: int, job: Job | bytes) -> tuple[int, Any]:
    work = cloudpickle.loads(job) if isinstance(job, bytes) else job
    with threadpool_limits(1):  # the same sums in the same order, wherever it runs
        return key, work()


def _do_on_dask(key: int, job: bytes) -> tuple[int, Any]:
    """Dask has glibc hand each freed array back to the system, and fetching it again takes as long as a run's sums."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in KEPT_MEMORY.items():
            ctypes.CDLL(None).mallopt(option, size)
    return _do(key, job)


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


def _packed(job: Job) -> bytes:
    pickler = _WithUsersCode(file := io.BytesIO())
    with _packing:
        try:
            pickler.dump(job)
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()
