"""Terms as C expressions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import numbers as n
from .c_complex import complex_helper
from .form import (
    COMPLEX,
    INT32,
    LOWEST,
    REAL,
    Address,
    Kind,
    Linear,
    Load,
    Local,
    Member,
    Number,
    Operation,
    Table,
    Temporary,
    Term,
    Type,
)
from .names import identifier

ATOM, UNARY, PRODUCT, SUM, SHIFT, ORDER, BITS, AND, OR, CHOICE = range(10)  # from the tightest binding
BINDING = {
    **dict.fromkeys("*/%", PRODUCT), **dict.fromkeys("+-", SUM), "<<": SHIFT, ">>": SHIFT,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), ORDER), **dict.fromkeys("&|^", BITS), "&&": AND, "||": OR,
}  # fmt: skip
STORAGE = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64)
# Each has its parameters and its body. T is the type of the operands, and F is libm's suffix.
HELPERS = {
    "min": ("ab", "return b < a ? b : a;"),
    "max": ("ab", "return b > a ? b : a;"),
    "minimum": ("ab", "return a < b || isnan(a) ? a : b;"),
    "maximum": ("ab", "return a > b || isnan(a) ? a : b;"),
    "sign": ("a", "return isnan(a) ? a : ({T})((a > 0) - (a < 0));"),
    "square": ("a", "return a * a;"),
    "floor_divide": ("ab", "return a / b - (a % b != 0 && (a < 0) != (b < 0));"),
    "modulo": (
        "ab",
        "{T} left = {remainder};\n    return left == 0 ? {zero} : (left < 0) != (b < 0) ? left + b : left;",
    ),
    # 1.0 // 0.1 is 9, though 1.0 / 0.1 rounds to 10.
    "floor_quotient": (
        "ab",
        "{T} left = {remainder}, whole = rint{F}((a - left) / b) - (left != 0 && (left < 0) != (b < 0));\n"
        "    return b == 0 ? a / b : whole == 0 ? copysign{F}(0, a / b) : whole;",
    ),
    "power": ("ab", "{T} product = 1;\n    while (b-- > 0) {{\n        product *= a;\n    }}\n    return product;"),
    "bits": ("a", "int32_t bits;\n    memcpy(&bits, &a, sizeof bits);\n    return bits;"),
}


class Terms:
    """It keeps the ``constants``, ``helpers`` and ``tables`` that what it has printed needs."""

    def __init__(self, precision: str, prefix: str = "") -> None:
        self.is_single, self.complex = precision == "float32", f"{prefix}_complex"
        self.constants: dict[str, str] = {}
        self.helpers: dict[str, str] = {}
        self.tables: dict[str, Type] = {}

    def is_float(self, found: Type) -> bool:
        return self.is_single or found.kind is Kind.SINGLE

    def dtype(self, found: Type, *, packed: bool = False) -> np.dtype:
        """``packed`` is for an array's elements, which are no wider than they must be."""
        if found.kind is Kind.INT:
            return np.dtype(next(t for t in (STORAGE if packed else (np.int32, np.int64)) if Type.of(t).holds(found)))
        if found.kind is Kind.BOOL:
            return np.dtype(bool)
        part = np.dtype(np.float32 if self.is_float(found) else np.float64)
        return np.result_type(part, np.complex64) if found.kind is Kind.COMPLEX else part

    def type(self, found: Type, *, packed: bool = False) -> str:
        if found.is_whole:
            return f"{self.dtype(found, packed=packed)}{'_t' if found.kind is Kind.INT else ''}"
        return self.complex if found.kind is Kind.COMPLEX else "float" if self.is_float(found) else "double"

    def literal(self, value: Any, found: Type, *, is_floor: bool = True) -> str:
        """A number beyond a float's range becomes the nearest in it. Unless it may be a floor, a tiny one is 0."""
        if found.kind is Kind.BOOL:
            return "true" if value else "false"
        if found.kind is Kind.INT:
            if value == LOWEST:
                return "INT64_MIN"
            return f"INT64_C({value})" if abs(int(value)) > INT32.high else str(value)
        if found.kind is Kind.COMPLEX:
            real, imaginary = (self.literal(part, REAL, is_floor=is_floor) for part in (value.real, value.imag))
            return f"{{{real}, {imaginary}}}"
        if math.isnan(value):
            return "NAN" if self.is_float(found) else "(double)NAN"
        if math.isinf(value):
            return ("-" if value < 0 else "") + ("INFINITY" if self.is_float(found) else "HUGE_VAL")
        limits = np.finfo(self.dtype(found))
        size = min(abs(float(value)), float(limits.max))
        size = float(limits.tiny) * is_floor if 0 < size < float(limits.tiny) else size
        return str(limits.dtype.type(math.copysign(size, value))) + ("f" if self.is_float(found) else "")

    def text(self, term: Term, loosest: int = CHOICE) -> str:
        """In brackets, if it binds more loosely than is allowed."""
        text, binding = self._written(term)
        return f"({text})" if binding > loosest else text

    def _written(self, term: Term) -> tuple[str, int]:
        if isinstance(term, Number):
            return self._number(term)
        if isinstance(term, Table):
            self.tables[term.name] = term.type
        if isinstance(term, Local | Table | Temporary):
            return term.name, ATOM
        if isinstance(term, Member):
            return term.path, UNARY if term.path[0] in "&*" else ATOM
        if isinstance(term, Address):
            return f"{self.text(term.base)} + {self.text(term.offset, PRODUCT)}", SUM
        if isinstance(term, Load):
            text = self.place(term)
            is_plain = term.type.kind is not Kind.INT or self.dtype(term.base.type, packed=True) in (np.int32, np.int64)
            return (text, ATOM) if is_plain else (f"({self.type(term.type)}){text}", UNARY)  # C's int may have 16 bits
        if isinstance(term, Linear):
            return self._linear(term)
        assert isinstance(term, Operation)
        return self._operation(term)

    def place(self, term: Term) -> str:
        """As the left side of an assignment."""
        return f"{self.text(term.base, ATOM)}[{self.text(term.offset)}]" if isinstance(term, Load) else self.text(term)

    def _number(self, term: Number) -> tuple[str, int]:
        text = (f"({self.complex})" if term.type.kind is Kind.COMPLEX else "") + self.literal(term.value, term.type)
        binding = UNARY if text[0] in "-(" else ATOM
        if not term.name or "INF" in text or "NAN" in text:
            return text, binding
        name, text = f"K_{identifier(term.name).upper().strip('_')}", f"({text})" if binding else text
        while self.constants.setdefault(name, text) != text:
            name += "_"
        return name, ATOM

    def _wide(self, term: Term, loosest: int) -> str:
        return self.text(term, loosest) if term.type.is_wide else f"(int64_t){self.text(term, UNARY)}"

    def _linear(self, term: Linear) -> tuple[str, int]:
        pieces: list[tuple[bool, str]] = []
        for part, factor in sorted(term.parts, key=lambda pair: pair[1] < 0):
            widened = term.type.is_wide and (not pieces or abs(factor) != 1)
            text = (self._wide if widened else self.text)(part, PRODUCT if factor == 1 else UNARY)
            scaled = text if abs(factor) == 1 else f"{self.literal(abs(factor), term.type)} * {text}"
            pieces.append((factor < 0, scaled))
        if term.constant:
            place = 0 if pieces[0][0] and term.constant > 0 else len(pieces)  # 3 - k, and not -k + 3
            pieces.insert(place, (term.constant < 0, self.literal(abs(term.constant), term.type)))
        text = "-" * pieces[0][0] + pieces[0][1] + "".join(f" {'+-'[minus]} {piece}" for minus, piece in pieces[1:])
        return text, SUM if pieces[1:] or pieces[0][0] else PRODUCT

    def _operation(self, term: Operation) -> tuple[str, int]:
        name, operands = term.name, term.operands
        if name not in ("select", "address") and COMPLEX in (term.type, *(operand.type for operand in operands)):
            return self._of_complex(term)
        if name in BINDING:
            return self._binary(term)
        if name == "select":
            test, one, other = operands
            return f"{self.text(test, OR)} ? {self.text(one, OR)} : {self.text(other)}", CHOICE
        if name == "cast":
            return self._cast(term)
        if name in ("negate", "!", "address"):
            return {"negate": "-", "!": "!", "address": "&"}[name] + self.text(operands[0], ATOM), UNARY
        if name.startswith("is"):
            return f"{name}({self.text(operands[0])}) != 0", ORDER
        name = self._helper(term) if name in HELPERS else name + "f" * self.is_float(operands[0].type)
        return f"{name}({', '.join(map(self.text, operands))})", ATOM

    def _of_complex(self, term: Operation) -> tuple[str, int]:
        name, (first, *others) = term.name, term.operands
        if name in ("creal", "cimag"):
            return f"{self.text(first, ATOM)}.{'re' if name == 'creal' else 'im'}", ATOM
        if name in ("cast", "rectangular"):
            parts = (self.text(n.converted(part, REAL)) for part in (first, *others, n.ZERO)[:2])
            return f"{self._complex_helper('of')}({', '.join(parts)})", ATOM
        operands = sorted(term.operands, key=lambda one: one.type != COMPLEX) if name == "*" else term.operands
        if name in ("*", "/") and operands[1].type != COMPLEX:
            name = f"{name} real"
        else:
            operands = [n.converted(operand, COMPLEX) for operand in operands]
        return f"{self._complex_helper(name)}({', '.join(map(self.text, operands))})", ATOM

    def _complex_helper(self, operation: str) -> str:
        name, text = complex_helper(operation, self.complex, self.type(REAL))
        self.helpers[name] = text
        return name

    def _binary(self, term: Operation) -> tuple[str, int]:
        """Brackets go where C needs them, and also where compilers warn without them."""
        name, binding, (left, right) = term.name, BINDING[term.name], term.operands
        if name in ("&", "|") and term.kind is Kind.BOOL:
            return f"{self.text(left, ORDER)} {2 * name} {self.text(right, ORDER)}", BINDING[2 * name]
        if binding in (AND, OR):
            on_left, on_right = binding if getattr(left, "name", "") == name else ORDER, ORDER
        elif binding in (PRODUCT, SUM) and name != "%":
            on_left, on_right = binding, binding - 1
        else:
            on_left = on_right = SUM if binding == ORDER else UNARY
        if name in ("<<", ">>") and isinstance(left, Number) and not term.type.is_wide:  # C's int may have 16 bits
            return f"(int32_t){self.text(left, UNARY)} {name} {self.text(right, on_right)}", binding
        widened = term.type.is_wide and (name == "<<" or not right.type.is_wide)
        return f"{(self._wide if widened else self.text)(left, on_left)} {name} {self.text(right, on_right)}", binding

    def _cast(self, term: Operation) -> tuple[str, int]:
        (operand,), wanted = term.operands, self.type(term.type, packed=True)
        if term.type.kind is Kind.INT and not any(Type.of(t) == term.type for t in STORAGE):
            wanted = self.type(term.type)
        narrows = term.type.is_whole and term.type != operand.type and operand.type.is_wide
        if wanted == self.type(operand.type) and not narrows:
            return self._written(operand)
        widened = "(int64_t)" if wanted == "uint32_t" else "(int32_t)" if wanted.endswith(("t8_t", "t16_t")) else ""
        return f"{widened}({wanted}){self.text(operand, UNARY)}", UNARY

    def _helper(self, term: Operation) -> str:
        common = term.operands[0].type
        if term.name != "bits":
            common = common.joined(term.operands[-1].type).joined(term.type if term.name == "power" else INT32)
        dtype, (parameters, body) = self.dtype(common), HELPERS[term.name]
        name, suffix = f"{term.name}_{dtype.kind}{8 * dtype.itemsize}", "f" if self.is_float(common) else ""
        result = self.type(term.type if term.name == "bits" else common)
        remainder = "a % b" if common.is_whole else f"fmod{suffix}(a, b)"
        body = body.format(
            T=self.type(common),
            F=suffix,
            remainder=remainder,
            zero="0" if common.is_whole else f"copysign{suffix}(0, b)",
        )
        listed = ", ".join(f"{self.type(common)} {parameter}" for parameter in parameters)
        self.helpers[name] = f"static inline {result} {name}({listed})\n{{\n    {body}\n}}\n"
        return name
