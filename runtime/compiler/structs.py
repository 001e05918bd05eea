"""A numba type for ``self``: a bare pointer to a table of 64-bit slots that Python owns.

It has no reference count, and its arrays have none either, so a method call costs what it would in C. Python reads and
writes the same table, so no constructor or getter is ever compiled. A number takes one slot (a complex number two), a
part takes its address, and so does an array. The arrays' shapes come last.

An array that a method assigns as a whole is ``rebound``. It does have a reference count, in one more slot, so that the
old array lives on in any local that holds it. Text, tuples, functions and None take no slot: they are compiled in.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from ..errors import CompileError, definition_site, located
from ..language.state import misfit
from . import forms
from .internals import WORD, Refusal, array_at, borrowed, call, declare_attributes, drop, explained, members

POINTER = ir.IntType(8).as_pointer()


class Field(NamedTuple):
    """``ones`` lists the axes of an array that have length 1. That is compiled in, so that loops over them vanish."""

    offset: int
    type: Any
    mutable: bool = False
    rebound: bool = False
    ones: tuple[int, ...] = ()
    shape_offset: int = 0
    constant: Any = None

    @property
    def owner_offset(self) -> int:
        return self.shape_offset + self.type.ndim


class Struct(types.Type):
    def __init__(self, title: str, key: str, fields: dict[str, Field], methods: dict[str, Any]) -> None:
        self.title, self.fields, self.methods = title, fields, methods
        super().__init__(f"{title}_{key}")

    def require_assignable(self, name: str, value: Any) -> None:
        field = self.fields[name]
        if not field.mutable:
            raise Refusal(f"assigns to '{name}', which is not a number or an array declared with state()")
        held, given = (getattr(one, "dtype", one) for one in (field.type, value))
        if isinstance(given, types.Number) and (problem := misfit(np.dtype(held.name), np.dtype(given.name))):
            raise Refusal(f"loses part of a value: '{name}' {problem}")


@register_model(Struct)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        super().__init__(manager, struct, WORD.as_pointer())


def _attribute(struct: Struct, name: str) -> Any:
    if name not in struct.fields and name not in struct.methods:
        raise TypingError(f"{struct.title} has no '{name}' that is a number, an array, text, a tuple or a part")
    return struct.fields[name].type if name in struct.fields else None


def _method(struct: Struct, name: str, resolve: Callable[[Any], Any]) -> Any:
    method = struct.methods[name]
    try:
        signature = resolve(method)
    except Exception as error:
        raise explained(error, f"{struct.title}.{name}", method.py_func) from None
    if name == "output" and isinstance(signature.return_type, types.Optional | types.NoneType):
        where = definition_site(method.py_func)
        raise CompileError(located(where, f"{struct.title}.output can end without returning a value."))
    return signature


declare_attributes(Struct, _attribute, _method)


def _slot(builder: Any, table: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(table, [WORD(offset)], inbounds=True), value_type.as_pointer())


def _unchanging(builder: Any, table: Any, offset: int, value_type: Any) -> Any:
    # Marked so that LLVM hoists it out of loops that write to arrays; without that they do not vectorise.
    load = builder.load(_slot(builder, table, offset, value_type))
    load.set_metadata("invariant.load", builder.module.add_metadata([]))
    return load


def _load_array(context: Any, builder: Any, table: Any, field: Field) -> Any:
    shape = []
    for axis in range(field.type.ndim):
        shape.append(WORD(1) if axis in field.ones else _unchanging(builder, table, field.shape_offset + axis, WORD))
        builder.assume(builder.icmp_signed(">=", shape[-1], WORD(0)))
    if not field.rebound:
        return array_at(context, builder, field.type, _unchanging(builder, table, field.offset, POINTER), shape)
    data, owner = (builder.load(_slot(builder, table, k, POINTER)) for k in (field.offset, field.owner_offset))
    return array_at(context, builder, field.type, data, shape, owner)


@lower_getattr_generic(Struct)
def _get(context: Any, builder: Any, struct: Struct, table: Any, name: str) -> Any:
    field = struct.fields[name]
    if isinstance(field.type, types.Optional):
        return context.make_optional_none(builder, field.type.type)
    if field.constant is not None:
        return context.get_constant_generic(builder, field.type, field.constant)
    if isinstance(field.type, types.Array):
        array = _load_array(context, builder, table, field)
        return borrowed(context, builder, field.type, array) if field.rebound else array
    stored = context.get_data_type(field.type)
    if field.mutable:
        value = builder.load(_slot(builder, table, field.offset, stored))
    else:
        value = _unchanging(builder, table, field.offset, stored)
    return context.data_model_manager[field.type].from_data(builder, value)


@forms.compiled
def _filled_copy(old: Any, value: Any) -> Any:
    new = np.empty(old.shape, old.dtype)
    forms.fill(new, value)
    return new


@lower_setattr_generic(Struct)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, value_type), (table, value) = signature.args, arguments
    field = struct.fields[name]
    if not isinstance(field.type, types.Array):
        cast = context.cast(builder, value, value_type, field.type)
        stored = context.data_model_manager[field.type].as_data(builder, cast)
        builder.store(stored, _slot(builder, table, field.offset, stored.type))
        return
    old, operands = _load_array(context, builder, table, field), (field.type, value_type)
    if not field.rebound:
        call(context, builder, forms.fill.choose(*operands), operands, [old, value])
        return
    is_new = ir.IntType(1)(1)
    if value_type == field.type:  # assigning an array to itself changes nothing
        given, held = (members(context, builder, field.type, array) for array in (value, old))
        pairs = (given.data, held.data), (given.nitems, held.nitems)
        is_new = builder.or_(*(builder.icmp_unsigned("!=", *pair) for pair in pairs))
    with builder.if_then(is_new):
        new = members(context, builder, field.type, call(context, builder, _filled_copy, operands, [old, value]))
        for offset, pointer in ((field.offset, new.data), (field.owner_offset, new.meminfo)):
            builder.store(pointer, _slot(builder, table, offset, pointer.type))
        drop(context, builder, field.type, old)
