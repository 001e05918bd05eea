"""Entries: the machine code that calls one method of one block. Each is compiled once, and kept on disk."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

import numba
import numpy as np
import rocket_fft

from ..storage.cache import Cache
from ..storage.fingerprint import fingerprint
from ..storage.folders import Stored
from . import internals
from .forms import OPTIONS
from .functions import UNIQUE, key_of
from .image import Image

_loaded: dict[tuple[str, str], tuple[int, Any]] = {}
_compilations = 0


def compilations() -> int:
    """How many entries this process has compiled, as opposed to found in the cache."""
    return _compilations


@functools.cache
def _environment() -> str | None:
    folder = Path(__file__).parent
    own = [path.read_bytes() for path in (*sorted(folder.glob("*.py")), folder.parent / "language" / "integers.py")]
    return fingerprint(own, numba, np, rocket_fft, sys.version, internals.processor())


def entry_address(source: str, image: Image, namespace: dict[str, Any]) -> int:
    """``source`` defines ``entry(s)``, where ``s`` is the image's owner, and returns an integer."""
    if (source, image.key) not in _loaded:
        made: list[internals.MachineCode] = []

        def build() -> Stored:
            made.append(_compiled(source, image, namespace))
            content = {"object": np.frombuffer(made[0].content, np.uint8)}
            return Stored({"environments": made[0].environments}, content if made[0].portable else {})

        key = key_of(source, image.key, _environment())
        found = Cache.named("compiled").fetch(None if key.startswith(UNIQUE) else key, build)
        if not (made or found.arrays):  # another process found that it cannot be stored
            build()
        if not made:
            made.append(
                internals.MachineCode(found.arrays["object"].tobytes(), found.description["environments"], True)
            )
        _loaded[source, image.key] = internals.load(made[0])
    return _loaded[source, image.key][0]


def _compiled(source: str, image: Image, namespace: dict[str, Any]) -> internals.MachineCode:
    global _compilations
    _compilations += 1
    scope = namespace | {"__name__": __name__}
    exec(compile(source, "<antiphase entry>", "exec"), scope)
    return internals.machine_code(numba.njit(scope["entry"], boundscheck=False, **OPTIONS), image.struct)
