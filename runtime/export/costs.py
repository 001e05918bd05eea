"""What each block costs: memory from its types, and operations from a counted run."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import native
from .c_files import Files
from .controller import Field
from .form import Invoke, Note, Statement, Table, statements_in, terms_in
from .objects import Struct

SHARED = "(shared)"


def _bytes(files: Files, field: Field) -> int:
    return math.prod(field.shape) * files.terms.dtype(field.type, packed=bool(field.shape)).itemsize


def _state_bytes(files: Files, struct: Struct) -> int:
    parts = sum(_state_bytes(files, struct.parts[name]) for name in struct.fields.keys() & struct.parts.keys())
    return parts + sum(_bytes(files, field) for field in files.fields_of(struct))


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
    sizes = {
        name: _bytes(files, Field(name, files.terms.tables[name], files.module.tables[name].shape)) for name in owners
    }
    return [sum(sizes[name] for name in owners if owners[name] == k) for k in range(len(pieces) + 1)]


def _operations(
    counting: Files, description: Mapping[str, Any], inputs: Mapping[str, np.ndarray], samples: int
) -> np.ndarray:
    """Shaped (sample, function, block)."""
    count = len(counting.controller.pieces) + 1
    library = native.loaded((*counting.all().items(), ("harness of it.c", native.harness(description, count))))
    counts = np.ctypeslib.as_array((ctypes.c_longlong * count).in_dll(library, "counts"))
    state, taken = native.fresh_state(library), np.zeros(sum(map(native.width_of, description["outputs"].values())))
    direct = {port: inputs[port] for port in counting.controller.direct}
    found = np.zeros((samples, 2, count), np.int64)
    for sample, rows in enumerate(zip(native.as_rows(direct, samples), native.as_rows(inputs, samples), strict=True)):
        for step, function in enumerate((library.harness_output, library.harness_update)):
            counts[:] = 0
            function(state.ctypes.data, rows[step].ctypes.data, taken.ctypes.data)
            found[sample, step] = counts
    return found


def costs(
    files: Files, counting: Files, description: Mapping[str, Any], inputs: Mapping[str, np.ndarray], samples: int
) -> list[dict[str, Any]]:
    """A row for each block, and then for the whole. Without a C compiler, operations are not counted."""
    pieces = files.controller.pieces
    memory = [_state_bytes(files, piece.struct) + sum(_bytes(files, wire) for wire in piece.wires) for piece in pieces]
    memory.append(sum(_bytes(files, field) for field in (*files.work_fields(), *files.clock_fields())))
    names = [(piece.name, type(piece.unit.running).__name__) for piece in pieces] + [
        (SHARED, "work space, clocks, outputs")
    ]
    constants = _constant_bytes(files)
    names += [("(all)", ""), ("(output)", f"only {files.prefix}_output")]
    sizes = [*zip(memory, constants, strict=True), (sum(memory), sum(constants)), (None, None)]
    operations: Any = [None] * len(names)
    if native.compiler():
        counted = _operations(counting, description, inputs, samples)
        operations = [*counted.sum(axis=1).T, counted.sum(axis=(1, 2)), counted[:, 0].sum(axis=1)]
    rows = [
        {"block": name, "kind": kind, "ram_bytes": ram, "constant_bytes": fixed}
        | {
            "mean_operations": None if each is None else round(float(each.mean()), 1),
            "worst_operations": None if each is None else int(each.max()),
        }
        for (name, kind), (ram, fixed), each in zip(names, sizes, operations, strict=True)
    ]
    return [row for row in rows if str(row["block"]).startswith("(") or any(list(row.values())[2:])]
