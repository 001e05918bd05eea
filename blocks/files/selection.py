"""``FILE:NAME:N``: a file, and the part of it that is meant."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ...runtime import AntiphaseError
from ...runtime.storage.files import PathLike


class AbsentError(AntiphaseError):
    """The file, variable or channel that was named does not exist."""


@dataclass(frozen=True)
class Selection:
    """``variable`` names an array in the file. ``numbers`` pick columns or channels, counted from 1."""

    path: Path
    variable: str | None = None
    numbers: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: PathLike) -> Selection:
        pieces = os.path.expanduser(text).split(":")
        for count in range(len(pieces), 0, -1):  # the file's own name may hold colons
            path, rest = Path(":".join(pieces[:count])), pieces[count:]
            if path.is_file():
                names = [piece for piece in rest if not piece.isdecimal()]
                selection = cls(path, ":".join(names) or None, tuple(int(p) for p in rest if p.isdecimal()))
                if path.stat().st_size == 0:
                    raise selection.error("the file is empty.")
                return selection
        raise AbsentError(f"{text} is a folder, not a file." if Path(text).is_dir() else f"there is no file {text}.")

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def version(self) -> tuple[int, ...]:
        """Changes when the file is saved again."""
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def error(self, message: str, kind: type[AntiphaseError] = AntiphaseError) -> AntiphaseError:
        return kind(f"{self.path}: {message}")
