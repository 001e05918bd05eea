"""Machine code on disk.

numba caches only functions in real files, so each loop is written to a folder named by the hash of everything it
depends on. A lock keeps two processes from filling one entry at once, and an entry whose checksum fails is rebuilt.
"""

from __future__ import annotations

import functools
import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import rocket_fft
from filelock import FileLock

from ..storage import cache_folder
from .functions import OPTIONS, digest

_loaded: dict[str, Callable[..., int]] = {}
_compilations = 0


def compilations() -> int:
    """How many loops this process has compiled, as opposed to found in the cache."""
    return _compilations


@functools.cache
def _environment() -> str:
    own_code = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = [module.__version__ for module in (numba, np, rocket_fft)]
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    return digest(own_code, versions, sys.version, processor)


def load(source: str, fingerprint: str, namespace: Callable[[], dict[str, Any]]) -> Callable[..., int]:
    """Compile ``loop``, a function of three integers that ``source`` defines, or find it compiled."""
    key = digest(source, fingerprint, _environment())
    if key not in _loaded:
        folder = cache_folder("compiled") / key
        with FileLock(folder.with_suffix(".lock")):
            _loaded[key] = _load_entry(folder, source, namespace())
    return _loaded[key]


def _load_entry(folder: Path, source: str, namespace: dict[str, Any]) -> Callable[..., int]:
    global _compilations
    path, seal = folder / "loop.py", folder / "checksum"
    if not (seal.is_file() and seal.read_bytes() == _checksum(folder)):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        path.write_text(source, encoding="utf-8")
    module = sys.modules[f"antiphase_loop_{folder.name}"] = ModuleType(f"antiphase_loop_{folder.name}")
    vars(module).update(namespace)
    exec(compile(source, path, "exec"), vars(module))
    # NUMBA_CACHE_DIR would move the machine code out of the folder that the checksum covers.
    elsewhere, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""  # type: ignore[attr-defined]
    try:
        loop = numba.njit(module.loop, cache=True, nogil=True, **OPTIONS)
    finally:
        numba.config.CACHE_DIR = elsewhere  # type: ignore[attr-defined]
    loop.compile((numba.int64,) * 3)
    loop.disable_compile()
    if loop.stats.cache_misses:
        _compilations += 1
        seal.write_bytes(_checksum(folder))
    return loop


def _checksum(folder: Path) -> bytes:
    total = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != "checksum":
            total.update(path.name.encode() + path.read_bytes())
    return total.hexdigest().encode()
