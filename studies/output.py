"""A folder for results, in which nothing of the user's is lost."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from ..runtime.storage.cache import Cache
from ..runtime.storage.files import PathLike, staging
from ..runtime.storage.folders import set_aside

MANIFEST = ".antiphase.json"
PROGRESS = ".antiphase-progress"


def progress_in(folder: PathLike | None) -> Cache:
    """Where a long job keeps its finished pieces, so that it can resume. With no folder, it keeps none."""
    return Cache(None if folder is None else Path(folder) / PROGRESS)


@contextlib.contextmanager
def results_folder(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written.

    They replace earlier results, which a manifest knows by their checksums. Any other file that has a result's name is
    kept under a new one.
    """
    folder = Path(folder)
    with staging(folder) as scratch:
        yield scratch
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


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
