"""Compiling on the spare cores. Other processes put built-in blocks into the cache while this one works on the rest.

An entry is stored under a fingerprint of what was compiled, so a process that fails costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from ..compiler.entries import Entry
from ..compiler.functions import Functions
from ..compiler.image import Image

ENTRIES_FOR_EACH = 6  # fewer take less time than a process takes to start
MOST_PROCESSES = 3
SENT_FROM = ("antiphase", "numpy", "builtins")


class _BuiltInsOnly(pickle.Pickler):
    """Another process must never import a user's module, because that would run it again."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__.partition(".")[0] not in SENT_FROM:
            raise pickle.PicklingError
        return NotImplemented


def _spare_cores() -> int:
    """None in a worker of a sweep, or where Python is embedded in another program."""
    if os.environ.get("OMP_NUM_THREADS") == "1" or not Path(sys.executable or "").name.startswith("python"):
        return 0
    import joblib

    return joblib.cpu_count() - 1


@contextlib.contextmanager
def shared_out(missing: list[Entry]) -> Iterator[None]:
    """Each process takes the first entry that no other has. With the largest first, they all end together."""
    count = min(len(missing) // ENTRIES_FOR_EACH, MOST_PROCESSES)
    count, processes = count and min(count, _spare_cores()), []
    try:
        for _ in range(count):
            with contextlib.suppress(OSError):
                processes.append(_started(missing))
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _started(entries: list[Entry]) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as orders:
        for entry in entries:
            start = orders.tell()
            try:
                _BuiltInsOnly(orders, pickle.HIGHEST_PROTOCOL).dump((entry.source, entry.image.owner))
            except (pickle.PicklingError, TypeError, AttributeError):
                orders.truncate(orders.seek(start))
        orders.seek(0)
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
        return subprocess.Popen(
            command, stdin=orders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
        )


def serve() -> None:
    functions = Functions()
    with contextlib.suppress(EOFError):
        while True:
            source, owner = pickle.load(sys.stdin.buffer)
            Entry(source, Image(owner, functions)).make_unless_taken()
