"""A stage, compiled."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

from ..kernels import copy_within_limit, read_only
from ..state import Part
from . import cache
from .functions import Functions, digest
from .image import Image
from .intrinsics import COMPILED_FORMS, FLUSH_DENORMALS, swap_float_mode
from .structs import viewer


def compile_stage(source: str, members: Part, functions: Functions) -> tuple[Callable[[int, int], int], Image]:
    image, copy = Image(members, functions), functions.prepare(COMPILED_FORMS[copy_within_limit])
    source = source.replace("def loop(s, start, count):", "def loop(address, start, count):\n    s = view(address)")
    helpers = {"copy_within_limit": copy.value, "read_only": COMPILED_FORMS[read_only]}
    fingerprint = digest(image.struct.name, copy.fingerprint)
    loop = cache.load(source, fingerprint, lambda: helpers | {"view": viewer(image.struct)})
    return functools.partial(loop, image.address), image


@functools.cache
def _mode_switch() -> Callable[..., int]:
    return cache.load("def loop(keep, add, _):\n    return swap(keep, add)\n", "", lambda: {"swap": swap_float_mode})


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """Treat numbers below 1e-308 as zero. Decaying tails end there, where x86 arithmetic is many times slower."""
    switch = _mode_switch()
    old = switch(-1, FLUSH_DENORMALS, 0)
    try:
        yield
    finally:
        switch(0, old, 0)
