"""A numba type for ``self``: a bare pointer to a table of 64-bit slots that Python owns.

It has no reference count, and its arrays have none either, so a method call costs what it would in C. Python reads and
writes the same table, so no constructor or getter is ever compiled. A number takes one slot (a complex number two), a
part takes its address, and an array its address and then its shape.

An array that a method assigns as a whole is ``rebound``. It does have a reference count, in one more slot, so that the
old array lives on in any local that holds it. Text, tuples and None take no slot: they are compiled in as constants.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError, TypingError
from numba.core.imputils import impl_ret_borrowed, impl_ret_new_ref
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)
from numba.np.arrayobj import populate_array

from ..errors import CompileError, Location, located
from ..ports import definition_site

SLOT = ir.IntType(64)
READ_ONLY = "writes to an input, or to an array that is not declared with state()."


@dataclass(frozen=True)
class Field:
    offset: int
    type: Any
    mutable: bool
    rebound: bool = False
    constant: Any = None


class Struct(types.Type):
    def __init__(self, title: str, fingerprint: str, fields: dict[str, Field], methods: dict[str, Any]) -> None:
        self.title, self.fingerprint, self.fields, self.methods = title, fingerprint, fields, methods
        super().__init__(f"{title}_{fingerprint}")
        for name in methods.keys() - _lowered_methods:
            _lower_method(name)


@register_model(Struct)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        super().__init__(manager, struct, SLOT.as_pointer())


def viewer(struct: Struct) -> Any:
    """A compiled function from an address to the struct that lies there."""

    @intrinsic
    def view(typing_context: Any, address: Any) -> Any:
        return struct(types.int64), lambda _, builder, __, args: builder.inttoptr(args[0], SLOT.as_pointer())

    return view


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:  # type: ignore[override]
        if name in struct.fields:
            return struct.fields[name].type
        if name not in struct.methods:
            raise TypingError(f"{struct.title} has no '{name}' that is a number, an array, text, a tuple or a part")

        class Method(AbstractTemplate):
            key = (Struct, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                method = struct.methods[name]
                try:
                    signature = types.Dispatcher(method).get_call_type(self.context, (struct, *arguments), keywords)
                except Exception as error:
                    raise _short_error(error, f"{struct.title}.{name}", method.py_func) from None
                assert signature
                if name == "output" and isinstance(signature.return_type, types.Optional | types.NoneType):
                    where = definition_site(method.py_func)
                    raise CompileError(located(where, f"{struct.title}.output can end without returning a value."))
                return signature.as_method()

        return types.BoundFunction(Method, struct)


def _short_error(error: Exception, title: str, function: Any) -> CompileError:
    """One message for the innermost failure in the user's code, in place of numba's pages."""
    if isinstance(error, CompileError):
        return error
    code = function.__code__
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    places = re.findall(r'File "([^"]+)", line (\d+)', text)
    ours = [(file, int(line)) for file, line in places if "numba" not in Path(file).parts]
    file, line = ours[0] if ours else (code.co_filename, code.co_firstlineno)
    lines = [row.strip(" >") for row in text.splitlines() if row.strip() and not row.startswith("Failed in")]
    reason = lines[0] if lines else type(error).__name__
    if isinstance(error, NumbaError) and reason.startswith("No implementation") and len(lines) > 1:
        reason = f"there is no compiled form of {lines[1]}"
    if "setitem(readonly array" in reason:
        return CompileError(located(Location(Path(file).name, line), f"{title} {READ_ONLY}"))
    message = f"numba cannot compile {title}: {reason[:200].rstrip('.:')}. It may still run with engine='python'."
    return CompileError(located(Location(Path(file).name, line), message))


_lowered_methods: set[str] = set()


def _lower_method(name: str) -> None:
    _lowered_methods.add(name)

    @lower_builtin((Struct, name), Struct, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = context.get_function(types.Dispatcher(signature.args[0].methods[name]), signature)
        result = method(builder, arguments)
        context.add_linking_libs(getattr(method, "libs", ()))
        return impl_ret_new_ref(context, builder, signature.return_type, result)


def slot_address(builder: Any, table: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(table, [ir.Constant(SLOT, offset)], inbounds=True), value_type.as_pointer())


def _constant(builder: Any, table: Any, offset: int, value_type: Any) -> Any:
    # Marked so that LLVM hoists it out of loops that write to arrays; without that they do not vectorise.
    load = builder.load(slot_address(builder, table, offset, value_type))
    load.set_metadata("invariant.load", builder.module.add_metadata([]))
    return load


def load_array(context: Any, builder: Any, table: Any, field: Field) -> Any:
    array = context.make_array(field.type)(context, builder)
    item = context.get_data_type(field.type.dtype)
    shape = [_constant(builder, table, field.offset + 1 + axis, SLOT) for axis in range(field.type.ndim)]
    for extent in shape:
        builder.assume(builder.icmp_signed(">=", extent, ir.Constant(SLOT, 0)))
    strides = [ir.Constant(SLOT, context.get_abi_sizeof(item))]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    if field.rebound:
        data = builder.load(slot_address(builder, table, field.offset, item.as_pointer()))
        owner = builder.load(slot_address(builder, table, field.offset + 1 + len(shape), array.meminfo.type))
    else:
        data, owner = _constant(builder, table, field.offset, item.as_pointer()), None
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=owner)
    return array


@lower_getattr_generic(Struct)
def _get(context: Any, builder: Any, struct: Struct, table: Any, name: str) -> Any:
    field = struct.fields[name]
    if isinstance(field.type, types.Array):
        array = load_array(context, builder, table, field)._getvalue()
        return impl_ret_borrowed(context, builder, field.type, array) if field.rebound else array
    if isinstance(field.type, types.Optional):
        return context.make_optional_none(builder, field.type.type)
    if field.constant is not None:
        return context.get_constant_generic(builder, field.type, field.constant)
    stored = context.get_data_type(field.type)
    if field.mutable and not isinstance(field.type, Struct):
        value = builder.load(slot_address(builder, table, field.offset, stored))
    else:
        value = _constant(builder, table, field.offset, stored)
    return context.data_model_manager[field.type].from_data(builder, value)
