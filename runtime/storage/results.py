"""A folder for results, in which nothing of the user's is lost."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from .cache import Cache
from .files import PathLike, sole_writer, staging
from .folders import set_aside

MANIFEST = ".antiphase.json"
PROGRESS = ".antiphase-progress"


def progress_in(folder: PathLike | None) -> Cache:
    """Where a long job keeps its finished pieces, so that it can resume. With no folder, it keeps none."""
    return Cache(None if folder is None else Path(folder) / PROGRESS)


@contextlib.contextmanager
def results_folder(folder: PathLike, inputs: Collection[PathLike] = (), stale: Collection[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written.

    They replace earlier results, which a manifest knows by their checksums. Any other file that has a result's name is
    kept under a new one. A file among ``inputs`` stays where it is, and the result takes a new name.
    An earlier result that is named in ``stale`` goes, even if none replaces it.
    """
    folder = Path(folder)
    with contextlib.ExitStack() as moving_in, staging(folder) as scratch:
        yield scratch
        moving_in.enter_context(sole_writer(folder))
        for path in sorted(scratch.iterdir()):
            if (folder / path.name).exists() and any(map((folder / path.name).samefile, inputs)):
                names = (f"{path.stem}.new{number}{path.suffix}" for number in itertools.count(1))
                spare = path.rename(scratch / next(name for name in names if not (folder / name).exists()))
                print(f"{folder / path.name} is an input, so the new one is written as {spare.name}.", file=sys.stderr)
        earlier = _manifest(folder)
        written = {path.name: _checksum(path) for path in scratch.iterdir()}
        (scratch / MANIFEST).write_text(json.dumps({"version": 1, "files": earlier | written}, indent=2), "utf-8")
        for path in (folder / name for name in written):
            if path.is_file() and _checksum(path) not in (earlier.get(path.name), written[path.name]):
                spare = set_aside(path)
                print(
                    f"{path} was not written by Antiphase, or has been edited. It is kept as {spare.name}.",
                    file=sys.stderr,
                )
    for path in (folder / name for name in set(stale) - written.keys()):
        if path.is_file() and _checksum(path) == earlier.get(path.name):
            path.unlink()


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
