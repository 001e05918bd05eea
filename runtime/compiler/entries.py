"""Entries: the machine code that calls one method of one block. Each is compiled once, and kept on disk."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import rocket_fft

from ..storage.cache import Cache
from ..storage.fingerprint import fingerprint
from ..storage.folders import Stored
from . import internals, wires
from .forms import OPTIONS, flat, inlined, swap_float_mode
from .functions import UNIQUE, key_of
from .image import Image

TOPIC = "compiled"
NAMESPACE: dict[str, Any] = {
    "np": np,
    "put": wires.put,
    "first_beyond": wires.first_beyond,
    "flat": flat,
    "whole": np.int64,
    "exact": inlined(lambda integers: integers),
    "swap_float_mode": swap_float_mode,
}

_loaded: dict[tuple[str, str], tuple[int, Any]] = {}
_compilations = 0


def compilations() -> int:
    """How many entries this process has compiled, as opposed to found in the cache."""
    return _compilations


@functools.cache
def _environment() -> str | None:
    folder = Path(__file__).parent
    files = *folder.glob("*.py"), *folder.parent.glob("functions/*.py"), folder.parent / "language" / "integers.py"
    own = [path.read_bytes() for path in sorted(files)]
    return fingerprint(own, numba, np, rocket_fft, sys.version, internals.processor())


class Entry(NamedTuple):
    """``source`` defines ``entry(s)``, where ``s`` is the image's owner, and returns an integer."""

    source: str
    image: Image

    @property
    def name(self) -> tuple[str, str]:
        return self.source, self.image.key

    def key(self) -> str | None:
        """Its place in the cache, if it can have one."""
        key = key_of(*self.name, _environment())
        return None if key.startswith(UNIQUE) else key

    def is_missing(self) -> bool:
        return self.name not in _loaded and not Cache.named(TOPIC).has(self.key())

    def make_unless_taken(self) -> None:
        """Compile it now, unless another process is doing so."""
        if not Cache.named(TOPIC).is_being_made(self.key()):
            self.address()

    def address(self) -> int:
        if self.name not in _loaded:
            _loaded[self.name] = internals.load(self._machine_code())
        return _loaded[self.name][0]

    def _machine_code(self) -> internals.MachineCode:
        made: list[internals.MachineCode] = []

        def build() -> Stored:
            made.append(_compiled(self.source, self.image))
            content = {"object": np.frombuffer(made[0].content, np.uint8)}
            return Stored({"environments": made[0].environments}, content if made[0].portable else {})

        found = Cache.named(TOPIC).fetch(self.key(), build)
        if not (made or found.arrays):  # another process found that it cannot be stored
            build()
        if made:
            return made[0]
        return internals.MachineCode(found.arrays["object"].tobytes(), found.description["environments"], True)


def _compiled(source: str, image: Image) -> internals.MachineCode:
    global _compilations
    _compilations += 1
    scope = NAMESPACE | {"__name__": __name__}
    exec(compile(source, "<antiphase entry>", "exec"), scope)
    return internals.machine_code(numba.njit(scope["entry"], boundscheck=False, **OPTIONS), image.struct)
