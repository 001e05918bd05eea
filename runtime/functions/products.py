"""Forms of the sums of products. All are cases of einsum."""

from __future__ import annotations

import string
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .writing import Operand, listed, loops

LETTERS = string.ascii_letters


def _explicit(subscripts: str, operands: tuple[Operand, ...]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with none left to be understood."""
    np.einsum(subscripts, *(operand.example() for operand in operands))  # NumPy's own word on a mistake
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    spare = "".join(letter for letter in LETTERS if letter not in subscripts)
    counts = [operand.ndim - len(term.replace("...", "")) for term, operand in zip(terms, operands, strict=True)]
    dots = spare[: max(counts)]
    alone = sorted(letter for letter, count in Counter(left).items() if count == 1 and letter in LETTERS)
    terms = [term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, counts, strict=True)]
    return terms, right.replace("...", dots) if arrow else dots + "".join(alone)


def einsum(subscripts: str, *operands: Operand, optimize: Any = False) -> str:
    terms, kept = _explicit(subscripts, operands)
    dtype = np.result_type(*(operand.dtype for operand in operands))
    if dtype.kind in "biu" and dtype != np.int64:
        raise ValueError(f"a sum of {dtype} overflows unseen. Convert one side with .astype(np.int64)")
    if len(terms) == 1 and set(terms[0]) == set(kept):  # NumPy gives a view
        if len(terms[0]) not in (len(kept), 2):
            raise ValueError("it takes a diagonal only of a matrix")
        is_diagonal = len(terms[0]) > len(kept)
        return (
            f"return diagonal_of({operands[0]})"
            if is_diagonal
            else f"return {operands[0]}.transpose({listed(map(terms[0].index, kept))})"
        )
    # The innermost loop runs along the memory of the largest operand.
    innermost = max(terms, key=len)[-1:]
    summed = [letter for letter in dict.fromkeys("".join(terms)) if letter not in kept]
    order = sorted([*kept, *summed], key=lambda letter: letter == innermost)
    lines, places = [], [[f"i_{letter}" for letter in term] for term in terms]
    for letter in order:
        uses = [(k, axis) for k, term in enumerate(terms) for axis, own in enumerate(term) if own == letter]
        sizes = [operands[k].size(axis) for k, axis in uses]
        broadcasts = len(uses) > 1 and letter in kept and letter != innermost
        lines.append(f"n_{letter} = max({', '.join(sizes)})" if broadcasts else f"n_{letter} = {sizes[0]}")
        for (k, axis), size in zip(uses, sizes, strict=True):
            lines.append(f"assert {size} == n_{letter}{f' or {size} == 1' * broadcasts}, 'the sizes do not match'")
            places[k][axis] = f"min(i_{letter}, {size} - 1)" if broadcasts else f"i_{letter}"
    number = f"np.{dtype.type.__name__}"
    product = " * ".join(f"{operand.at(place)}" for operand, place in zip(operands, places, strict=True))
    target = f"result[{', '.join(f'i_{letter}' for letter in kept)}]" if kept else "result"
    lines.append(
        f"result = np.zeros({listed(f'n_{letter}' for letter in kept)}, {number})" if kept else f"result = {number}(0)"
    )

    def over(letters: Any, *inner: str) -> list[str]:
        return loops({f"i_{letter}": f"n_{letter}" for letter in letters}, *inner)

    if innermost in kept or not kept:
        return "\n".join([*lines, *over(order, f"{target} += {product}"), "return result"])
    total = f"total = {number}(0)", *over(order[len(kept) :], f"total += {product}"), f"{target} = total"
    return "\n".join([*lines, *over(kept, *total), "return result"])


def tensordot(a: Operand, b: Operand, axes: Any = 2) -> str:
    pairs = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = LETTERS[: a.ndim], list(LETTERS[a.ndim : a.ndim + b.ndim])
    for one, other in zip(normalize_axis_tuple(pairs[0], a.ndim), normalize_axis_tuple(pairs[1], b.ndim), strict=True):
        right[other] = left[one]
    return einsum(f"{left},{''.join(right)}", a, b)


def inner(a: Operand, b: Operand) -> str:
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else f"return {a} * {b}"


def dot(a: Operand, b: Operand) -> str | None:
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim and max(a.ndim, b.ndim) > 2 else None


def matmul(a: Operand, b: Operand) -> str | None:
    if max(a.ndim, b.ndim) <= 2 or not (a.ndim and b.ndim):
        return None
    rows, columns = "i" if a.ndim > 1 else "", "k" if b.ndim > 1 else ""
    return einsum(
        f"{'...' if a.ndim > 1 else ''}{rows}j,{'...' if b.ndim > 1 else ''}j{columns}->...{rows}{columns}", a, b
    )


def vdot(a: Operand, b: Operand) -> str | None:
    is_usual = a.ndim == b.ndim == 1 and a.dtype == b.dtype and a.dtype.kind in "fc" and not (a.items or b.items)
    return None if is_usual else f"return np.conj({a.flat()}) @ {b.flat()}"


def vecdot(x1: Operand, x2: Operand) -> str:
    return f"return np.einsum('...i,...i->...', np.conj({x1}), {x2})"


def kron(a: Operand, b: Operand) -> str | None:
    a, b = (operand.with_axes(max(a.ndim, b.ndim, 1)) for operand in (a, b))
    shape = listed(f"{a.size(k)} * {b.size(k)}" for k in range(a.ndim))
    return f"return ({a.at([':', 'None'] * a.ndim)} * {b.at(['None', ':'] * a.ndim)}).reshape({shape})"
