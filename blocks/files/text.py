"""Tables of numbers, in text or in a spreadsheet, as Excel, MATLAB or a measuring program saves them."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import replace

import charset_normalizer
import numpy as np

from .selection import AbsentError, Selection
from .series import Column, Request, Series, chosen_column, library
from .time_axis import STATED_RATE, leading_times, stated_rate, time_step

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
COMMENT = re.compile(r"\s*([%*]|//|#(?![A-Z/0]+[!?]|N/A|NV\b))")  # not a spreadsheet's #DIV/0!
DAMAGED = re.compile(r"[-+]?\d*[.,]\d(?!\d*\.\d)|#[A-Z]|[Nn]/?[Aa]$")  # not a date
CODE = re.compile(r"radix\s*=|=\s*\{|#define\s", re.IGNORECASE)
SETTING = re.compile(r"fs|samp|rate|len|points", re.IGNORECASE)


def text_of(selection: Selection) -> str:
    decoded = charset_normalizer.from_path(selection.path).best()
    if decoded is None:
        raise selection.error("it is not text, and not a kind of file that is known.")
    return str(decoded).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def read_text(request: Request) -> Series:
    return _read_table(request, text_of(request.selection))


def read_sheet(request: Request) -> Series:
    """A sheet is named as a variable is, before any column."""
    selection = request.selection
    book = library("python_calamine", selection).CalamineWorkbook.from_path(selection.path)
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    filled = [name for name, rows in sheets.items() if any(NUMBER.fullmatch(str(c)) for row in rows for c in row)]
    name, _, title = (selection.variable or "").partition(":")
    if name not in sheets:
        if len(filled) != 1:
            choices = f"Name one of {', '.join(filled)}, as in {selection.path.name}:{filled[0]}." if filled else ""
            raise selection.error(f"it has {len(filled)} sheets with numbers. {choices}".strip(), AbsentError)
        name, title = filled[0], selection.variable or ""
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([*(" ".join(str(c).split()) for c in row), ""] for row in sheets[name])
    return _read_table(request._replace(selection=replace(selection, variable=title or None)), text.getvalue())


def _read_table(request: Request, text: str) -> Series:
    """The rate comes from a time column or a title line."""
    selection = request.selection
    if CODE.search(text):
        raise selection.error("it looks like source code. Save its numbers as one column of decimals.")
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')}
    body = {number: line for number, line in lines.items() if not COMMENT.match(line)}
    delimiter = _delimiter([line for line in body.values() if _looks_numeric(line)] or list(body.values())[-1:])
    cells = {number: _cells(line, delimiter) for number, line in body.items() if not STATED_RATE.match(line)}
    if delimiter == " " and cells and _looks_numeric(body[max(cells)]):  # so a line such as "256 taps" is a title
        cells = {number: row if _looks_numeric(body[number]) else [" ".join(row)] for number, row in cells.items()}
    places = _numeric_places(cells)
    cells = {number: [row[k] if k < len(row) else "" for k in places] for number, row in cells.items()}
    rows = _numeric_rows(selection, cells)
    first = min(rows)
    titles = [line for number, line in lines.items() if number < first]
    header, table, above = " ".join(titles[-1:]), np.array(list(rows.values())), cells.get(first - 1, [""])
    if NUMBER.fullmatch(above[-1]) and not SETTING.match(above[0]) and table[0, 0] and time_step(table[:, 0]):
        # It would pass for a header, and the first tap be lost.
        raise selection.error(f"line {first - 1} has {above[0][:30]!r} where a time should be.")
    names = _cells(header.lstrip("#%* "), delimiter)
    if table.shape[1] > len(table):
        table, places, names = table.T, list(range(len(table))), []
    leading, rate = leading_times(request, table, header)
    fs, named = rate or stated_rate(titles), dict(enumerate(names))
    columns = {
        place + 1: Column(named.get(place, ""), table[:, k], fs) for k, place in enumerate(places) if k >= leading
    }
    return chosen_column(request, columns, "its time column" if rate else "a title line")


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


def _numeric_places(cells: dict[int, list[str]]) -> list[int]:
    """The columns that hold digits beside the numbers: not units, notes, or the empty ones left of a table."""
    numeric = [row for row in cells.values() if any(map(NUMBER.fullmatch, row))]
    # A title line may hold a number too. The table's own rows start with one, or are all labelled.
    numeric = [row for row in numeric if NUMBER.fullmatch(next(filter(None, row)))] or numeric
    used = {k for row in numeric for k, cell in enumerate(row) if NUMBER.fullmatch(cell) or re.search(r"\d", cell)}
    if len(numeric) < 3:  # in a row of taps, a word among them is a damaged tap
        return list(range(min(used, default=0), max(map(len, numeric), default=0)))
    return sorted(used)


def _numeric_rows(selection: Selection, cells: dict[int, list[str]]) -> dict[int, list[float]]:
    """Where a column is chosen, it may end before the others, as paths of two lengths do in one sheet."""
    rows: dict[int, list[float]] = {}
    ends = {k: number for number, row in cells.items() for k, cell in enumerate(row) if cell}
    ragged = bool(selection.numbers or selection.variable)
    for number, row in cells.items():
        row = ["0" if ragged and rows and number > ends.get(k, 0) else cell for k, cell in enumerate(row)]
        wrong = [cell for cell in row if not NUMBER.fullmatch(cell)]
        damaged = len(row) > 2 * len(wrong) + 2 or all(DAMAGED.match(cell) for cell in row)  # so it is no title
        if row and not wrong:
            rows[number] = [float(cell.replace(",", ".")) for cell in row]
        elif wrong and (rows or damaged):
            found = repr(wrong[0][:30]) if wrong[0] else "nothing"
            advice = " If the columns differ in length, choose one." * (not wrong[0] and not ragged and bool(rows))
            raise selection.error(f"line {number} has {found} where a number should be.{advice}")
    if not rows:
        raise selection.error("it holds no row of numbers.")
    return rows
