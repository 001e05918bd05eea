"""``self.name = value`` in compiled code, with the meaning that it has in Python."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.errors import TypingError
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import lower_setattr_generic
from numba.np.numpy_support import as_dtype

from ..state import misfit
from .structs import Field, Struct, load_array, slot_address


@register_rewrite("after-inference")
class _KeepValueType(Rewrite):
    """numba would cast the value to the variable's type first, and so drop a fraction without a word."""

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        for statement in block.find_insts(ir.SetAttr):
            struct, value = typemap[statement.target.name], types.unliteral(typemap[statement.value.name])
            if isinstance(struct, Struct):
                if problem := _problem(struct.fields[statement.attr], value):
                    raise TypingError(f"'{statement.attr}' {problem}", loc=statement.loc)
                del calltypes[statement]
                calltypes[statement] = types.none(struct, value)
        return False


def _problem(field: Field, value: Any) -> str | None:
    if not field.mutable or isinstance(field.type, Struct):
        return "is assigned, and is not a number or array declared with state()"
    held, given = (getattr(one, "dtype", one) for one in (field.type, value))
    return misfit(as_dtype(held), as_dtype(given)) if isinstance(given, types.Number) else None


def _fill(target: Any, value: Any) -> None:
    target[:] = value


def _filled_copy(old: Any, value: Any) -> Any:
    new = np.empty_like(old)
    new[:] = value
    return new


@lower_setattr_generic(Struct)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, value_type), (table, value) = signature.args, arguments
    field = struct.fields[name]
    if not isinstance(field.type, types.Array):
        cast = context.cast(builder, value, value_type, field.type)
        stored = context.data_model_manager[field.type].as_data(builder, cast)
        builder.store(stored, slot_address(builder, table, field.offset, stored.type))
        return
    old = load_array(context, builder, table, field)
    if not field.rebound:
        context.compile_internal(builder, _fill, types.none(field.type, value_type), [old._getvalue(), value])
        return
    is_new = cgutils.true_bit
    if value_type == field.type:  # ``self.w += ...`` assigns the array to itself
        given = context.make_array(value_type)(context, builder, value)
        is_new = builder.or_(
            *(builder.icmp_unsigned("!=", *pair) for pair in ((given.data, old.data), (given.nitems, old.nitems)))
        )
    with builder.if_then(is_new):
        made = context.compile_internal(
            builder, _filled_copy, field.type(field.type, value_type), [old._getvalue(), value]
        )
        new = context.make_array(field.type)(context, builder, made)
        for offset, pointer in ((0, new.data), (1 + field.type.ndim, new.meminfo)):
            builder.store(pointer, slot_address(builder, table, field.offset + offset, pointer.type))
        context.nrt.decref(builder, field.type, old._getvalue())
