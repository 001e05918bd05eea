"""Results that are kept on disk under a fingerprint: machine code, room paths, default models and finished runs."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ..errors import AntiphaseError
from .files import PathLike
from .fingerprint import fingerprint, own_code
from .folders import Stored, load_folder, save_folder

KIND, VERSION = "entry", 1


class Cache:
    """A folder of entries. One that is damaged, cannot be written, or has no key is simply made again."""

    def __init__(self, folder: PathLike | None) -> None:
        self.folder = None if folder is None else Path(folder).absolute()

    @classmethod
    def named(cls, topic: str) -> Cache:
        """One of the user's own caches. ``ANTIPHASE_CACHE`` moves them."""
        return cls(Path(os.environ.get("ANTIPHASE_CACHE") or platformdirs.user_cache_dir("antiphase")) / topic)

    def get(self, key: str | None) -> Stored | None:
        try:
            found = load_folder(self.folder / key, KIND, VERSION) if self.folder and key else None
        except (AntiphaseError, OSError):
            return None
        return found and Stored(found.description["value"], found.arrays)

    def has(self, key: str | None) -> bool:
        return bool(self.folder and key and (self.folder / key).is_dir())

    def put(self, key: str | None, stored: Stored) -> None:
        if self.folder and key:
            shutil.rmtree(self.folder / key, ignore_errors=True)
            with contextlib.suppress(AntiphaseError, OSError):
                save_folder(self.folder / key, KIND, VERSION, Stored({"value": stored.description}, stored.arrays))

    def is_being_made(self, key: str | None) -> bool:
        """By another process, so that ``fetch`` would wait."""
        try:
            with self._lock(key, timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def _lock(self, key: str | None, timeout: float = -1) -> contextlib.AbstractContextManager[Any]:
        return FileLock(self.folder / f"{key}.lock", timeout) if self.folder and key else contextlib.nullcontext()

    def fetch(self, key: str | None, make: Callable[[], Stored]) -> Stored:
        """The entry, made now if there is none. Other processes that want it wait, and do not make it again."""
        if found := self.get(key):
            return found
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                held.enter_context(self._lock(key))
            if not (found := self.get(key)):
                self.put(key, found := make())
            return found


def remembered(topic: str) -> Callable[[Callable[..., NDArray[Any]]], Callable[..., NDArray[Any]]]:
    """Keeps the array that one of Antiphase's own functions gives, for its arguments and this release."""

    def remembering(function: Callable[..., NDArray[Any]]) -> Callable[..., NDArray[Any]]:
        @functools.wraps(function)
        def found(*arguments: Any) -> NDArray[Any]:
            key = fingerprint(own_code(), function.__qualname__, arguments)
            return Cache.named(topic).fetch(key, lambda: Stored({}, {"value": function(*arguments)})).arrays["value"]

        return found

    return remembering
