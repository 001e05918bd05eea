"""A progress bar that appears only when work turns out to be slow."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

PATIENCE_SECONDS = 1.0
_showing = threading.Lock()


@contextlib.contextmanager
def progress_bar(title: str, total: float, *, enabled: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount done so far. While there is another bar, it shows nothing."""
    if not (enabled and _showing.acquire(blocking=False)):
        yield lambda done: None
        return
    began = time.monotonic()
    bar: Any = None

    def report(done: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > PATIENCE_SECONDS:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            console = Console(stderr=True)
            bar = Progress(console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter))
            bar.add_task(escape(title), total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield report
    finally:
        _showing.release()
        if bar is not None:
            bar.stop()
