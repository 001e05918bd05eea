"""Numbers in a text file, as Excel, MATLAB or a measuring program saves them."""

from __future__ import annotations

import csv
import re

import charset_normalizer
import numpy as np

from ...runtime import Array
from .selection import Selection

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
COMMENT = re.compile(r"\s*([%*]|//|#(?![A-Z/0]+[!?]|N/A|NV\b))")  # not a spreadsheet's #DIV/0!
DAMAGED = re.compile(r"[-+]?\d*[.,]\d|#[A-Z]|[Nn]/?[Aa]$")
SETTING = re.compile(r"fs|samp|rate|len|points", re.IGNORECASE)
TIME_UNITS = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6}
LOWEST_RATE = 100


def read_table(selection: Selection, fs: float | None) -> tuple[Array, float | None]:
    """The columns of values, and the sample rate if a time column gives it."""
    decoded = charset_normalizer.from_path(selection.path).best()
    if decoded is None:
        raise selection.error("it is not text, and not a kind of file that holds a path.")
    text = str(decoded).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')}
    body = {number: line for number, line in lines.items() if not COMMENT.match(line)}
    delimiter = _delimiter([line for line in body.values() if _looks_numeric(line)] or list(body.values())[-1:])
    cells = _without_words({number: _cells(line, delimiter) for number, line in body.items()})
    rows = _numeric_rows(selection, cells)
    header = " ".join([line for number, line in lines.items() if number < min(rows)][-1:])
    table, above = np.array(list(rows.values())), cells.get(min(rows) - 1, [])
    half_numeric = len(above) == table.shape[1] and NUMBER.fullmatch(above[-1]) and not SETTING.match(above[0])
    if half_numeric and table[0, 0] and _step(table[:, 0]):  # it would pass for a header, and the first tap be lost
        raise selection.error(f"line {min(rows) - 1} has {above[0][:30]!r} where a time should be.")
    return _without_time(selection, table.T if table.shape[1] > len(table) else table, header, fs)


def _looks_numeric(line: str) -> bool:
    return bool(re.fullmatch(r"[-+\d\s.,;|eE\"'\[\]]+", line))


def _delimiter(lines: list[str]) -> str:
    text = "\n".join(line.strip() for line in lines)
    for mark in ";\t|":
        if mark in text:
            return mark
    if "." in text or re.search(r',\s*[-+" \n]|,\d*,|",|,"|,$|e[-+]?\d+,', text, re.IGNORECASE):
        return "," if "," in text else " "
    # What is left reads as decimal commas, unless the part before each comma counts the rows.
    starts = [line.partition(",")[0].strip() for line in lines if "," in line]
    counts = any(starts == [str(n + first) for n in range(len(lines))] for first in (0, 1))
    return "," if counts and len(lines) > 2 else " "


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip().strip("[]") if delimiter == " " else line.strip(" []")
    cells = [cell.strip().strip("'") for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _without_words(cells: dict[int, list[str]]) -> dict[int, list[str]]:
    """Less the columns that hold no digit beside the numbers: units, notes, and the empty ones left of a table."""
    numeric = [row for row in cells.values() if any(map(NUMBER.fullmatch, row))]
    used = {k for row in numeric for k, cell in enumerate(row) if NUMBER.fullmatch(cell) or re.search(r"\d", cell)}
    if len(numeric) < 3:  # in a row of taps, a word among them is a damaged tap
        used = set(range(min(used, default=0), max(map(len, cells.values()), default=0)))
    return {number: [cell for k, cell in enumerate(row) if k in used] for number, row in cells.items()}


def _numeric_rows(selection: Selection, cells: dict[int, list[str]]) -> dict[int, list[float]]:
    rows: dict[int, list[float]] = {}
    for number, row in cells.items():
        wrong = [cell for cell in row if not NUMBER.fullmatch(cell)]
        damaged = len(row) > 2 * len(wrong) + 2 or all(DAMAGED.match(cell) for cell in row)  # so it is no title
        if row and not wrong:
            rows[number] = [float(cell.replace(",", ".")) for cell in row]
            if len(row) != len(first := next(iter(rows.values()))):
                raise selection.error(f"line {number} has {len(row)} value(s), and line {min(rows)} has {len(first)}.")
        elif wrong and (rows or damaged):
            raise selection.error(f"line {number} has {wrong[0][:30]!r} where a number should be.")
    if not rows:
        raise selection.error("it holds no row of numbers.")
    return rows


def _step(times: Array) -> float | None:
    """The step of a column that rises evenly, to within the rounding of its digits."""
    step = (times[-1] - times[0]) / max(len(times) - 1, 1)
    even = (
        len(times) > 2
        and 0 < step < np.inf
        and np.abs(times - np.linspace(times[0], times[-1], len(times))).max() <= 0.9 * step
    )
    return step if even else None


def _without_time(selection: Selection, table: Array, header: str, fs: float | None) -> tuple[Array, float | None]:
    if re.search(r"freq", header, re.IGNORECASE) and re.search(r"\bdB\b|phase|magn|imag", header, re.IGNORECASE):
        raise selection.error("its header names a frequency response. An impulse response is needed.")
    if table.shape[1] == 1 and re.search(r"time|zeit", header, re.IGNORECASE) and _step(table[:, 0]):
        raise selection.error("it holds a time column and no values.")
    rate = None
    while table.shape[1] > 1 and (step := _step(times := table[:, 0])):  # a row number, a time, or both
        if abs(times[0]) > 1.5 * step:
            raise selection.error(f"its time column starts at {times[0]:g}. Start it at 0, so that the delay is known.")
        rate, table = _rate(selection, step, header, fs) or rate, table[:, 1:]
    return table, rate


def _rate(selection: Selection, step: float, header: str, fs: float | None) -> float | None:
    units = [TIME_UNITS[word] for word in re.findall(r"[^\W\d_]+", header.lower()) if word in TIME_UNITS]
    if step == 1 and (not units or re.search(r"index|sample|tap", header, re.IGNORECASE)):
        return None
    for unit in units[:1] or (1.0, 1e-3):
        if fs and abs(step * unit * fs - 1) < 0.005:  # times are often rounded
            return fs
    rate = 1 / (step * (units[0] if units else 1.0))
    if rate < LOWEST_RATE:
        raise selection.error(f"its time column steps by {step:g}. Write its unit in the header: s, ms or us.")
    return float(f"{rate:.5g}")
