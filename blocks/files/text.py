"""The cells of text and of spreadsheets, as Excel, MATLAB or a measuring program saves them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import replace

import charset_normalizer
import numpy as np

from ...runtime import AntiphaseError
from .grid import STATED_RATE, table_of
from .selection import AbsentError, Selection
from .series import Request, Series, Table, library
from .table import chosen

COMMENT = re.compile(r"\s*([%*]|//|#(?![A-Z/0]+[!?]|N/A|NV\b))+\s*")  # not a spreadsheet's #DIV/0!
CODE = re.compile(r"radix\s*=|=\s*\{|#define\s", re.IGNORECASE)
DATA = re.compile(r'[\s,;|"\'\[]*[-+]?[.,]?\d[-+\d\s.,;|eE"\'\[\]]*')
QUOTED = re.compile(r"""["'(\[]""")
WORD = re.compile(r'"[^"]*"|\S+(?: *[(\[][^\d)\]]*[)\]])?')  # a unit in brackets belongs to the word before it
BLANK = ' \t,;"'
END_LINES = 1000
FRD_TITLES = ["Frequency (Hz)", "Magnitude (dB)", "Phase (deg)"]
UNSEEN_ERROR = "nothing, or an error"


def text_of(selection: Selection) -> str:
    content = selection.path.read_bytes().replace("\N{MINUS SIGN}".encode(), b"-")  # many of them mislead the guess
    decoded = charset_normalizer.from_bytes(content).best()
    if decoded is None:
        raise selection.error("it is not text, and not a kind of file that is known.")
    return str(decoded).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def read_text(selection: Selection) -> Table:
    lines = text_of(selection).splitlines()
    while lines and not lines[-1].strip(BLANK):
        lines.pop()
    return _long_table(selection, lines) or _table(selection, enumerate(lines, 1))[0]


def _long_table(selection: Selection, lines: list[str]) -> Table | None:
    """Its two ends say what it is. NumPy reads the rest, many times faster, unless that holds more than numbers."""
    if len(lines) <= 2 * END_LINES or not all(map(DATA.fullmatch, lines[-END_LINES:])):
        return None
    ends = [*enumerate(lines[:END_LINES], 1), *enumerate(lines[-END_LINES:], len(lines) - END_LINES + 1)]
    try:
        table, delimiter = _table(selection, ends)
        middle = (line if delimiter == "," else line.replace(",", ".") for line in lines[END_LINES:-END_LINES])
        columns = np.loadtxt(middle, delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2).T
    except (ValueError, AntiphaseError):
        return None
    lengths = {0 if one.flaw else len(one.values) for one in table.channels.values()}
    if len(table.channels) != len(columns) or len(lengths) > 1 or min(lengths) <= END_LINES + END_LINES // 2:
        return None
    whole = (
        np.insert(one.values, -END_LINES, column) for one, column in zip(table.channels.values(), columns, strict=True)
    )
    return table._replace(channels={n: one._replace(values=next(whole)) for n, one in table.channels.items()})


def _table(selection: Selection, numbered: Iterable[tuple[int, str]]) -> tuple[Table, str]:
    """And its delimiter."""
    lines = {number: line for number, line in numbered if line.strip(BLANK)}
    others = {number: line for number, line in lines.items() if not DATA.fullmatch(line)}
    if CODE.search("\n".join(others.values())):
        raise selection.error("it looks like source code. Save its numbers as one column of decimals.")
    remarks = {
        n: line[found.end() :] if found else line
        for n, line in others.items()
        if (found := COMMENT.match(line)) or STATED_RATE.match(line)
    }
    plain = [number for number in lines if number not in others]
    data = plain or [number for number in lines if number not in remarks][-1:]
    above = [remarks.get(n, line) for n, line in others.items() if data and n < data[0]]
    header = [line for line in above if not STATED_RATE.match(line)][-1:]
    delimiter = _delimiter(selection, [lines[number] for number in data], header)
    bare = _cells([line if n in others else line.strip(" []") for n, line in lines.items()], delimiter)
    rows = {number: row for number, row in zip(lines, bare, strict=True) if number not in remarks}
    titles = dict(zip(remarks, _cells(list(remarks.values()), delimiter), strict=True))
    table = table_of(selection, rows, titles, lambda row, column: f"line {row}")
    named = zip(table.channels.items(), FRD_TITLES, strict=False)
    if selection.suffix == ".frd":
        table = table._replace(channels={n: c._replace(title=t) for (n, c), t in named})
    return table, delimiter


def _delimiter(selection: Selection, data: list[str], header: list[str]) -> str:
    text = "\n".join(line.strip() for line in data)
    for mark in ";\t|":
        if mark in text:
            return mark
    if "." in text or re.search(r',\s*[-+" \n]|,\d*,|",|,"|,$|e[-+]?\d+,', text, re.IGNORECASE):
        return "," if "," in text else " "
    if "," not in text or re.search(r",0\d|-0,|\d +[-+\d]", text):
        return " "
    # Pairs of whole numbers, or one column with decimal commas.
    starts = [line.partition(",")[0].strip() for line in data]
    is_counted = len(data) > 2 and any(starts == [str(n + first) for n in range(len(data))] for first in (0, 1))
    if is_counted or (all("," in line for line in data) and re.fullmatch(r"[^,]+,[^,]+", "".join(header))):
        return ","
    if not header and all(re.fullmatch(r"\s*[-+]?\d\d+,.*", line) for line in data):
        raise selection.error(
            f"{data[0]!r} may be one number or two. Put a header above it, with a name for each column."
        )
    return " "


def _cells(lines: list[str], delimiter: str) -> list[list[str]]:
    def split(line: str) -> list[str]:
        if not QUOTED.search(line):
            return line.split() if delimiter == " " else list(map(str.strip, line.split(delimiter)))
        if delimiter == " ":
            cells = WORD.findall(line.strip()[1:].removesuffix("]") if line.lstrip()[0] == "[" else line)
        else:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip().strip("'\"") for cell in cells]

    return list(map(split, lines))


def read_sheet(request: Request) -> Series:
    """A sheet is named as a variable is, before any column."""
    selection = request.selection
    sheets = _sheets(selection)
    filled = [name for name, rows in sheets.items() if any(DATA.fullmatch(cell) for row in rows for cell in row)]
    name, _, title = (selection.variable or "").partition(":")
    if name not in sheets:
        if len(filled) != 1:
            choices = f"Name one of {', '.join(filled)}, as in {selection.path.name}:{filled[0]}." if filled else ""
            raise selection.error(f"it has {len(filled)} sheets with numbers. {choices}".strip(), AbsentError)
        name, title = filled[0], selection.variable or ""
    letters = library("openpyxl.utils", selection).get_column_letter
    rows = {number: row for number, row in enumerate(sheets[name], 1) if any(row)}
    table = table_of(selection, rows, {}, lambda row, column: f"the cell {letters(column + 1)}{row}")
    return chosen(request._replace(selection=replace(selection, variable=title or None)), table)


def _sheets(selection: Selection) -> dict[str, list[list[str]]]:
    """calamine gives an error as an empty cell. So in the formats that only it reads, no cell below a number may be."""

    def text(cell: object) -> str:
        return "" if cell is None else " ".join(str(cell).replace("\N{MINUS SIGN}", "-").split())

    if selection.suffix in (".xlsx", ".xlsm"):
        with selection.path.open("rb") as file:
            book = library("openpyxl", selection).load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: [list(map(text, row)) for row in sheet.values] for sheet in book.worksheets}
    book, sheets = library("python_calamine", selection).CalamineWorkbook.from_path(selection.path), {}
    for name in book.sheet_names:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        above = zip([[""] * len(rows[0]), *rows], rows, strict=False) if rows else ()
        sheets[name] = [
            [text(c) or UNSEEN_ERROR * isinstance(a, float) for a, c in zip(*pair, strict=True)] for pair in above
        ]
    return sheets
