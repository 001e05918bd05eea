"""The cells of text and of spreadsheets, as Excel, MATLAB or a measuring program saves them."""

from __future__ import annotations

import csv
import re
from dataclasses import replace

import charset_normalizer

from .grid import STATED_RATE, table_of
from .selection import AbsentError, Selection
from .series import Request, Series, Table, library
from .table import chosen

COMMENT = re.compile(r"\s*([%*]|//|#(?![A-Z/0]+[!?]|N/A|NV\b))+\s*")  # not a spreadsheet's #DIV/0!
CODE = re.compile(r"radix\s*=|=\s*\{|#define\s", re.IGNORECASE)
DATA = re.compile(r'[\s,;|"\'\[]*[-+]?[.,]?\d[-+\d\s.,;|eE"\'\[\]]*')
FRD_TITLES = ["Frequency (Hz)", "Magnitude (dB)", "Phase (deg)"]
UNSEEN_ERROR = "nothing, or an error"


def text_of(selection: Selection) -> str:
    decoded = charset_normalizer.from_path(selection.path).best()
    if decoded is None:
        raise selection.error("it is not text, and not a kind of file that is known.")
    return str(decoded).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def read_text(selection: Selection) -> Table:
    text = text_of(selection)
    if CODE.search(text):
        raise selection.error("it looks like source code. Save its numbers as one column of decimals.")
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')}
    remarks = {
        n: line[found.end() :] if found else line
        for n, line in lines.items()
        if (found := COMMENT.match(line)) or STATED_RATE.match(line)
    }
    body = {number: line for number, line in lines.items() if number not in remarks}
    data = [line for line in body.values() if DATA.fullmatch(line)] or list(body.values())[-1:]
    above = [remarks.get(n, line) for n, line in lines.items() if n < next((k for k in body if body[k] == data[0]), 0)]
    delimiter = _delimiter(selection, data, [line for line in above if not STATED_RATE.match(line)][-1:])
    rows, titles = ({n: _cells(line, delimiter) for n, line in part.items()} for part in (body, remarks))
    table = table_of(selection, rows, titles, lambda row, column: f"line {row}")
    named = zip(table.channels.items(), FRD_TITLES, strict=False)
    return (
        table._replace(channels={n: c._replace(title=t) for (n, c), t in named})
        if selection.suffix == ".frd"
        else table
    )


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
    if not header and all("," in line for line in data) and min(len(start.lstrip("+-")) for start in starts) > 1:
        raise selection.error(
            f"{data[0]!r} may be one number or two. Put a header above it, with a name for each column."
        )
    return " "


def _cells(line: str, delimiter: str) -> list[str]:
    """Between spaces, a unit in brackets belongs to the word before it."""
    if delimiter == " ":
        cells = re.findall(
            r'"[^"]*"|\S+(?: *[(\[][^\d)\]]*[)\]])?',
            line.strip().removeprefix("[").removesuffix("]")
            if line.lstrip()[0] == "[" or DATA.fullmatch(line)
            else line,
        )
    else:
        cells = next(
            csv.reader(
                [line.strip(" []") if DATA.fullmatch(line) else line], delimiter=delimiter, skipinitialspace=True
            )
        )
    return [cell.strip().strip("'\"") for cell in cells]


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
