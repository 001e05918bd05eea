"""From rows of cells to a table: where the numbers start, what their columns are called, and what the titles state."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable

import numpy as np

from .selection import Selection
from .series import Axis, Channel, Table

STATED_RATE = re.compile(
    r"\W*(?:fs|sampl\w*[ _]?(?:rate|freq\w*))\W*(k?hz)?\W+(\d+(?:[.,]\d+)?(?:e\+?\d+)?)\W*(k?hz)?\W*$", re.IGNORECASE
)
STEP, START = re.compile(r"increment|sampl\w* interval", re.IGNORECASE), re.compile(r"start( time)?", re.IGNORECASE)
DAMAGED = re.compile(r"[-+]?\d*[.,]\d(?!\d*\.\d)|#[A-Z]|[Nn]/?[Aa]$|Err:")  # not a date
WITH_UNIT = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)? ?[mkµu]?(s|v|pa|hz|db)", re.IGNORECASE)
THOUSANDS = re.compile(r"\d{1,3},\d{3}")
LOWEST_HERTZ = 100  # a rate below it, with no unit, is in kHz
Rows = dict[int, list[str]]


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def table_of(selection: Selection, rows: Rows, remarks: Rows, place: Callable[[int, int], str]) -> Table:
    """Both are by the number of their line. ``place`` names a line and a column in a message."""
    remarks = remarks | {line: row for line, row in rows.items() if STATED_RATE.match(" ".join(row))}
    lines, width = [line for line in rows if line not in remarks], max(map(len, rows.values()), default=0)
    cells = np.array([rows[line] + [""] * (width - len(rows[line])) for line in lines], object).reshape(
        len(lines), width
    )
    numbers = np.frompyfunc(_number, 1, 1)(cells)
    is_number = np.not_equal(numbers, None)  # type: ignore[call-overload]
    is_prose = is_number.sum() == 1 and np.count_nonzero(cells[is_number.any(axis=1)]) > 2  # a number in a sentence
    if is_prose or not is_number.any():
        raise selection.error("it holds no row of numbers.")
    counts, titles = is_number.sum(axis=1), {line: rows[line] for line in lines} | remarks
    if is_by_rows := counts.max() > np.count_nonzero(counts):
        kept = np.flatnonzero(counts > 1)
        cells, numbers, is_number, remarks = cells[kept].T, numbers[kept].T, is_number[kept].T, {}
    is_text = ~is_number & (cells != "")
    for cell in filter(WITH_UNIT.fullmatch, cells[-1, ~is_number.any(axis=0)]):
        raise selection.error(f"{cell!r} has a unit. Put that in the header, and numbers alone below it.")
    columns, first = _extent(cells, is_number, is_text)
    above = [row for line, row in sorted(titles.items()) if line < (lines[kept[0]] if is_by_rows else lines[first])]
    names, channels = _names(cells[:first].tolist() if is_by_rows else above, columns), {}
    for column in columns:
        end = first + len(np.trim_zeros(is_number[first:, column] | is_text[first:, column], "b"))
        flaw = ""
        for row in first + np.flatnonzero(~is_number[first:end, column])[:1]:
            where, found = (
                place(lines[kept[column]], row) if is_by_rows else place(lines[row], column),
                cells[row, column],
            )
            flaw = f"{where} has {repr(found[:30]) if found else 'nothing'} where a number should be."
        channels[column + 1] = Channel(names[column], numbers[first:end, column].astype(float), flaw=flaw)
    return Table(channels, _stated_axis(above), "\n".join(map(" ".join, above)))


def _extent(cells: np.ndarray, is_number: np.ndarray, is_text: np.ndarray) -> tuple[list[int], int]:
    """The columns of numbers, and their first row. A title may hold a number too, and a row a unit or a note."""
    later = slice(np.flatnonzero(is_number.any(axis=1))[np.count_nonzero(is_number.any(axis=1)) // 2], None)
    is_note = is_text[later].any(axis=0) & ~is_number.any(axis=0)
    is_note |= (is_text[later].mean(axis=0) > 0.5) & ~is_number[later].any(axis=0) & (is_number.sum(axis=0) < 3)
    is_plain = is_number.any(axis=1) & ~(is_text & ~is_note).any(axis=1)
    first = int(np.argmax(is_plain if is_plain.any() else is_number.any(axis=1)))
    columns = np.flatnonzero(is_number[first:].any(axis=0))
    if cells[first, columns].tolist() == ["", *map(str, range(len(columns) - 1))]:
        return columns.tolist(), first + 1  # a header of column numbers, as pandas writes it
    while first and _is_damaged(cells[first - 1, columns][~is_number[first - 1, columns]], len(columns)):
        first -= 1
    return columns.tolist(), first


def _is_damaged(words: np.ndarray, width: int) -> bool:
    """Whether a row with these in place of numbers is one of numbers all the same, and no title."""
    is_mostly_numbers = 2 * len(words) < width and all(re.search(r"\d[.,]\d", word) for word in words)
    return bool(len(words)) and (is_mostly_numbers or all(map(DAMAGED.match, words)))


def _names(above: list[list[str]], columns: list[int]) -> dict[int, str]:
    """From the last line above the numbers. If that has only units, from the one before it too."""
    full = [row for row in above[-2:] if not STATED_RATE.match(" ".join(row)) and len(row) > columns[-1]]
    last = {column: full[-1][column] if full and full[-1] is above[-1] else "" for column in columns}
    is_unit = re.compile(
        r"[(\[].*[)\]]|[mk]?(s|v|volts?|pa|hz|g)|seconds?|sequence|db|deg|rad|rpm|m/s\S*|-|", re.IGNORECASE
    ).fullmatch
    if len(full) == 2 and all(map(is_unit, last.values())) and all(full[0][column] for column in columns):
        units = {
            column: "" if full[0][column].endswith((")", "]")) else last[column].strip("()[]-") for column in columns
        }
        return {column: f"{full[0][column]} ({units[column]})".removesuffix(" ()") for column in columns}
    return last


def _stated_axis(above: list[list[str]]) -> Axis | None:
    """From a line such as ``Sample rate (Hz),44,100``, or from a step that stands beside or below its name."""
    for found in filter(None, (STATED_RATE.match(",".join(row)) or STATED_RATE.match(" ".join(row)) for row in above)):
        kilo = (found[1] or found[3] or "").lower() == "khz"
        number = float(found[2].replace(",", "" if THOUSANDS.fullmatch(found[2]) and not kilo else "."))
        return Axis.of_rate(
            1000 * number if kilo or (number < LOWEST_HERTZ and not (found[1] or found[3])) else number, "a title line"
        )
    pairs = [
        pair
        for row, below in zip(above, [*above[1:], []], strict=False)
        for pair in (*zip(row, below, strict=False), *itertools.pairwise(row))
    ]
    step, start = (
        next((n for name, cell in pairs if pattern.fullmatch(name) and (n := _number(cell))), 0.0)
        for pattern in (STEP, START)
    )
    return Axis(start=start, step=step, doubt=5e-6 * step, origin="a title line") if step else None
