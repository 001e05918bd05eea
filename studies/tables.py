"""Tables as CSV and Markdown."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Rows = Sequence[Mapping[str, Any]]
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Rows) -> None:
    """With the byte-order mark that Excel needs. Text that it would run as a formula gets a leading apostrophe."""
    lines = [list(rows[0]), *(row.values() for row in rows)]
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(
            [f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(FORMULA_MARKS) else c for c in line]
            for line in lines
        )


def cell(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 1 or not value else f"{value:.2g}"
        )
    return "" if value is None else str(value)


def to_markdown(rows: Rows) -> str:
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([cell(value).replace("|", r"\|") for value in row.values()] for row in rows),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def to_text(rows: Rows) -> str:
    """Aligned columns for a terminal."""
    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
