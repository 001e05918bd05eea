"""The references, built from the docstrings. ``python -m antiphase.studies.reference PAGE`` prints one."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from typing import Any

from .. import blocks, runtime
from ..runtime import Block, Element
from ..runtime.language.manual import entry
from ..runtime.language.ports import SINGLE_OUTPUT, Port
from ..runtime.language.state import Stateful
from .papers import duct, rooms

FAMILIES = {
    "sources": "Sources",
    "language": "Arithmetic and rates",
    "signal": "Signal processing",
    "acoustics": "Acoustics",
    "adaptive": "Adaptive filters",
    "supervision": "Supervision",
    "analyzers": "Analyzers",
    "learned": "Learned blocks",
}
INNER = """AffineProjection ApproximateEntropy AutomaticStep BinPower ClipShaper ErrorFourierAnalyzer FineTuneFilter
FrequencyTracker Governor KalmanSelector KernelMachine MixedNorm ModeEnergies Normalise Normaliser PathIdentifier
PathWatchdog Perceptron PhaseTracker PhaseTrackingFilter PlantTracker PreFourierAnalyzer ProbeNoise RecentLevel Referee
Rein RobustLMS SelfLoadingFilter ShadowedFilter SignificantChange TapShifter TrackingSupervisor TreeBank Trigonometric
UnitLevel WienerDesigner""".split()  # noqa: SIM905
TITLES = {"the duct paper": duct.TITLE, "the room paper": rooms.TITLE}  # by what the docstrings call them
INTRODUCTION = """# Block reference

Every block here is in `antiphase.blocks`, which the examples import as `b`. `make docs` builds this page from the
docstrings, and the tests run each usage line. In those lines, `g.x` and `g.e` are samples, `g.v` is a vector of three,
`g.frame` is a frame of 64 samples, `g.label` is a label, and `model` is an impulse response. `trained` holds a model
for each [learned system](systems.md).
"""
RUNTIME_INTRODUCTION = """# Runtime reference

These are in `antiphase.runtime`. `make docs` builds this page from the docstrings. [Writing a block](writing-blocks.md)
shows them in use, and has the types of ports and parameters.
"""


def catalogue() -> dict[str, list[type[Element]]]:
    found = [
        item for item in map(vars(blocks).get, blocks.__all__) if isinstance(item, type) and issubclass(item, Element)
    ]
    return {
        title: sorted(
            (cls for cls in found if cls.__module__.split(".")[2] == folder), key=lambda c: c.__name__.lower()
        )
        for folder, title in FAMILIES.items()
    }


def _markdown(text: str) -> str:
    """Within code, a backslash would show."""
    pieces = text.split("``")
    pieces[::2] = (re.sub("[*<]", r"\\\g<0>", prose) for prose in pieces[::2])
    return "`".join(pieces)


def _citations(source: str, text: str) -> list[str]:
    """The source, and the title of any paper that an entry calls by its short name."""
    found, words = [], " ".join(text.lower().split())
    for name, title in TITLES.items():
        if name in source:
            source = source.replace(name, f'"{title}" ({name})')
        elif name in words:
            found.append(f'{name.capitalize()} is "{title}".')
    return [f"Source: {source}", *found] if source else found


def _ports(ports: dict[str, Port], typed: bool) -> str:
    def kind(port: Port) -> str:
        return f" ({re.sub('^an? ', '', str(port))}{', each frame' if port.framed else ''})" if typed else ""

    return ", ".join(f"`{'y' if name == SINGLE_OUTPUT else name}`{kind(port)}" for name, port in ports.items())


def _entry(cls: type[Element]) -> str:
    fields = {field.name: field.default for field in dataclasses.fields(cls) if field.init}  # type: ignore[arg-type]
    described, interface, typed = entry(cls), cls._declared_interface(), issubclass(cls, Block)  # type: ignore[arg-type]
    inputs = "any number" if interface.variadic else _ports(interface.inputs, typed) or "none"
    items = [
        f"- **Inputs:** {inputs}. **Output{'s' if interface.bundle else ''}:** {_ports(interface.outputs, typed)}."
    ]
    for name, default in fields.items():
        shown = name if default is dataclasses.MISSING else f"{name}={default!r}"
        items.append(f"- `{shown}`: {_markdown(described.parameters[name])}")
    paragraphs = [f"### {cls.__name__}", *map(_markdown, [described.equation, *described.details]), "\n".join(items)]
    paragraphs.append("\n".join(f"    {line}" for line in described.usage.splitlines()))
    return "\n\n".join([*paragraphs, *_citations(described.source, " ".join(paragraphs))]) + "\n"


def _part(cls: type) -> str:
    *said, usage = inspect.cleandoc(cls.__doc__ or "").split("\n\n")
    return "\n\n".join([f"### {cls.__name__}", *(_markdown(" ".join(text.split())) for text in said), usage]) + "\n"


def reference() -> str:
    parts = [INTRODUCTION]
    families = catalogue()
    for family, classes in families.items():
        parts += [f"## {family}\n", *(_entry(cls) for cls in classes if cls.__name__ not in INNER)]
    parts += ["## Parts for your own blocks\n", *map(_part, (blocks.DelayLine, blocks.Average))]
    parts += ["## Inner parts of the built-in controllers\n"]
    parts += [_entry(cls) for classes in families.values() for cls in classes if cls.__name__ in INNER]
    return "\n".join(parts)


def _call(name: str, function: Any) -> str:
    given = (one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "init"))
    return f"`{name}({', '.join(str(one.replace(annotation=one.empty)) for one in given)})`".replace("Ellipsis", "...")


def _said(item: Any) -> str:
    return _markdown(inspect.cleandoc(item.__doc__))


def _listed(functions: dict[str, Any]) -> str:
    return "".join(f"- {_call(name, one)}: {' '.join(_said(one).split())}\n" for name, one in functions.items())


def runtime_reference() -> str:
    """Each class of ``antiphase.runtime`` with its methods, and then each function."""
    parts, public = [RUNTIME_INTRODUCTION], {name: getattr(runtime, name) for name in runtime.__all__}
    for cls in (one for one in public.values() if isinstance(one, type) and vars(one).get("__doc__")):
        bases = (cls, Stateful) if cls is Element else (cls,)
        members = {name: one for base in bases for name, one in vars(base).items() if not name.startswith("_")}
        methods = {name: one for name, one in members.items() if inspect.isfunction(one) and one.__doc__}
        parts += filter(None, [f"## `{cls.__name__}`\n", _said(cls) + "\n", _listed(methods)])
    return "\n".join([*parts, "## Functions\n", _listed({n: f for n, f in public.items() if inspect.isfunction(f)})])


PAGES = {"blocks": reference, "runtime": runtime_reference}

if __name__ == "__main__":
    print(PAGES[sys.argv[1]](), end="")
