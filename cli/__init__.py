"""The ``antiphase`` command: arguments in, one library call, output out."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from . import devices  # noqa: F401 (it adds its commands)
from .commands import app


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="antiphase")
    except Exception as error:
        from ..runtime import AntiphaseError

        if not isinstance(error, AntiphaseError | OSError | MemoryError):
            raise
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(
            f"antiphase: {'there is not enough memory for this.' if isinstance(error, MemoryError) else reason}",
            file=sys.stderr,
        )
        sys.exit(1)
