"""The block reference, built from the docstrings. ``python -m antiphase.studies.reference`` prints it."""

from __future__ import annotations

import ast
import dataclasses
import inspect

from .. import blocks
from ..runtime import Block, Element
from ..runtime.ports import Kind

FAMILIES = {
    "sources": "Sources",
    "arithmetic": "Arithmetic",
    "signal": "Signal processing",
    "acoustics": "Acoustics",
    "adaptive": "Adaptive",
    "analyzers": "Analyzers",
    "learned": "Learned",
}


def catalogue() -> dict[str, list[type[Element]]]:
    found = [
        item for item in map(vars(blocks).get, blocks.__all__) if isinstance(item, type) and issubclass(item, Element)
    ]
    return {
        title: [cls for cls in found if cls.__module__.split(".")[2] == folder] for folder, title in FAMILIES.items()
    }


def _entry(cls: type[Element]) -> str:
    fields = [field for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    parameters = ", ".join(f.name if f.default is dataclasses.MISSING else f"{f.name}={f.default!r}" for f in fields)
    interface, typed = cls.interface(), issubclass(cls, Block)
    inputs = [
        name
        + (
            ": " + ("Frame[{}]" if port.framed else "{}").format(port.kind.name.title())
            if typed and port.kind is not Kind.SAMPLE
            else ""
        )
        for name, port in interface.inputs.items()
    ]
    call = f"({', '.join(inputs) or '*inputs'})" if inputs or interface.variadic else ""
    outputs = f" -> {', '.join(interface.outputs)}" if interface.bundle else ""
    text = inspect.cleandoc(ast.get_docstring(ast.parse(inspect.getsource(cls)).body[0], clean=False) + ".")[:-1]  # type: ignore[arg-type, operator]
    prose = "\n".join(
        f"    {line.strip()}"
        if line.strip().startswith("g.")
        else line.replace("``", "`").replace("*", r"\*").replace("<", r"\<")
        for line in text.splitlines()
    )
    return f"### {cls.__name__}\n\n`{cls.__name__}({parameters}){call}{outputs}`\n\n{prose.rstrip()}\n"


def reference() -> str:
    parts = [
        "# Block reference\n",
        "Built from the docstrings by `make docs`. Each entry shows the parameters, then the inputs, then the outputs "
        "if there\nare several. All are in `antiphase.blocks`.\n",
    ]
    for family, classes in catalogue().items():
        parts += [f"## {family}\n", *map(_entry, classes)]
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
