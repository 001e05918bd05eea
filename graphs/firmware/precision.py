"""Where the precision of an export spoils the response of a recursive filter."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ... import blocks as b
from ...blocks.design.word_lengths import as_fractions, as_rows, response_error_db
from ...blocks.signal.recursive import TO_DIFFERENCES
from ...runtime import Array
from ...runtime.export.controller import Controller

NOTABLE_DB, NOTABLE_IN_WORDS_DB = -60.0, -40.0


def _single(values: Array) -> Array:
    return values.astype(np.complex64 if np.iscomplexobj(values) else np.float32).astype(values.dtype)


def spoiled_responses(controller: Controller, precision: str) -> Iterator[str]:
    for piece in controller.pieces:
        block, off = piece.unit.running, f"the response of '{piece.name}' is off by {{:.0f}} dB against its peak"
        if isinstance(block, b.FixedBiquads) and (error := block.rounding_db()) > NOTABLE_IN_WORDS_DB:
            yield f"With {block.bits} bits, {off.format(error)}. Use more."
        if isinstance(block, b.IIR) and precision == "float32":
            exact = block.forward[None], block.backward[None]
            if (error := response_error_db(exact, (_single(exact[0]), _single(exact[1])))) > NOTABLE_DB:
                yield f"In float32, {off.format(error)}. Use Biquads, or float64."
        if isinstance(block, b.Biquads):
            exact, rounded = as_fractions(as_rows(block.sos)), _single(block.sections).reshape(-1, 3)
            rounded = (rounded @ np.linalg.inv(TO_DIFFERENCES)).reshape(-1, 6)
            error = response_error_db(exact, as_fractions(as_rows(rounded)))
            if error > NOTABLE_DB and precision == "float32":
                yield f"In float32, {off.format(error)}. Use float64."
            if (error := response_error_db(exact, as_fractions(_single(as_rows(block.sos))))) > NOTABLE_DB:
                yield f"In the form that CMSIS-DSP takes, though not in the exported code, {off.format(error)}."
