"""The coefficients of a controller's fixed filters, as CMSIS-DSP wants them."""

from __future__ import annotations

import textwrap

import numpy as np

from ... import blocks as b
from ...blocks.design.word_lengths import as_rows
from ...runtime import Array
from ...runtime.export.c_files import WRITTEN
from ...runtime.export.c_terms import Terms
from ...runtime.export.controller import Controller
from ...runtime.export.form import Type
from ...runtime.export.names import WIDTH, comment

ELEMENTS = {"f32": "float32_t", "q15": "q15_t", "q31": "q31_t"}
FEWEST_Q15_TAPS = 4  # and their number must be even
VECTOR = {"f32": 4, "q15": 8, "q31": 4}  # with Helium, the library reads so many taps at a time


def _fir(taps: Array, number: str) -> tuple[str, Array, dict[str, int]]:
    padded = np.pad(taps, (0, max(FEWEST_Q15_TAPS - len(taps), len(taps) % 2))) if number == "q15" else taps
    return f"arm_fir_init_{number}", np.pad(padded[::-1], (0, -len(padded) % VECTOR[number])), {"TAPS": len(padded)}


def _biquads(rows: Array, number: str) -> tuple[str, Array, dict[str, int]]:
    """``rows`` are b0, b1, b2, -a1, -a2."""
    form = "df2T" if number == "f32" else "df1"
    return (
        f"arm_biquad_cascade_{form}_init_{number}",
        np.insert(rows, [1] if number == "q15" else [], 0, axis=1),
        {"STAGES": len(rows)},
    )


def _table(block: object) -> tuple[str, str, Array, dict[str, int]] | None:
    if type(block) is b.FIR and block.response.ndim == 1 and np.isrealobj(block.response):
        return "f32", *_fir(block.response, "f32")
    if type(block) is b.Biquads:
        return "f32", *_biquads(as_rows(block.sos), "f32")
    if not isinstance(block, b.FixedFIR | b.FixedBiquads) or (number := f"q{block.bits - 1}") not in ELEMENTS:
        return None
    if isinstance(block, b.FixedFIR):
        function, values, sizes = _fir(block.taps, number)
        return number, function, values, sizes | {"OUTPUT_SHIFT": block.shift}
    function, values, sizes = _biquads(block.sections, number)
    return number, function, values, sizes | {"POST_SHIFT": block.shift}


def cmsis_tables(controller: Controller) -> dict[str, str]:
    tables, terms = [], Terms("float32")
    for piece in controller.pieces:
        if found := _table(piece.unit.running):
            (number, function, values, sizes), name = found, f"{controller.prefix}_{piece.member}"
            listed = ", ".join(
                terms.literal(value, Type.of(values.dtype), is_floor=False) for value in values.ravel().tolist()
            )
            lines = textwrap.fill(
                listed.replace("INT64_C(-2147483648)", "INT32_MIN"),
                WIDTH,
                initial_indent="    ",
                subsequent_indent="    ",
                break_on_hyphens=False,
            )
            shifted = (
                " Then shift the output left by OUTPUT_SHIFT, with saturation." if sizes.get("OUTPUT_SHIFT") else ""
            )
            tables.append(
                f"{comment(f'{piece.name}, for {function}.{shifted}')}\n"
                + "".join(f"#define {name.upper()}_{key} {size}\n" for key, size in sizes.items())
                + f"static const {ELEMENTS[number]} {name}_coefficients[{values.size}] = {{\n{lines}\n}};\n"
            )
    guard = f"{controller.prefix.upper()}_CMSIS_TABLES_H"
    head = f'{comment(WRITTEN)}\n#ifndef {guard}\n#define {guard}\n\n#include "arm_math.h"\n'
    return {"cmsis_tables.h": "\n".join([head, *tables, "#endif\n"])} if tables else {}
