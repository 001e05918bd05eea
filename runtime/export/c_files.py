"""The files that firmware needs: the header, the code and the tables."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..language.manual import entry
from ..language.state import Stateful, parts_of
from .c_functions import AREAS, INDENT, Functions, Layout
from .c_terms import Terms
from .controller import Controller, Field
from .form import INT32, Type
from .names import WIDTH, comment
from .objects import Struct

WRITTEN = "Written by Antiphase. A new export replaces this file."
CONSTANTS = "Other numbers below were computed from these. To change one, change the design and export it again."


class Files:
    def __init__(
        self, controller: Controller, layout: Layout, precision: str, title: str, *, counting: bool = False
    ) -> None:
        self.controller, self.layout, self.title = controller, layout, title
        self.module, self.prefix, self.terms = controller.module, controller.prefix, Terms(precision)
        self.functions = Functions(self.module, layout, self.terms, counting=counting)
        self.first_tables: dict[str, set[str]] = {}
        self._code = self._definitions()

    def all(self) -> dict[str, str]:
        files = {f"{self.prefix}.h": self._header(), f"{self.prefix}.c": self._source()}
        return files | ({f"{self.prefix}_tables.c": self._tables()} if self.terms.tables else {})

    def field(self, found: Field) -> str:
        """The header spares firmware complex.h, whose macros are I and complex."""
        element = self.terms.type(found.type, packed=bool(found.shape)).replace("complex", "_Complex")
        if not found.shape:
            return f"{element} {found.name};"
        axes = f" /* {' x '.join(map(str, found.shape))} */" * (len(found.shape) > 1)
        return f"{element} {found.name}[{max(math.prod(found.shape), 1)}];{axes}"

    def fields_of(self, struct: Struct) -> Iterator[Field]:
        for attribute, name in struct.fields.items():
            if attribute not in struct.parts:
                yield Field(name, struct.type_of(attribute), np.shape(getattr(struct.owner, attribute)))

    def work_fields(self) -> list[Field]:
        return [Field(AREAS[kind], Type(kind), (size,)) for kind, size in sorted(self.layout.work.items())]

    def clock_fields(self) -> list[Field]:
        return [Field(f"of_{stride}", INT32) for stride in sorted(self.controller.clocks)]

    def _struct(self, struct: Struct) -> str:
        lines = [
            f"{self.prefix}_{struct.parts[a].name} {name};" for a, name in struct.fields.items() if a in struct.parts
        ]
        about = f"{type(struct.owner).__name__.lstrip('_')}: {equation_of(struct.owner)}".removesuffix(": ")
        return _typedef(f"{self.prefix}_{struct.name}", [*lines, *map(self.field, self.fields_of(struct))], about)

    def _header(self) -> str:
        controller, prefix = self.controller, self.prefix
        pieces = [piece for piece in controller.pieces if piece.struct.has_state]
        used = {struct for piece in pieces for struct in structs_in(piece.struct)}
        groups = {
            "blocks": [f"{prefix}_{piece.struct.name} {piece.member};" for piece in pieces],
            "wires": [self.field(wire) for piece in controller.pieces for wire in piece.wires],
            "clocks": list(map(self.field, self.clock_fields())),
        }
        state = [
            line
            for name, lines in groups.items()
            if lines
            for line in ("struct {", *(INDENT + text for text in lines), f"}} {name};")
        ]
        work = list(map(self.field, self.work_fields()))
        waited = ", ".join(controller.inputs[port].name for port in controller.direct) or "none of the inputs"
        types = [
            _typedef(
                f"{prefix}_inputs",
                map(self.field, controller.inputs.values()),
                f"One sample. {prefix}_output reads {waited}.",
            ),
            _typedef(f"{prefix}_outputs", map(self.field, controller.outputs.values()), ""),
            comment("The other types are here so that the state can be allocated. Only the functions change them.")
            + "\n",
            *(self._struct(struct) for struct in self.module.structs if struct in used),
            *[_typedef(f"{prefix}_work", work, "Room for arrays that last less than one call.")] * bool(work),
            _typedef(
                f"{prefix}_state",
                state + [f"{prefix}_work work;"] * bool(work),
                "All that changes. It holds no pointers.",
            ),
        ]
        calls = [comment("Call once, before the first sample.") + f"\nvoid {prefix}_init({prefix}_state *c);\n"]
        calls += [f"{comment(f.comment)}\n{self.functions.signature(f)};\n" for f in self.module.public]
        guard, fs = f"{prefix.upper()}_H", float(controller.design.netlist.fs)
        rate = int(fs) if fs.is_integer() else self.terms.literal(fs, Type.of(float))
        return "\n".join([
            comment(f"{self.title}\n\nEach sample, call {prefix}_output and then {prefix}_update.\n{WRITTEN}"),
            f"#ifndef {guard}\n#define {guard}\n",
            _includes(["stdbool.h", "stdint.h"]),
            f"#define {prefix.upper()}_SAMPLE_RATE_HZ {rate}\n",
            *types,
            '#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *calls,
            "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        ])  # fmt: skip

    def _definitions(self) -> list[str]:
        """Each block's first function comes after its name and its equation."""
        firsts = {piece.struct.name: piece for piece in self.controller.pieces}
        found = []
        for function in self.layout.functions.values():
            if piece := firsts.pop(function.owner, None):
                running = piece.unit.running
                found.append(
                    comment(f"{piece.name}: {type(running).__name__.lstrip('_')}\n{equation_of(running)}".strip())
                )
            found.append(self.functions.definition(function))
        lines = [
            line
            for piece in self.controller.pieces
            for line in self._first_values(piece.struct, piece.unit.running, f"c->blocks.{piece.member}")
        ]
        body = "".join(f"{INDENT}{line}\n" for line in ("memset(c, 0, sizeof *c);", *lines))
        return [*found, f"void {self.prefix}_init({self.prefix}_state *c)\n{{\n{body}}}\n"]

    def _first_values(self, struct: Struct, owner: Stateful, path: str) -> Iterator[str]:
        parts = dict(parts_of(owner))
        for attribute, name in struct.fields.items():
            if attribute in parts:
                yield from self._first_values(struct.parts[attribute], parts[attribute], f"{path}.{name}")
            elif np.any(value := getattr(owner, attribute)):
                found = struct.type_of(attribute)
                if not np.ndim(value):
                    yield f"{path}.{name} = {self.terms.literal(value, found)};"
                    continue
                label = f"first_{path.removeprefix('c->blocks.')}_{name}"
                table = self.terms.text(self.module.table(value, label, found).base)
                self.first_tables.setdefault(path.split(".")[1], set()).add(table)
                yield f"memcpy({path}.{name}, {table}, sizeof {table});"

    def _table_head(self, name: str) -> str:
        element = self.terms.type(self.terms.tables[name], packed=True)
        return f"const {element} {name}[{max(self.module.tables[name].size, 1)}]"

    def _source(self) -> str:
        code = [*self.terms.helpers.values(), *self._code]
        sections = [
            f'{comment(WRITTEN)}\n#include "{self.prefix}.h"\n',
            _includes(["complex.h"] * self._is_complex("".join(code)) + ["math.h", "string.h"]),
            f"{comment(CONSTANTS)}\n" * bool(self.terms.constants)
            + "".join(f"#define {name} {text}\n" for name, text in self.terms.constants.items()),
            "".join(f"extern {self._table_head(name)};\n" for name in self.terms.tables),
            "extern long long counts[], *counted;\n" * self.functions.counting,
        ]
        return "\n".join([*filter(None, sections), *code])

    def _is_complex(self, code: str) -> bool:
        texts = (code, *self.terms.constants.values(), *map(self._table_head, self.terms.tables))
        return any(re.search(r" complex|\bI\b", text) for text in texts)

    def _tables(self) -> str:
        tables = [
            f"{self._table_head(name)} = {{\n{self.listed(self.module.tables[name], found)}\n}};\n"
            for name, found in self.terms.tables.items()
        ]
        libraries = ["complex.h"] * self._is_complex("") + ["math.h", "stdbool.h", "stdint.h"]
        return "\n".join([comment(WRITTEN) + "\n" + _includes(libraries), *tables])

    def listed(self, values: Any, found: Type) -> str:
        items = (
            self.terms.literal(value, found, is_floor=False).replace(" ", "\0")
            for value in np.ravel(values).tolist() or [0]
        )
        return textwrap.fill(
            ", ".join(items), WIDTH, initial_indent=INDENT, subsequent_indent=INDENT, break_on_hyphens=False
        ).replace("\0", " ")


def structs_in(struct: Struct) -> Iterator[Struct]:
    """Itself, and each part that its code uses."""
    yield struct
    for attribute in struct.fields.keys() & struct.parts.keys():
        yield from structs_in(struct.parts[attribute])


def equation_of(owner: object) -> str:
    """Its own, or that of the nearest class above it that is more than the language's."""
    classes = (cls for cls in type(owner).__mro__[:-1] if cls is type(owner) or ".language." not in cls.__module__)
    return next((text for cls in classes if (text := entry(cls).equation)), "")


def _includes(libraries: list[str]) -> str:
    return "".join(f"#include <{library}>\n" for library in libraries)


def _typedef(name: str, lines: Iterable[str], about: str) -> str:
    inside = "".join(f"{INDENT}{line}\n" for line in list(lines) or ["char unused;"])
    return f"{comment(about)}\n" * bool(about) + f"typedef struct {{\n{inside}}} {name};\n"
