"""What each operation of the typed form computes, and its derivatives.

In the texts, a and b are the operands and r the result. The adjoint g of a complex number z is dL/dRe z + j dL/dIm z.
"""

from __future__ import annotations

# The value, and then its derivative by each operand. These hold for real and complex numbers alike.
SMOOTH: dict[str, tuple[str, ...]] = {
    "/": ("{a} / {b}", "1 / {b}", "-{r} / {b}"),
    "pow": ("np.power({a}, {b})", "{b} * np.power({a}, {b} - 1)", "times({r}, np.log({a}))"),
    "sqrt": ("np.sqrt({a})", "0.5 * inverse({r})"),
    "cbrt": ("np.cbrt({a})", "inverse(3 * {r} * {r})"),
    "exp": ("np.exp({a})", "{r}"),
    "exp2": ("np.exp2({a})", "{r} * math.log(2)"),
    "expm1": ("np.expm1({a})", "{r} + 1"),
    "log": ("np.log({a})", "1 / {a}"),
    "log2": ("np.log2({a})", "1 / ({a} * math.log(2))"),
    "log10": ("np.log10({a})", "1 / ({a} * math.log(10))"),
    "log1p": ("np.log1p({a})", "1 / (1 + {a})"),
    "sin": ("np.sin({a})", "np.cos({a})"),
    "cos": ("np.cos({a})", "-np.sin({a})"),
    "tan": ("np.tan({a})", "1 + {r} * {r}"),
    "asin": ("np.arcsin({a})", "1 / np.sqrt(1 - {a} * {a})"),
    "acos": ("np.arccos({a})", "-1 / np.sqrt(1 - {a} * {a})"),
    "atan": ("np.arctan({a})", "1 / (1 + {a} * {a})"),
    "atan2": ("np.arctan2({a}, {b})", "{b} * inverse({a} * {a} + {b} * {b})", "-{a} * inverse({a} * {a} + {b} * {b})"),
    "sinh": ("np.sinh({a})", "np.cosh({a})"),
    "cosh": ("np.cosh({a})", "np.sinh({a})"),
    "tanh": ("np.tanh({a})", "1 - {r} * {r}"),
    "asinh": ("np.arcsinh({a})", "1 / np.hypot({a}, 1.0)"),
    "acosh": ("np.arccosh({a})", "1 / np.sqrt({a} * {a} - 1)"),
    "atanh": ("np.arctanh({a})", "1 / (1 - {a} * {a})"),
    "hypot": ("np.hypot({a}, {b})", "{a} * inverse({r})", "{b} * inverse({r})"),
    "erf": ("math.erf({a})", "2 / math.sqrt(math.pi) * np.exp(-{a} * {a})"),
    "erfc": ("math.erfc({a})", "-2 / math.sqrt(math.pi) * np.exp(-{a} * {a})"),
    "fabs": ("abs({a})", "np.sign({a})"),
    "copysign": ("np.copysign({a}, {b})", "np.sign({a}) * np.copysign(1.0, {b})", "0.0"),
    "fmod": ("np.fmod({a}, {b})", "1.0", "-np.rint(({a} - {r}) / {b})"),
    "modulo": ("{a} % {b}", "1.0", "-np.rint(({a} - {r}) / {b})"),
}
# The value, and then each operand's whole adjoint.
DIRECT: dict[str, tuple[str, ...]] = {
    "+": ("{a} + {b}", "{g}", "{g}"),
    "-": ("{a} - {b}", "{g}", "-{g}"),
    "*": ("{a} * {b}", "{g} * {b}.conjugate()", "{g} * {a}.conjugate()"),
    "negate": ("-{a}", "-{g}"),
    "square": ("{a} * {a}", "2 * {g} * {a}.conjugate()"),
    "creal": ("{a}.real", "{g}"),
    "cimag": ("{a}.imag", "complex(0.0, {g})"),
    "conj": ("{a}.conjugate()", "{g}.conjugate()"),
    "rectangular": ("complex({a}, {b})", "{g}.real", "{g}.imag"),
    "norm": ("norm({a})", "2 * {g} * {a}"),
    "cabs": ("abs({a})", "times({g}, {a} * inverse({r}))"),
    "direction": ("{a} * inverse(abs({a}))", "1j * {r} * ({g} * {r}.conjugate()).imag * inverse(abs({a}))"),
}
# When each gives its second operand. Its gradient is that of the side taken.
CHOICES = {
    "min": "{b} < {a}",
    "max": "{b} > {a}",
    "fmin": "{b} < {a} or {a} != {a}",
    "fmax": "{b} > {a} or {a} != {a}",
    "minimum": "not ({a} < {b} or {a} != {a})",
    "maximum": "not ({a} > {b} or {a} != {a})",
}
# What changes only in steps, so that its gradient is 0.
STEPS = {
    **{
        symbol: f"{{a}} {symbol} {{b}}" for symbol in ("<", "<=", ">", ">=", "==", "!=", "&", "|", "^", "<<", ">>", "%")
    },
    **{name: f"np.{name}({{a}})" for name in ("floor", "ceil", "trunc", "rint", "sign", "isnan", "isinf", "isfinite")},
    "&&": "bool({a}) and bool({b})",
    "||": "bool({a}) or bool({b})",
    "!": "not {a}",
    "floor_divide": "{a} // {b}",
    "floor_quotient": "np.floor_divide({a}, {b})",
    "power": "{a} ** {b}",
    "bits": "int(np.float32({a}).view(np.int32))",
}
