"""Writing files whole, and the versioned folder format that models and checkpoints share."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import platformdirs
import safetensors.numpy
from filelock import FileLock

from .errors import AntiphaseError
from .ports import Array

PathLike: TypeAlias = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again. ``ANTIPHASE_CACHE`` moves it."""
    folder = Path(os.environ.get("ANTIPHASE_CACHE") or platformdirs.user_cache_dir("antiphase")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def staging(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written. A failure leaves ``folder`` as it was."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise AntiphaseError(f"{folder} is a file, and a folder is needed.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            yield Path(scratch)
            written = sorted(Path(scratch).iterdir())
            for path in written:
                if (folder / path.name).is_dir():
                    raise AntiphaseError(f"{folder / path.name} is a folder, and is in the way of a result.")
            for path in written:
                path.replace(folder / path.name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def write_whole(path: PathLike, content: bytes | str) -> None:
    path = Path(path)
    with staging(path.parent) as scratch:
        (scratch / path.name).write_bytes(content.encode() if isinstance(content, str) else content)


def fingerprint(*items: Any) -> str:
    """A short hash of arrays and of anything with a stable repr."""
    total = hashlib.sha256()
    for item in items:
        is_array = isinstance(item, np.ndarray)
        total.update(repr(item.shape).encode() + item.tobytes() if is_array else repr(item).encode())
    return total.hexdigest()[:24]


def save_folder(
    folder: PathLike, kind: str, version: int, description: dict[str, Any], arrays: dict[str, Array]
) -> None:
    """Write ``<kind>.json`` and the safetensors file that it names.

    The arrays' file is named by its hash and moves in first, so at every moment the folder holds one whole version.
    """
    folder = Path(folder)
    content = safetensors.numpy.save({name: np.array(array, order="C") for name, array in arrays.items()})
    checksum = hashlib.sha256(content).hexdigest()
    header = {"format": f"antiphase-{kind}", "version": version, "sha256": checksum, **description}
    index, previous = folder / f"{kind}.json", None
    if index.exists():
        previous = _arrays_path(folder, kind, _read_header(index, kind)["sha256"])
    write_whole(_arrays_path(folder, kind, checksum), content)
    write_whole(index, json.dumps(header, indent=2) + "\n")
    if previous not in (None, _arrays_path(folder, kind, checksum)):
        assert previous
        previous.unlink(missing_ok=True)


def load_folder(folder: PathLike, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    folder = Path(folder)
    if not (folder / f"{kind}.json").is_file():
        raise AntiphaseError(f"{folder} holds no {kind}: there is no {kind}.json in it.")
    header = _read_header(folder / f"{kind}.json", kind)
    if header["version"] > version:
        raise AntiphaseError(
            f"the {kind} in {folder} has format version {header['version']}, and this Antiphase reads up to {version}. "
            "Upgrade Antiphase."
        )
    path = _arrays_path(folder, kind, header["sha256"])
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != header["sha256"]:
        raise AntiphaseError(f"the {kind} in {folder} is damaged: {path.name} is missing or has changed.")
    return header, safetensors.numpy.load(content)


def _arrays_path(folder: Path, kind: str, checksum: str) -> Path:
    return folder / f"{kind}-{checksum[:12]}.safetensors"


def _read_header(path: Path, kind: str) -> dict[str, Any]:
    try:
        header = json.loads(path.read_bytes())
        valid = header["format"] == f"antiphase-{kind}" and header["version"] >= 1 and header["sha256"].isalnum()
    except (ValueError, KeyError, TypeError, AttributeError):
        valid = False
    if not valid:
        raise AntiphaseError(f"{path} is damaged, or is not an Antiphase {kind}.")
    return header


def cached_arrays(
    topic: str, key: tuple[Any, ...], code: PathLike, make: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """What ``make`` returns, kept on disk until the key or the file ``code`` changes. A damaged entry is made again."""
    folder = cache_folder(topic) / fingerprint(*key, Path(code).read_bytes())
    with FileLock(folder.with_suffix(".lock")):
        try:
            return load_folder(folder, "arrays", 1)[1]
        except AntiphaseError:
            shutil.rmtree(folder, ignore_errors=True)
        arrays = make()
        save_folder(folder, "arrays", 1, {}, arrays)
        return arrays
