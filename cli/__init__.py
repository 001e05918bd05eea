"""The ``antiphase`` command: arguments in, one library call, output out."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Sequence

from . import cards, devices  # noqa: F401 (they add their commands)
from .commands import app

OBJECTS_A_COLLECTION = 100_000  # at Python's own pace, looking for garbage among what it imports takes a tenth of a run


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters of a file's name
    if arguments is None:  # the process is this command's own
        gc.set_threshold(OBJECTS_A_COLLECTION)
        atexit.register(gc.freeze)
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
