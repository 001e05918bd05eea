"""Complex numbers in C, as a struct of two parts. Any compiler takes it, and a product calls no library."""

from __future__ import annotations

# Each has a name, the type of its result, its parameters and its body. Z is the complex type, T that of its parts, and
# F is libm's suffix.
HELPERS = {
    "of": ("of", "{Z}", "{T} re, {T} im", "return ({Z}){{re, im}};"),
    "+": ("add", "{Z}", "{Z} a, {Z} b", "return ({Z}){{a.re + b.re, a.im + b.im}};"),
    "-": ("subtract", "{Z}", "{Z} a, {Z} b", "return ({Z}){{a.re - b.re, a.im - b.im}};"),
    "*": ("multiply", "{Z}", "{Z} a, {Z} b", "return ({Z}){{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}};"),
    "* real": ("scale", "{Z}", "{Z} a, {T} b", "return ({Z}){{a.re * b, a.im * b}};"),
    "/ real": ("shrink", "{Z}", "{Z} a, {T} b", "return ({Z}){{a.re / b, a.im / b}};"),
    "/": (
        "divide",
        "{Z}",
        "{Z} a, {Z} b",
        """/* By the ratio of b's parts, since their squares may overflow. */
    if (fabs{F}(b.re) >= fabs{F}(b.im)) {{
        {T} ratio = b.re == 0 ? 0 : b.im / b.re, size = b.re == 0 ? 0 : b.re + b.im * ratio;
        return ({Z}){{(a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size}};
    }}
    {T} ratio = b.re / b.im, size = b.im + b.re * ratio;
    return ({Z}){{(a.re * ratio + a.im) / size, (a.im * ratio - a.re) / size}};""",
    ),
    "==": ("equal", "bool", "{Z} a, {Z} b", "return a.re == b.re && a.im == b.im;"),
    "!=": ("unequal", "bool", "{Z} a, {Z} b", "return a.re != b.re || a.im != b.im;"),
    "negate": ("negate", "{Z}", "{Z} a", "return ({Z}){{-a.re, -a.im}};"),
    "conj": ("conjugate", "{Z}", "{Z} a", "return ({Z}){{a.re, -a.im}};"),
    "square": ("square", "{Z}", "{Z} a", "return ({Z}){{a.re * a.re - a.im * a.im, a.re * a.im + a.im * a.re}};"),
    "norm": ("norm", "{T}", "{Z} a", "return a.re * a.re + a.im * a.im;"),
    "cabs": ("size", "{T}", "{Z} a", "return hypot{F}(a.re, a.im);"),
    "direction": (
        "direction",
        "{Z}",
        "{Z} a",
        "{T} size = hypot{F}(a.re, a.im);\n    return size == 0 ? ({Z}){{0, 0}} : ({Z}){{a.re / size, a.im / size}};",
    ),
}
THROUGH_LIBM = """union {{ {Z} parts; {T} complex whole; }} {copies}, result;
    result.whole = {function}{F}({arguments});
    return result.parts;"""


def complex_helper(operation: str, struct: str, part: str) -> tuple[str, str]:
    """The name and the definition of the function for an operation, which may be one of complex.h."""
    letters = "ab" if operation == "cpow" else "a"
    through_libm = operation[1:], "{Z}", ", ".join(f"{{Z}} {letter}" for letter in letters), THROUGH_LIBM
    name, result, parameters, body = HELPERS.get(operation, through_libm)
    text = f"static inline {result} complex_{name}({parameters})\n{{{{\n    {body}\n}}}}\n".format(
        Z=struct,
        T=part,
        F="f" if part == "float" else "",
        function=operation,
        copies=", ".join(f"{letter}_copy = {{{letter}}}" for letter in letters),
        arguments=", ".join(f"{letter}_copy.whole" for letter in letters),
    )
    return f"complex_{name}", text
