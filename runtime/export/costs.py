"""What each block costs: memory from its types, a bound from its loops, and means from a counted run."""

from __future__ import annotations

import ctypes
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import native
from .c_files import Files
from .controller import Field
from .form import Invoke, Note, Statement, Table, statements_in, terms_in
from .instructions import Instructions

SHARED, WHOLE, OUTPUT, BACKGROUND = "(shared)", "(all)", "(output)", "(background)"
OPERATIONS, INSTRUCTIONS = range(2)


def _tables_in(files: Files, statement: Statement) -> set[str]:
    found = {term.name for term in terms_in(statement) if isinstance(term, Table)}
    called = files.layout.functions[statement.function].body if isinstance(statement, Invoke) else []
    return found.union(*(_tables_in(files, inner) for inner in statements_in(called)))


def _constant_bytes(files: Files) -> list[int]:
    """A table that several blocks use counts for the first."""
    pieces = files.controller.pieces
    owners = {name: k for k, piece in enumerate(pieces) for name in files.first_tables.get(piece.member, ())}
    for function in files.module.public:
        present = len(pieces)
        for statement in statements_in(function.body):
            present = statement.block if isinstance(statement, Note) and statement.block is not None else present
            owners = dict.fromkeys(_tables_in(files, statement), present) | owners
    sizes = Counter[int]()
    for name, found in files.terms.tables.items():
        sizes[owners.get(name, len(pieces))] += files.dtype(
            [Field(name, found, files.module.tables[name].shape)]
        ).itemsize
    return [sizes[k] for k in range(len(pieces) + 1)]


def _counts(counting: Files, description: Mapping[str, Any], inputs: Mapping[str, np.ndarray], samples: int) -> Any:
    """Shaped (sample, function, block, operations or instructions), for output, update and the background."""
    count = len(counting.controller.pieces) + 1
    library = native.loaded((*counting.all().items(), ("harness of it.c", native.harness(description, count))))
    direct, found = (
        {port: inputs[port] for port in counting.controller.direct},
        np.zeros((samples, 3, count, 2), np.int64),
    )
    taken = np.zeros(sum(map(native.width_of, description["outputs"].values())))
    arrays = native.fresh_state(library), native.as_rows(direct, samples), native.as_rows(inputs, samples), taken, found
    library.harness_count(ctypes.c_longlong(samples), *(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    return found


def costs(
    files: Files, counting: Files, description: Mapping[str, Any], inputs: Mapping[str, np.ndarray], samples: int
) -> list[dict[str, Any]]:
    """A row for each block, and then for the parts of the whole. Without a C compiler, there are no means.

    A block's worst sample and bound are those of its part in the interrupt. Its means include the background.
    """
    pieces, model = files.controller.pieces, Instructions(files.terms, files.layout.functions)
    output, update = (model.bounds(function) for function in files.module.public[:2])
    memory = [files.dtype(files.state_of(piece)).itemsize for piece in pieces]
    whole, constants, bounds = files.dtype(files.state()).itemsize, _constant_bytes(files), output + update
    bounds[len(pieces)] += bounds.pop(-1)
    counts = _counts(counting, description, inputs, samples) if native.compiler() else None

    def row(name: str, kind: str, sizes: Any, bound: Any, functions: slice, blocks: slice, worst: slice) -> Any:
        found = {"block": name, "kind": kind, "ram_bytes": sizes[0], "constant_bytes": sizes[1]}
        found |= dict.fromkeys(("mean_operations", "worst_operations", "mean_instructions"))
        if counts is not None:
            means = counts[:, functions, blocks].sum(axis=(1, 2)).mean(axis=0)
            found["mean_operations"], found["mean_instructions"] = (
                round(float(means[OPERATIONS]), 1),
                round(means[INSTRUCTIONS]),
            )
            found["worst_operations"] = int(counts[:, worst, blocks, OPERATIONS].sum(axis=(1, 2)).max())
        return found | {"bound_instructions": bound if bound in (None, math.inf) else int(bound)}

    names = [*((p.name, type(p.unit.running).__name__) for p in pieces), (SHARED, "work space, clocks, ports")]
    sizes, every, interrupt = zip([*memory, whole - sum(memory)], constants, strict=True), slice(None), slice(2)
    rows = [
        row(*name, size, bounds[k], every, slice(k, k + 1), interrupt)
        for k, (name, size) in enumerate(zip(names, sizes, strict=True))
    ]
    rows = [one for one in rows if any(list(one.values())[2:])]
    if files.controller.has_background:
        rows.append(
            row(BACKGROUND, f"only {files.prefix}_background", (None, None), None, slice(2, 3), every, slice(2, 3))
        )
    return [
        *rows,
        row(WHOLE, "", (whole, sum(constants)), bounds.total(), every, every, interrupt),
        row(OUTPUT, f"only {files.prefix}_output", (None, None), output.total(), slice(1), every, slice(1)),
    ]


def stack_bytes(files: Files) -> dict[str, int]:
    """For the interrupt, and for the calls from the main loop."""
    model, found = Instructions(files.terms, files.layout.functions), {"interrupt": 0, "main loop": 0}
    for function in files.module.public:
        place = "interrupt" if function.in_interrupt else "main loop"
        found[place] = max(found[place], model.stack_bytes(function))
    return found
