"""Writing files whole, so that an interruption leaves the earlier ones as they were."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock, SoftFileLock, Timeout

from ..errors import AntiphaseError

PathLike: TypeAlias = str | os.PathLike[str]
PARTIAL = ".partial-"
IN_USE, SAVING = "in-use.lock", ".saving.lock"
LONGEST_WAIT_SECONDS = 60


@contextlib.contextmanager
def staging(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written. A failure leaves ``folder`` as it was."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise AntiphaseError(f"{folder} is a file, and a folder is needed.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(folder)
    try:
        # Once its lock is free, another process may take it for abandoned, and then that one removes it.
        temporary = tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder, ignore_cleanup_errors=True)
        with temporary as holder, FileLock(Path(holder) / IN_USE):
            scratch = Path(holder) / "files"
            scratch.mkdir()
            yield scratch
            written = sorted(scratch.iterdir())
            for path in written:
                if (folder / path.name).is_dir():
                    raise AntiphaseError(f"{folder / path.name} is a folder, and is in the way of a result.")
            for path in written:
                path.replace(folder / path.name)
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """For the moment in which several files move in, so that two processes do not leave some of each."""
    try:
        with SoftFileLock(folder / SAVING, timeout=LONGEST_WAIT_SECONDS):
            yield
    except Timeout:
        raise AntiphaseError(f"another process is saving to {folder}. If none is, delete {SAVING} there.") from None


def _remove_abandoned(folder: Path) -> None:
    """A process that was killed leaves its scratch folder, and its lock free. A live one locks before it writes."""
    for holder in folder.glob(f"{PARTIAL}*"):
        with contextlib.suppress(OSError):  # filelock's Timeout among them
            if any(path.name != IN_USE for path in holder.iterdir()):
                with FileLock(holder / IN_USE, blocking=False):
                    shutil.rmtree(holder, ignore_errors=True)


def write_whole(path: PathLike, content: bytes | str) -> None:
    path = Path(path)
    with staging(path.parent) as scratch:
        (scratch / path.name).write_bytes(content.encode() if isinstance(content, str) else content)
