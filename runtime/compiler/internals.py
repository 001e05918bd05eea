"""What Antiphase needs of numba and numba does not document.

Only this file and ``shortcuts.py`` import from ``numba.core``. A new numba release needs both checked, and the bound in
pyproject.toml raised.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import operator
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
import numpy
from llvmlite import ir as llvm_ir
from numba import types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    environment,
    inline_closurecall,
    ir,
    ir_utils,
    lowering,
    typed_passes,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.cpu_options import FastMathOptions
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys  # type: ignore[attr-defined]
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, models, register_model, typeof_impl
from numba.np import arrayobj

from ..errors import CompileError, Location, located
from . import shortcuts

WORD, STATUS = llvm_ir.IntType(64), llvm_ir.IntType(32)
ENTRY = "antiphase_entry"
ADDRESS = "numba.dynamic.globals"  # starts the name of a variable that holds an address in this process
LINE_BITS = 10
TIDYING, MOST_BLOCKS_INLINED = ("sroa", "sccp", "instruction_combine", "simplify_cfg"), 25
USES_ENVIRONMENT = "missing Environment: "  # code that makes a Python object has this message, with the name it needs
OPERANDS: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys(("binop", "inplace_binop"), ("lhs", "rhs")),
    "getitem": ("value", "index"),
    ir.SetItem: ("target", "index", "value"),
    ir.StaticSetItem: ("target", "index_var", "value"),
}
release_memory = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_nrt_python.c_helpers["MemInfo_release"])
borrowed = impl_ret_borrowed
_UNKNOWN = object()


# Editing a function on its way through the compiler.

intrinsic: Any = numba.extending.intrinsic  # its annotations count the typing context as an argument


class Refusal(Exception):
    """Raised by a rule, with what the body does wrong and the cure. The line is added to it."""


class Step:
    """One operation in a function: ``function(*operands)``, where the function may be an operator or a store.

    For a method it is the name, and the first operand is the receiver.
    """

    def __init__(self, state: Any, statement: Any, body: list[Any], function: Any, operands: list[Any]) -> None:
        self.function, self.operands = function, operands
        self.is_checked = bool(state.flags.boundscheck)
        self.is_built_in = getattr(state.func_id.func, "tag", None) == 0
        self._state, self._statement, self._body = state, statement, body
        self.keywords = dict(getattr(getattr(statement, "value", None), "_kws", {}).get("kws", ()))

    def named(self, operand: Any, missing: Any = None) -> Any:
        """The constant that an operand is, such as 2 or ``np.inf``. Otherwise it raises ``missing``, or gives None."""
        found = _named(self._state, operand, _UNKNOWN)
        if found is _UNKNOWN and missing:
            raise missing
        return None if found is _UNKNOWN else found

    def is_known(self, function: Any) -> bool:
        """Whether numba has a version of its own."""
        with contextlib.suppress(Exception):
            return bool(self._state.typingctx.resolve_value_type(function))
        return False

    def forget(self, operand: Any) -> None:
        """A passing value that is no longer used need not have a type."""
        made = ir_utils.guard(ir_utils.get_definition, self._state.func_ir, operand)
        lines = (line for block in self._state.func_ir.blocks.values() for line in block.body)
        for line in [*self._body, *lines] if operand.is_temp else ():
            if isinstance(line, ir.Assign) and line.value is made and line.target.is_temp:
                line.value = ir.Const(None, line.loc)

    def rename(self, operand: Any, value: Any) -> None:
        ir_utils.get_definition(self._state.func_ir, operand).value = value

    def forget_callee(self) -> None:
        if getattr(self._statement.value, "op", None) == "call":
            self.forget(self._statement.value.func)

    @property
    def types(self) -> list[Any]:
        return list(map(self.type_of, self.operands))

    @property
    def result_type(self) -> Any:
        return self.type_of(self._statement.target)

    def type_of(self, value: Any) -> Any:
        return self._state.typemap[value.name]

    def origin(self, operand: Any) -> tuple[Any, list[Any]]:
        """What made a value, and from what: an operator, a call, an attribute, a constant, ``list`` or ``tuple``."""
        made = ir_utils.guard(ir_utils.get_definition, self._state.func_ir, operand)
        if isinstance(made, ir.Const):
            return made.value, []
        kind = made.op if isinstance(made, ir.Expr) else None
        if kind in ("build_list", "build_tuple") and made.items and self._is_as_written(operand, made):
            return list if kind == "build_list" else tuple, list(made.items)
        if kind == "call":
            return ("call", _named(self._state, made.func)), list(made.args)
        if kind == "getattr":
            return ("attribute", made.attr), [made.value]
        if kind in ("binop", "inplace_binop"):
            return made.fn, [made.lhs, made.rhs]
        return (made.fn, [made.value]) if kind == "unary" else (None, [])

    def is_list(self, operand: Any) -> bool:
        return getattr(ir_utils.guard(ir_utils.get_definition, self._state.func_ir, operand), "op", "") == "build_list"

    def _is_as_written(self, operand: Any, made: Any) -> bool:
        """A list that has a name may have been changed since, and an item's name may have been bound again."""
        if operand.is_temp or (made.op == "build_tuple" and all(item.is_temp for item in made.items)):
            return True
        places = [k for k, line in enumerate(self._body) if getattr(line, "value", None) is made]
        since = self._body[places[0] :] if places else []
        return (
            bool(since)
            and since[0].target == operand
            and not any(
                operand in line.list_vars() or getattr(line, "target", None) in made.items for line in since[1:]
            )
        )

    def call(self, function: Any, *operands: Any) -> Any:
        """A new value, computed just before this step. The function ``tuple`` packs its operands."""
        place = self._statement.loc
        if function is tuple:
            return self._define(ir.Expr.build_tuple(list(operands), place), None)
        self._state.typingctx.refresh()  # the function may be an intrinsic that was made just now
        callee_type = self._state.typingctx.resolve_value_type(function)
        callee = self._define(ir.Global("replacement", function, place), callee_type)
        expression = ir.Expr.call(callee, operands, (), place)
        if self._state.typemap is None:
            return self._define(expression, None)
        given = tuple(self._state.typemap[operand.name] for operand in operands)
        signature = self._state.calltypes[expression] = callee_type.get_call_type(self._state.typingctx, given, {})
        return self._define(expression, signature.return_type)

    def become(self, value: Any) -> None:
        """Drop this step. Its result, if it has one, is the value instead."""
        if isinstance(self._statement, ir.Assign):
            self._statement.value = value
        else:
            self._statement = None

    def unwrap(self, position: int) -> bool:
        """Drop the call of one argument that has just made an operand, and take that argument instead."""
        operand = self.operands[position]
        places = [k for k, line in enumerate(self._body) if getattr(line, "target", None) == operand]
        if not (operand.is_temp and places and all(_is_constant(line) for line in self._body[places[-1] + 1 :])):
            return False
        (self.operands[position],) = self._body.pop(places[-1]).value.args
        return True

    def set_operand(self, position: int, value: Any) -> None:
        holder = self._statement.value if isinstance(self._statement, ir.Assign) else self._statement
        if getattr(holder, "op", None) == "call":
            holder.args = [*holder.args[:position], value, *holder.args[position + 1 :]]
        else:
            setattr(holder, OPERANDS[getattr(holder, "op", type(holder))][position], value)
        self.operands[position] = value
        if self._state.typemap is not None:
            self.retype(*self.types)

    def retype(self, *operand_types: Any) -> None:
        """Have the operands reach this step as these types, where numba would have converted them first."""
        holder = self._statement.value if isinstance(self._statement, ir.Assign) else self._statement
        self._state.calltypes[holder] = self._state.calltypes.pop(holder).replace(args=operand_types)

    def _define(self, value: Any, value_type: Any) -> Any:
        variable = self.operands[0].scope.redefine("$edited", self._statement.loc)
        if self._state.typemap is not None:
            self._state.typemap[variable.name] = value_type
        self._body.append(ir.Assign(value, variable, self._statement.loc))
        return variable


def _is_constant(statement: Any) -> bool:
    return isinstance(getattr(statement, "value", None), ir.Const)


def _operation(state: Any, statement: Any) -> tuple[Any, list[Any]] | None:
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
        return index and (operator.setitem, [statement.target, index, statement.value])
    if isinstance(statement, ir.SetAttr):
        return ("assign", statement.attr), [statement.target, statement.value]
    value = statement.value if isinstance(statement, ir.Assign) else None
    kind = value.op if isinstance(value, ir.Expr) else None
    if value is None or kind is None:
        return None
    if kind in ("binop", "inplace_binop", "unary"):
        return value.fn, [value.value] if kind == "unary" else [value.lhs, value.rhs]
    if kind == "static_getitem" and re.search(
        r"\[|^Ellipsis", repr(value.index)
    ):  # numba takes no list, nor a lone ...
        statement.value, kind = (value := ir.Expr.getitem(value.value, value.index_var, value.loc)), "getitem"
    if kind == "getitem":
        return operator.getitem, [value.value, value.index]
    if kind == "call" and not value.vararg and not (value.kws and state.typemap is not None):
        callee = ir_utils.guard(ir_utils.get_definition, state.func_ir, value.func)
        function = _named(state, value.func)
        if function is None and getattr(callee, "op", None) == "getattr":
            return numpy.ravel if callee.attr == "ravel" else callee.attr, [callee.value, *value.args]
        return function, list(value.args)
    return None


def _named(state: Any, variable: Any, otherwise: Any = None) -> Any:
    """A constant, or the object that a chain such as ``np.fft.rfft`` names."""
    made = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
    if isinstance(made, ir.Expr) and made.op == "getattr":
        holder = _named(state, made.value)
        return getattr(holder, made.attr, otherwise) if isinstance(holder, ModuleType | numpy.ufunc) else otherwise
    return made.value if isinstance(made, ir.Global | ir.FreeVar | ir.Const) else otherwise


def _edit(state: Any, rule: Callable[[Step], None]) -> bool:
    for block in state.func_ir.blocks.values():
        body: list[Any] = []
        for statement in block.body:
            if operation := _operation(state, statement):
                step = Step(state, statement, body, *operation)
                try:
                    rule(step)
                except Refusal as refusal:
                    if not _is_users(statement.loc.filename):  # the line that called this one is at fault
                        raise
                    raise _refused(state.func_id.func.__name__, statement.loc, refusal) from None
                statement = step._statement
            body += [statement] if statement else []
        block.body = body
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
    return True


def _refused(title: str, place: Any, refusal: Refusal) -> CompileError:
    return CompileError(located(Location(place.filename, place.line), f"{title} {refusal}."))


def _keep_order(state: Any) -> None:
    """numba computes a whole array expression where it ends, even if a call in between changes one of its arrays."""
    for block in state.func_ir.blocks.values():
        waiting: dict[str, Any] = {}
        for statement in list(block.body):
            value = statement.value if isinstance(statement, ir.Assign) else None
            kind = value.op if isinstance(value, ir.Expr) else None
            for variable in statement.list_vars():
                waiting.pop(variable.name, None)
            callee = state.typemap[value.func.name] if value and kind == "call" else None
            is_pure = isinstance(callee, types.Function | types.NumberClass) or kind not in ("call", "inplace_binop")
            for earlier in [] if value and is_pure else waiting.values():
                spare = block.scope.redefine("$early", earlier.loc)
                state.typemap[spare.name] = state.typemap[earlier.target.name]
                block.insert_after(ir.Assign(spare, earlier.target, earlier.loc), earlier)
                earlier.target = spare
            waiting = waiting if value and is_pure else {}
            if kind in ("binop", "unary", "call") and isinstance(state.typemap[statement.target.name], types.Array):
                waiting |= {statement.target.name: statement} if statement.target.is_temp else {}


@register_pass(mutates_CFG=False, analysis_only=False)
class _BeforeTyping(FunctionPass):
    _name = "antiphase_before_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.typemap = None
        return _edit(state, state.pipeline.before_typing)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Narrowing(FunctionPass):
    """Makes a float32 of each operand that the rule picks, and finds the types again, until it picks none."""

    _name = "antiphase_narrowing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        picked: dict[int, int] = {}

        def pick(step: Step) -> None:
            if (position := state.pipeline.narrowed(step)) is not None:
                picked[id(step._statement)] = position

        def narrow(step: Step) -> None:
            if (position := picked.pop(id(step._statement), None)) is not None:
                step.set_operand(position, step.call(numpy.float32, step.operands[position]))

        has_singles = numba.float32 in (getattr(found, "dtype", found) for found in state.typemap.values())
        while has_singles and _edit(state, pick) and picked:
            state.typemap = state.calltypes = state.return_type = None
            _edit(state, narrow)
            typed_passes.NopythonTypeInference().run_pass(state)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _AfterTyping(FunctionPass):
    _name = "antiphase_after_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _edit(state, state.pipeline.after_typing)
        _keep_order(state)
        return True


class _Lowering(lowering.Lower):
    """Keeps a checked function's sums in their written order, and marks each of a user's errors with its line."""

    def __init__(self, context: Any, *arguments: Any, **options: Any) -> None:
        strict = context.subtarget(fastmath=FastMathOptions({"contract"})) if context.enable_boundscheck else context
        super().__init__(strict, *arguments, **options)

    def lower_inst(self, statement: Any) -> None:
        blocks, function = self.function.blocks, self.func_ir.func_id.func
        touched, count = self.builder.block, len(blocks)
        super().lower_inst(statement)
        if getattr(function, "tag", None) == 0 and self.context.enable_boundscheck and isinstance(statement, ir.Jump):
            self._keep_scalar(self.builder.block.terminator)
        if tag := getattr(function, "tag", 0):
            offset = min(max(statement.loc.line - function.__code__.co_firstlineno, 0), 2**LINE_BITS - 1)
            for block in (touched, *blocks[count:]):
                if isinstance(ending := block.terminator, llvm_ir.Ret) and ending.return_value.type == STATUS:
                    builder, status = llvm_ir.IRBuilder(block), ending.return_value
                    builder.position_before(ending)
                    is_new = builder.icmp_signed("==", status, STATUS(1))  # any status from 1 up is an exception
                    ending.operands = [builder.select(is_new, STATUS(tag << LINE_BITS | offset), status)]
                    ending._clear_string_cache()

    def _keep_scalar(self, jump: Any) -> None:
        """A built-in block's hot loops are unchecked. Vectorising its others would take half the time to compile."""
        off = self.module.add_metadata(["llvm.loop.vectorize.enable", llvm_ir.IntType(1)(0)])
        loop = llvm_ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        loop.operands = (loop, off)
        jump.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.BaseNativeLowering):
    _name = "antiphase_lowering"  # type: ignore[assignment]
    lowering_class = _Lowering


def pipeline(
    before_typing: Callable[[Step], None], narrowed: Callable[[Step], int | None], after_typing: Callable[[Step], None]
) -> type:
    """numba's own passes, with a rule applied to every step before types are known, and another after."""

    class Pipeline(compiler.CompilerBase):
        def define_pipelines(self) -> list[Any]:
            self.before_typing, self.narrowed, self.after_typing = before_typing, narrowed, after_typing
            passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(_BeforeTyping, untyped_passes.InlineInlinables)
            passes.add_pass_after(_Narrowing, typed_passes.NopythonTypeInference)
            passes.add_pass_after(_AfterTyping, typed_passes.PreLowerStripPhis)
            passes.passes = [(_Lower if p is typed_passes.NativeLowering else p, text) for p, text in passes.passes]
            passes.finalize()
            return [passes]

    return Pipeline


def _is_users(file: str) -> bool:
    return not (
        {"numba", "compiler", "unknown location"} & {*Path(file).parts} or re.search(r"runtime.functions", file)
    )


def explained(error: Exception, title: str, function: Any) -> CompileError:
    """One message for the innermost failure in the user's code, in place of numba's pages."""
    if isinstance(error, CompileError):
        return error
    text, code = re.sub(r"\x1b\[\d+m", "", str(error)), function.__code__
    named = re.findall(r'File "([^"]+)", line (\d+)', text) or re.findall(r"Raised from (.+) \((\d+)\)", text)
    places = [Location(file, int(line)) for file, line in named]
    inside = [place for place in places if _is_users(place.file)]
    frame = None if inside else error.__traceback__
    while frame:  # an error that is not numba's own has no line in its text
        variables = frame.tb_frame.f_locals
        place = getattr(variables.get("constraint") or variables.get("statement"), "loc", None)
        inside[:0] = [Location(place.filename, place.line)] if place and _is_users(place.filename) else []
        frame = frame.tb_next
    where = inside[0] if inside else Location(code.co_filename, code.co_firstlineno)
    if isinstance(error, Refusal):
        return CompileError(located(where, f"{title} {error}."))
    lines = [row.strip(" >") for row in text.splitlines() if row.strip() and not row.startswith("Failed in")]
    reason = lines[0] if lines else type(error).__name__
    if reason.startswith("No implementation") and len(lines) > 1:
        reason = f"there is no compiled form of {lines[1]}"
    if "setitem(readonly array" in reason:
        return CompileError(located(where, f"{title} writes to an input, or to an array that is not in a state()."))
    advice = "Write it another way, or make the block a PythonBlock."
    return CompileError(located(where, f"numba cannot compile {title}: {reason[:200].rstrip('.:')}. {advice}"))


# Calls that are decided by their arguments' types.


class Chooser:
    """A function for compiled code. ``choose`` takes the arguments' types, and gives the compiled function to call."""

    def __init__(self, choose: Callable[..., Any]) -> None:
        self.choose = functools.cache(choose)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.choose.__name__} has only a compiled form.")


class _ChooserType(types.Callable, types.Dummy):
    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser
        super().__init__(f"{chooser.choose.__name__}_{id(chooser)}")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        arguments = tuple(map(types.unliteral, arguments))
        return signature_of(self.chooser.choose(*arguments, *keywords.values()), context, arguments, keywords)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return self.chooser.choose(*signature.args).get_overload(signature)


register_model(_ChooserType)(models.OpaqueModel)
typeof_impl.register(Chooser)(lambda chooser, _: _ChooserType(chooser))


def type_of(value: Any) -> Any:
    """Unlike ``numba.typeof``, it knows NumPy's functions."""
    if callable(value):
        cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(value)


def signature_of(function: Any, context: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
    return types.Dispatcher(function).get_call_type(context, arguments, keywords)


def call(context: Any, builder: Any, function: Any, argument_types: tuple[Any, ...], values: Any) -> Any:
    """Emit a call to a compiled function."""
    signature = signature_of(function, context.typing_context, argument_types, {})
    values = [context.cast(builder, *entry) for entry in zip(values, argument_types, signature.args, strict=True)]
    return context.get_function(types.Dispatcher(function), signature)(builder, values)


def declare_attributes(owner: type, attribute: Callable[[Any, str], Any], method: Callable[..., Any]) -> None:
    """Give a type members. ``attribute(self, name)`` gives the type of one, or None for a method.

    For those, ``method(self, name, resolve)`` gives the signature that ``resolve(function)`` finds.
    """
    lowered: set[str] = set()

    @infer_getattr
    class Attributes(AttributeTemplate):
        key = owner

        def generic_resolve(self, this: Any, name: str) -> Any:  # type: ignore[override]
            if (found := attribute(this, name)) is not None:
                return found

            class Method(AbstractTemplate):
                key = (owner, name)

                def generic(self, arguments: Any, keywords: Any) -> Any:
                    plain = (this, *map(types.unliteral, arguments))
                    return method(this, name, lambda f: signature_of(f, self.context, plain, keywords)).as_method()

            if name not in lowered:
                lowered.add(name)
                lower_builtin((owner, name), owner, types.VarArg(types.Any))(
                    lambda context, builder, s, values: call(context, builder, s.args[0].methods[name], s.args, values)
                )
                cpu_target.target_context.refresh()
            return types.BoundFunction(Method, this)


# Arrays and errors, in LLVM's terms.


def array_at(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any], owner: Any = None) -> Any:
    """A C-ordered array. Without an ``owner``, its memory is not counted."""
    strides = [WORD(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    model = context.data_model_manager[array_type]
    found = {"nitems": functools.reduce(builder.mul, shape) if shape else WORD(1), "itemsize": strides[-1]}
    found["data"] = builder.bitcast(data, context.get_data_type(array_type.dtype).as_pointer())
    array = model.get_value_type()(None)
    for name, value in (found if owner is None else found | {"meminfo": owner}).items():
        array = model.set(builder, array, value, name)
    for axis, pair in enumerate(zip(shape, strides, strict=False)):
        for name, value in zip(("shape", "strides"), pair, strict=True):
            array = builder.insert_value(array, value, [model.get_field_position(name), axis])
    return array


def members(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """An array's ``data``, ``nitems``, ``shape``, ``strides`` and ``meminfo``, which is its owner."""
    return context.make_array(array_type)(context, builder, value)


def drop(context: Any, builder: Any, value_type: Any, value: Any) -> None:
    context.nrt.decref(builder, value_type, value)


def raise_if(context: Any, builder: Any, condition: Any, error: type, message: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, error, (message,))


def stack_slot(builder: Any, value_type: Any) -> Any:
    return cgutils.alloca_once(builder, value_type)


@intrinsic
def may_overlap(typing_context: Any, first: Any, second: Any) -> Any:
    """Whether two arrays may share memory other than element for element."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        extents, layouts = [], []
        for array_type, value in zip(signature.args, values, strict=True):
            array = members(context, builder, array_type, value)
            shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
            extents += arrayobj.get_array_memory_extents(
                context, builder, array_type, array, shape, strides, array.data
            )
            layouts.append([builder.ptrtoint(array.data, WORD), array.nitems, *strides])
        differ = cgutils.true_bit
        if len(layouts[0]) == len(layouts[1]):
            differ = functools.reduce(builder.or_, map(functools.partial(builder.icmp_signed, "!="), *layouts))
        return builder.and_(differ, arrayobj.extents_may_overlap(context, builder, *extents))

    return types.boolean(first, second), generate


@intrinsic
def _propagate(typing_context: Any, status: Any, raised: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[1], builder.function.args[1].type.pointee)
        found = context.call_conv._get_return_status(builder, builder.trunc(values[0], STATUS), pointer)
        context.call_conv.return_status_propagate(builder, found)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


_raise = numba.njit(lambda status, raised: _propagate(status, raised))


def exception_of(status: int, raised: int) -> tuple[Exception, int, int]:
    """What an entry raised, the ``tag`` of the user's function that it came from (or 0), and the line within it."""
    try:
        _raise(status, raised)
    except Exception as error:
        return error.with_traceback(None), status >> LINE_BITS, status % 2**LINE_BITS
    raise AssertionError(f"the status {status} is no exception")


# Machine code.


class _Deferred(codegen.JITCodeLibrary):
    """numba optimises and emits each function, and then again inside every caller. This does so only if asked."""

    _is_emitted = False
    _environment: Any = None

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _emit(self) -> None:
        if not self._is_emitted:
            self._is_emitted, self._finalized = True, False
            self._shared_module = None  # the copy that an entry may have linked lacks its callees
            super().finalize()
            if self._environment:
                self._codegen.set_env(*self._environment)  # type: ignore[attr-defined]

    def _get_module_for_linking(self) -> Any:
        self._emit()
        return super()._get_module_for_linking()

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        try:
            self._final_module.get_function(name)
        except NameError:
            return 0
        self._emit()
        return super().get_pointer_to_function(name)

    @property
    def codegen(self) -> Any:
        return self._codegen if self._is_emitted or not self._finalized else self

    def set_env(self, name: str, value: Any) -> None:
        self._environment = name, value


class MachineCode(NamedTuple):
    """An object file with one function. It is not ``portable`` if it holds an address in this process."""

    content: bytes
    environments: list[str]
    portable: bool


@contextlib.contextmanager
def _compiling() -> Iterator[Any]:
    generator, collecting = cpu_target.target_context.codegen(), gc.isenabled()
    with global_compiler_lock, shortcuts.taken():
        cpu_target.target_context.refresh()
        generator._library_class = _Deferred
        inline_closurecall.enable_inline_arraycall = False  # it takes np.array of a comprehension for one of numbers
        gc.disable()  # the compiler makes millions of objects and frees few
        try:
            yield generator
        finally:
            del generator._library_class
            inline_closurecall.enable_inline_arraycall = True
            if collecting and not gc.get_freeze_count():  # they become old without being looked through
                gc.freeze()
                gc.unfreeze()
            if collecting:
                gc.enable()


def machine_code(function: Any, argument: Any) -> MachineCode:
    """Compile a function of one pointer that returns an integer, with all that it calls, as a whole."""
    with _compiling() as generator:
        function.compile(types.int64(argument))
        result = function.overloads[argument,]
        module = result.library._final_module.clone()
        module.get_function(result.fndesc.llvm_func_name).name = ENTRY
        for library in _callers_first(result.library)[1:]:  # the linker takes only what has been asked for so far
            module.link_in(codegen.JITCodeLibrary._get_module_for_linking(library), preserve=True)
        names = [value.name for value in module.global_variables]
        used = sorted({name.partition(USES_ENVIRONMENT)[2] for name in names}.intersection(names))
        for value in (*module.functions, *module.global_variables):
            # An address keeps its own linkage: it is dropped if unused, and otherwise never folded into the code.
            if not (value.is_declaration or value.name in (ENTRY, *used) or value.name.startswith(ADDRESS)):
                value.linkage = "internal"
        _optimise(module, generator._tm)
        # Each helper that a body calls has such an address, which is of no use once the call is compiled.
        portable = not any(value.name.startswith(ADDRESS) for value in module.global_variables)
        has_constants = any(getattr(environment.lookup_environment(name), "consts", None) for name in used)
        return MachineCode(generator._tm.emit_object(module), used, portable and not has_constants)


def _optimise(module: Any, machine: Any) -> None:
    """Inline first, and drop the reference counts that are then needless: they keep loops from vectorising.

    Only small functions are inlined, and the block's own method. LLVM's time grows faster than a function's size.
    """
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_interleaving = True
    options.loop_unrolling = options.slp_vectorization = False
    _run_passes(module, machine, ("global_dead_code_eliminate", *TIDYING, "always_inliner", *TIDYING))
    entry = str(module.get_function(ENTRY))
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY and b"inline" not in b"".join(function.attributes):
            is_small = function.name in entry or sum(1 for _ in function.blocks) <= MOST_BLOCKS_INLINED
            function.add_function_attribute("alwaysinline" if is_small else "noinline")
    _run_passes(module, machine, ("always_inliner", *TIDYING, "refprune"))
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)


def _run_passes(module: Any, machine: Any, names: tuple[str, ...]) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))


def _callers_first(root: Any) -> list[Any]:
    finished: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in finished:
            is_whole = not isinstance(library, _Deferred) or library._is_emitted
            for callee in () if is_whole else library._linking_libraries:
                visit(callee)
            finished[library] = None

    visit(root)
    return list(reversed(finished))


def load(code: MachineCode) -> tuple[int, Any]:
    """The entry's address, and what must be kept for it to stay there."""
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""),
            machine,
            use_lmm=numba.config.USE_LLVMLITE_MEMORY_MANAGER,  # type: ignore[attr-defined]
        )
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
        engine.finalize_object()
        kept = [environment.lookup_environment(name) or environment.Environment({}) for name in code.environments]
        for name, value in zip(code.environments, kept, strict=True):
            ctypes.c_void_p.from_address(engine.get_global_value_address(name)).value = id(value)
        return engine.get_function_address(ENTRY), (engine, code, kept)


def processor() -> tuple[str, ...]:
    return cpu_target.target_context.codegen().magic_tuple()
