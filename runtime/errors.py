"""The errors Antiphase raises, and the place in the user's code that they point to."""

from __future__ import annotations

import difflib
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .engine.recording import Run


class AntiphaseError(Exception):
    """Something the user can put right. The message says what."""


class GraphError(AntiphaseError):
    """A mistake in a block's parameters or in the wiring."""


class CompileError(AntiphaseError):
    """A block body that cannot be compiled, or exported, with the meaning that it has in Python."""


class DivergenceError(AntiphaseError):
    """A ``signal`` blew up. ``seconds`` is when that began, and ``run`` holds what was recorded until it stopped."""

    def __init__(self, message: str, signal: str = "", seconds: float = 0.0, run: Run | None = None) -> None:
        super().__init__(message)
        self.signal = signal
        self.seconds = seconds
        self.run = run


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


def is_ours(module: str | None) -> bool:
    return (module or "").startswith("antiphase.")


def caller() -> Location | None:
    """The innermost line outside Antiphase, or None when Antiphase wires or is run on its own behalf."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if is_ours(module) and (frame.f_code.co_name == "wire" or module.startswith("antiphase.cli")):
            return None
        if not (is_ours(module) or module.partition(".")[0] in ("dataclasses", "numpy") or _is_generated_init(frame)):
            return Location(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def _is_generated_init(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__init__" and frame.f_code.co_filename == "<string>"


def definition_site(function: Callable[..., Any], offset: int = 0) -> Location | None:
    """The line ``offset`` lines into a user's function. One of Antiphase's own has no place to show."""
    code = function.__code__
    return None if is_ours(function.__module__) else Location(code.co_filename, code.co_firstlineno + offset)


def raised_at(error: BaseException) -> Location | None:
    """The innermost line of the user's own on an exception's way out."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if not is_ours(module) and module.partition(".")[0] not in ("numpy", "scipy", "torch"):
            return Location(frame.f_code.co_filename, line)
    return None


def located(where: Location | None, message: str) -> str:
    return f"{where}: {message}" if where else message


def require(condition: object, message: str) -> None:
    """Raise a GraphError that names the user's line, unless the condition holds."""
    if not condition:
        raise GraphError(located(caller(), message))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to 'no such name': the nearest known name, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    if nearest:
        return f" Did you mean '{nearest[0]}'?"
    return f" The choices are: {', '.join(names)}." if names else ""
