"""Calling entries by their addresses. A table has a row for each call: its entry, and the slots that it works on."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from .internals import STATUS, WORD, intrinsic, members

ENTRY_TYPE = ir.FunctionType(STATUS, [WORD.as_pointer()] * 2 + [WORD]).as_pointer()
RESULT, RAISED = range(2)  # the places in ``outcome``
NO_ENTRY = -(2**40)  # the result of a row of zeros; any other negative result is an exception
RARELY = [1, 999]


@intrinsic
def call_entries(typing_context: Any, table: Any, first: Any, end: Any, outcome: Any) -> Any:
    """Go through those rows until a result is not 0. Gives the last row's number and its result.

    For an exception, that is minus its status, and ``outcome[RAISED]`` holds it. Results pass through ``outcome`` too,
    because a slot on the stack makes a large loop measurably slower.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, outcome = (members(context, builder, signature.args[k], values[k]).data for k in (0, 3))
        result, raised = (builder.gep(outcome, [WORD(place)]) for place in (RESULT, RAISED))
        before, again, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(again)
        builder.position_at_end(done)
        found = builder.phi(WORD)
        builder.position_at_end(again)
        row = builder.phi(WORD)

        def stop_if(comparison: str, one: Any, other: Any, value: Any) -> None:
            found.add_incoming(value, builder.block)
            onward = builder.append_basic_block()
            builder.cbranch(builder.icmp_signed(comparison, one, other), done, onward).set_weights(RARELY)
            builder.position_at_end(onward)

        stop_if(">=", row, values[2], WORD(0))
        cells = builder.gep(table, [builder.add(row, row)])
        entry, slots = builder.load(cells), builder.load(builder.gep(cells, [WORD(1)]))
        stop_if("==", entry, WORD(0), WORD(NO_ENTRY))
        status = builder.zext(builder.call(builder.inttoptr(entry, ENTRY_TYPE), [result, raised, slots]), WORD)
        stop_if("!=", status, WORD(0), builder.neg(status))
        stop_if("!=", returned := builder.load(result), WORD(0), returned)
        row.add_incoming(values[1], before)
        row.add_incoming(builder.add(row, WORD(1)), builder.block)
        builder.branch(again)
        builder.position_at_end(done)
        return context.make_tuple(builder, signature.return_type, [row, found])

    return types.UniTuple(types.int64, 2)(table, types.int64, types.int64, outcome), generate
