"""Tables as CSV, Markdown, LaTeX, HTML and plain text."""

from __future__ import annotations

import csv
import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..graphs.markup import markdown_text
from ..runtime import require
from ..runtime.display import Maths

Rows = Sequence[Mapping[str, Any]]
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")
LATEX_WORDS = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\N{MICRO SIGN}": r"$\mu$",
    "\N{GREEK SMALL LETTER MU}": r"$\mu$", "\N{GREEK SMALL LETTER ALPHA}": r"$\alpha$",
    "\N{GREEK SMALL LETTER LAMDA}": r"$\lambda$", "\N{GREEK SMALL LETTER ETA}": r"$\eta$",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}  # fmt: skip
TITLES = {
    "noise": "Noise", "system": "System", "taps": "Taps", "nmse_db": "Reduction (dB)", "spread_db": "Spread (dB)",
    "wiener_db": "Wiener (dB)", "worst_db": "Worst run (dB)", "worst_second_db": "Worst second (dB)",
    "settling_seconds": "Settles in (s)", "diverged": "Diverged", "louder": "Louder",
    "whole_run_db": "Whole run (dB)", "tuned": "Tuned to",
}  # fmt: skip
SHOWN_ROWS = 60


class Tabular:
    """Shows its rows, as text or in a notebook."""

    def printed(self) -> list[dict[str, Any]]:
        return self.rows()  # type: ignore[attr-defined]

    def _shown(self, written: Callable[[Rows], str]) -> str:
        rows = self.printed()
        rest = f"These are the first {SHOWN_ROWS} of {len(rows)} rows." if len(rows) > SHOWN_ROWS else ""
        return written(rows[:SHOWN_ROWS]) + rest

    def __repr__(self) -> str:
        return self._shown(to_text)

    def _repr_html_(self) -> str:
        return self._shown(to_html)


def write_csv(path: Path, rows: Rows) -> None:
    """With the byte-order mark that Excel needs. Text that it would run as a formula gets a leading apostrophe."""
    lines = [list(rows[0]), *(row.values() for row in rows)]
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(
            [f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(FORMULA_MARKS) else c for c in line]
            for line in lines
        )


def exactly(value: Any) -> str:
    """A parameter, which unlike a figure must not be rounded."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 1 or not value else f"{value:.2g}"
        )
    return "" if value is None else " ".join(str(value).split())


def _lines(rows: Rows, columns: Sequence[str] | None) -> list[list[Any]]:
    """The titles, and then the values. Chosen columns get the titles that a paper would give them."""
    for name in columns or ():
        require(name in rows[0], f"the table has no column '{name}'. It has: {', '.join(rows[0])}.")
    titles = [TITLES.get(name, name) for name in columns] if columns else list(rows[0])
    return [titles, *([row[name] for name in columns or row] for row in rows)]


def to_markdown(rows: Rows, columns: Sequence[str] | None = None) -> str:
    titles, *lines = ([markdown_text(cell(value)) for value in line] for line in _lines(rows, columns))
    return "".join(f"| {' | '.join(line)} |\n" for line in (titles, ["---"] * len(titles), *lines))


def to_latex(rows: Rows, columns: Sequence[str] | None = None) -> str:
    """A tabular that needs no package."""

    def written(value: Any) -> str:
        if isinstance(value, float):
            return f"${cell(value)}$".replace("inf", r"\infty")
        parts = value.split("$") if isinstance(value, Maths) else [cell(value)]
        parts[::2] = (text.translate(str.maketrans(LATEX_WORDS)) for text in parts[::2])
        return "$".join(parts)

    lines = _lines(rows, columns)
    sides = "".join("l" if any(isinstance(v, str) for v in column[1:]) else "r" for column in zip(*lines, strict=True))
    titles, *body = (" & ".join(map(written, line)) + r" \\" for line in lines)
    return "\n".join(
        [rf"\begin{{tabular}}{{{sides}}}", r"\hline", titles, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )


def to_html(rows: Rows) -> str:
    """A notebook would take text between dollar signs for mathematics, unless its class forbids that."""
    body = "".join(
        f"<tr>{''.join(f'<{tag}>{html.escape(cell(value))}</{tag}>' for value in line)}</tr>"
        for tag, line in zip(["th", *["td"] * len(rows)], _lines(rows, None), strict=True)
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def to_text(rows: Rows) -> str:
    """Aligned columns for a terminal."""
    lines = [list(map(cell, line)) for line in _lines(rows, None)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
