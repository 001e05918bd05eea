"""The versioned folder format that models, checkpoints and cache entries share."""

from __future__ import annotations

import hashlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..errors import AntiphaseError
from .files import PathLike, sole_writer, staging

COMPLEX = "#complex"  # safetensors has no complex128, so such an array is stored as real and imaginary rows


class Stored(NamedTuple):
    """What a folder holds: anything that JSON can, and arrays by name."""

    description: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def save_folder(folder: PathLike, kind: str, version: int, stored: Stored) -> None:
    """Write ``<kind>.json`` and the safetensors file that it names.

    The arrays' file is named by its hash and moves in first, so at every moment the folder holds one whole version.
    """
    folder = Path(folder)
    content = safetensors.numpy.save(dict(_as_real(name, array) for name, array in stored.arrays.items()))
    checksum = hashlib.sha256(content).hexdigest()
    header = {"format": f"antiphase-{kind}", "version": version, "sha256": checksum, **stored.description}
    index, arrays = folder / f"{kind}.json", _arrays_path(folder, kind, checksum)
    with staging(folder) as scratch:
        (scratch / arrays.name).write_bytes(content)
        (scratch / index.name).write_text(json.dumps(header, indent=2) + "\n", "utf-8")
        with sole_writer(folder):
            try:
                previous = _arrays_path(folder, kind, _read_header(index, kind)["sha256"]) if index.exists() else arrays
            except AntiphaseError as error:
                previous = arrays
                print(f"{error} It is kept as {set_aside(index).name}.", file=sys.stderr)
            for path in (arrays, index):
                (scratch / path.name).replace(path)
            if previous != arrays:
                previous.unlink(missing_ok=True)


def load_folder(folder: PathLike, kind: str, version: int) -> Stored:
    """``version`` is the newest that the caller understands. The description has the one that was found."""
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
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        if _read_header(folder / f"{kind}.json", kind) != header:  # it was saved again just now
            return load_folder(folder, kind, version)
        content = b""
    if hashlib.sha256(content).hexdigest() != header["sha256"]:
        raise AntiphaseError(f"the {kind} in {folder} is damaged: {path.name} is missing or has changed.")
    arrays = {
        name.removesuffix(COMPLEX): np.asarray(array[0] + 1j * array[1]) if name.endswith(COMPLEX) else array
        for name, array in safetensors.numpy.load(content).items()
    }
    return Stored(header, arrays)


def set_aside(path: Path) -> Path:
    """Give a file that is in the way the first free name of the form ``NAME.kept1.EXT``.

    C code ends in ``.txt`` as well, so that no build takes it in.
    """
    ending = f"{path.suffix}.txt" if path.suffix == ".c" else path.suffix
    spares = (path.with_name(f"{path.stem}.kept{number}{ending}") for number in itertools.count(1))
    return path.rename(next(spare for spare in spares if not spare.exists()))


def _as_real(name: str, array: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    if np.iscomplexobj(array):
        return name + COMPLEX, np.array([array.real, array.imag], order="C")
    return name, np.array(array, order="C")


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
