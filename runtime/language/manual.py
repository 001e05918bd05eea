"""A block's docstring in its parts, for the reference, for diagrams and for exported code.

A paragraph of ``name: text`` lines describes parameters, one of ``g.y = ...`` lines shows its use, and one that starts
with ``Source:`` cites it. The first of the other paragraphs is its equation.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
from typing import NamedTuple


class Entry(NamedTuple):
    equation: str
    details: list[str]
    parameters: dict[str, str]
    usage: str
    source: str


@functools.cache
def entry(cls: type) -> Entry:
    """Parameters are inherited, and so is the whole of a missing docstring."""
    names = [field.name for field in dataclasses.fields(cls) if field.init] if dataclasses.is_dataclass(cls) else []
    inherited = [entry(base) for base in cls.__bases__ if dataclasses.is_dataclass(base)]
    parameters = {name: text for base in inherited for name, text in base.parameters.items()}
    written = cls.__doc__ or ""
    if written.startswith(f"{cls.__name__}("):  # the signature, which dataclass puts in place of a missing docstring
        written = ""
    prose, usage, source = [], "", ""
    for paragraph in filter(None, inspect.cleandoc(written).split("\n\n")):
        if paragraph.lstrip().startswith("g."):
            usage = inspect.cleandoc(f"\n{paragraph}")
        elif paragraph.startswith("Source: "):
            source = " ".join(paragraph.split()[1:])
        elif paragraph.partition(": ")[0] in names:
            pairs = re.split(rf"^({'|'.join(names)}): ", paragraph, flags=re.MULTILINE)[1:]
            parameters |= {name: " ".join(text.split()) for name, text in zip(pairs[::2], pairs[1::2], strict=True)}
        else:
            prose.append(paragraph)
    if len(prose) > 1 and prose[0].endswith((",", ":")):  # the equation stands on lines of its own
        prose[:2] = [f"{prose[0]}\n{prose[1]}"]
    return Entry(prose[0] if prose else "", prose[1:], {n: parameters.get(n, "") for n in names}, usage, source)
