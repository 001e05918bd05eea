"""Indexing that never counts from the end, for the unchecked loops of the built-in blocks.

numba tests each index and each bound of a slice for being negative. In a short filter, that is half of the work.
"""

from __future__ import annotations

from typing import Any

from numba import types

from .forms import is_array
from .internals import WORD, array_at, borrowed, intrinsic, members


def parts_of(index: Any) -> list[Any]:
    return list(index.types) if isinstance(index, types.Tuple | types.UniTuple) else [index]


def picked_type(array: Any, index: Any) -> Any:
    """That of ``array[index]``, or None unless it is a number or one stretch of memory."""
    parts = parts_of(index)
    is_sliced = bool(parts) and isinstance(parts[-1], types.SliceType) and not parts[-1].has_step
    whole = parts[: len(parts) - is_sliced]
    if not (is_array(array) and array.layout == "C" and all(isinstance(part, types.Integer) for part in whole)):
        return None
    return array.dtype if len(whole) == array.ndim else array.copy(ndim=array.ndim - len(whole))


def _place(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any], Any]:
    """The first element's address, the shape, and the owner of the memory."""
    (array_type, index_type), index = signature.args[:2], values[1]
    array, offset, shape = members(context, builder, array_type, values[0]), WORD(0), []
    for axis in range(array_type.ndim):
        extent, start = builder.extract_value(array.shape, axis), WORD(0)
        if axis >= len(parts_of(index_type)):
            shape.append(extent)
        else:
            kind = parts_of(index_type)[axis]
            part = index if kind is index_type else builder.extract_value(index, axis)
            if isinstance(kind, types.SliceType):
                start, stop = builder.extract_value(part, 0), builder.extract_value(part, 1)
                stop = builder.select(builder.icmp_signed("<", stop, extent), stop, extent)
                shape.append(builder.select(builder.icmp_signed("<", start, stop), builder.sub(stop, start), WORD(0)))
            else:
                start = context.cast(builder, part, kind, types.int64)
        offset = builder.add(builder.mul(offset, extent, flags=["nsw"]), start, flags=["nsw"])
    return builder.gep(array.data, [offset], inbounds=True), shape, array.meminfo


@intrinsic
def pick(typing_context: Any, array: Any, index: Any) -> Any:
    result = picked_type(array, index)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, shape, owner = _place(context, builder, signature, values)
        if not shape:
            return context.unpack_value(builder, result, address)
        return borrowed(context, builder, result, array_at(context, builder, result, address, shape, owner))

    return result(array, index), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.cast(builder, values[2], value, array.dtype)
        context.pack_value(builder, array.dtype, number, _place(context, builder, signature, values)[0])
        return context.get_dummy_value()

    return types.none(array, index, value), generate
