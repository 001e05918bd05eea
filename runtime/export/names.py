"""Users' names and text, made safe for C."""

from __future__ import annotations

import itertools
import re
import textwrap
import unicodedata

KEYWORDS = """auto break case char const continue default do double else enum extern float for goto if inline int long
register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while asm typeof
bool true false complex imaginary errno linux unix i386 class new delete this template typename namespace operator
private public protected virtual friend using try catch throw export explicit mutable and or not xor main stdin stdout
stderr math_errhandling work counts counted fence alignas alignof and_eq bitand bitor compl concept consteval constexpr
constinit const_cast co_await co_return co_yield decltype dynamic_cast noexcept not_eq nullptr or_eq reinterpret_cast
requires static_assert static_cast thread_local typeid xor_eq near far small interface min max"""
FUNCTIONS = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh
acosh atanh hypot erf erfc tgamma lgamma floor ceil trunc rint fabs fmod copysign isnan isinf isfinite signbit cabs
carg creal cimag conj csqrt cexp clog cpow csin ccos ctan csinh ccosh ctanh memmove memcpy memset"""
RESERVED = {*KEYWORDS.split(), *(name + end for name in FUNCTIONS.split() for end in ("", "f"))}
MACRO = re.compile(r"I|[A-Z][A-Z0-9_]+|complex_.*|UNROLLED|.*_(t|[fic]\d\d+)")
WIDTH = 116


def identifier(text: str) -> str:
    """Letters outside ASCII are spelled out, so that μ becomes mu."""
    letters = (
        c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower()
        for c in unicodedata.normalize("NFKD", text)
        if not unicodedata.combining(c)
    )
    name = re.sub(r"[^A-Za-z0-9]+", "_", "".join(letters)).strip("_") or "unnamed"
    name = f"n{name}" if name[0].isdigit() else name
    return f"{name}_" if name in RESERVED or MACRO.fullmatch(name) else name


class Names:
    """Gives out identifiers, each once. Those of an inner scope never hide those of the ``outer`` one."""

    def __init__(self, outer: Names | None = None) -> None:
        self._outer, self._taken, self._inner = outer, set[str](), set[str]()

    def fresh(self, text: str) -> str:
        name, others = identifier(text), self._outer._taken if self._outer else self._inner
        options = itertools.chain([name], (f"{name.rstrip('_')}_{count}" for count in itertools.count(2)))
        found = next(option for option in options if option not in self._taken and option not in others)
        self._taken.add(found)
        if self._outer:
            self._outer._inner.add(found)
        return found


def comment(text: str, indent: str = "") -> str:
    """No text can end it early, or form a trigraph."""
    plain = "".join(c if c.isprintable() or c == "\n" else " " for c in text.replace("``", ""))
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain).replace("\\", "\N{SET MINUS}")
    lines = [part for line in plain.splitlines() for part in textwrap.wrap(line, WIDTH - len(indent)) or [""]]
    return f"{indent}/* " + f"\n{indent} * ".join(lines).replace(" \n", "\n") + " */"
