"""The files that firmware needs: the header, the code and the tables."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from ..language.manual import entry
from ..language.state import Stateful, parts_of
from .c_functions import AREAS, INDENT, Functions
from .c_terms import Terms
from .controller import SHARED_WITH_THE_MAIN_LOOP, Field, Piece
from .controls import Controls
from .form import BOOL, COMPLEX, REAL, Type
from .names import WIDTH, comment
from .objects import Struct
from .work_space import Layout

WRITTEN = f"Written by Antiphase {version('antiphase')}. A new export replaces this file."
CONSTANTS = "Other numbers below were computed from these. To change one, change the design and export it again."


class Files:
    def __init__(
        self, controls: Controls, layout: Layout, precision: str, title: str, *, counting: bool = False
    ) -> None:
        controller, self.saved = controls.controller, controls.saved
        self.controller, self.layout, self.title = controller, layout, title
        self.module, self.prefix, self.terms = controller.module, controller.prefix, Terms(precision, controller.prefix)
        self.functions = Functions(self.module, layout, self.terms, counting=counting)
        self.first_tables: dict[str, set[str]] = {}
        self._code = self._definitions()

    def all(self) -> dict[str, str]:
        files = {f"{self.prefix}.h": self._header(), f"{self.prefix}.c": self._source()}
        return files | ({f"{self.prefix}_tables.c": self._tables()} if self.terms.tables else {})

    def field(self, found: Field) -> str:
        element = self.terms.type(found.type, packed=bool(found.shape))
        if not found.shape:
            return f"{element} {found.name};"
        axes = f" /* {' x '.join(map(str, found.shape))} */" if len(found.shape) > 1 else ""
        return f"{element} {found.name}[{max(math.prod(found.shape), 1)}];{axes}"

    def fields_of(self, struct: Struct) -> Iterator[Field]:
        for attribute, name in struct.fields.items():
            if attribute not in (*struct.parts, *struct.temporaries):
                yield Field(name, struct.type_of(attribute), np.shape(getattr(struct.owner, attribute)))

    def work_fields(self) -> list[Field]:
        return [Field(AREAS[kind], Type(kind), (size,)) for kind, size in sorted(self.layout.work.items())]

    def state_of(self, piece: Piece) -> list[Any]:
        return [self._members(piece.struct), piece.wires]

    def state(self) -> list[Any]:
        """As nested lists of fields."""
        pieces = self.controller.pieces
        blocks, wires = (
            [self._members(p.struct) for p in pieces if p.struct.is_used],
            [w for p in pieces for w in p.wires],
        )
        return [*self.controller.groups.values(), wires, blocks, self.work_fields()]

    def _members(self, struct: Struct) -> list[Any]:
        parts = (self._members(struct.parts[name]) for name in struct.fields if name in struct.parts)
        return [*parts, *self.fields_of(struct)] or ([Field("unused", BOOL)] if struct.is_used else [])

    def dtype(self, members: list[Any]) -> np.dtype:
        """With the padding that C gives it."""

        def of(member: Any) -> Any:
            if isinstance(member, list):
                return self.dtype(member)
            return self.terms.dtype(member.type, packed=bool(member.shape)), (max(math.prod(member.shape), 1),)

        return np.dtype([(f"f{k}", of(member)) for k, member in enumerate(members)], align=True)

    def _struct(self, struct: Struct) -> str:
        lines = [
            f"{self.prefix}_{struct.parts[a].name} {name};" for a, name in struct.fields.items() if a in struct.parts
        ]
        about = f"{type(struct.owner).__name__.lstrip('_')}: {equation_of(struct.owner)}".removesuffix(": ")
        return _typedef(f"{self.prefix}_{struct.name}", [*lines, *map(self.field, self.fields_of(struct))], about)

    def _header(self) -> str:
        controller, prefix = self.controller, self.prefix
        pieces = [piece for piece in controller.pieces if piece.struct.is_used]
        used = {struct for piece in pieces for struct in structs_in(piece.struct)}
        groups = {
            name: [("volatile " if name in SHARED_WITH_THE_MAIN_LOOP else "") + self.field(found) for found in fields]
            for name, fields in controller.groups.items()
        }
        groups["wires"] = [self.field(wire) for piece in controller.pieces for wire in piece.wires]
        groups["blocks"] = [f"{prefix}_{piece.struct.name} {piece.member};" for piece in pieces]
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
            *(
                [_typedef(f"{prefix}_saved", map(self.field, self.saved), "What to keep in flash.")]
                if self.saved
                else []
            ),
            comment("The other types are here so that the state can be allocated. Only the functions change them.")
            + "\n",
            *(self._struct(struct) for struct in self.module.structs if struct in used),
            *([_typedef(f"{prefix}_work", work, "Room for arrays that last less than one call.")] if work else []),
            _typedef(
                f"{prefix}_state",
                state + ([f"{prefix}_work work;"] if work else []),
                "All that changes. It holds no pointers.",
            ),
        ]
        if self.terms.complex in "".join([*types, *self._code, *self.terms.helpers.values()]):
            types.insert(0, _typedef(self.terms.complex, [f"{self.terms.type(REAL)} re, im;"], ""))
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
        for one in self.controller.groups.get("tuned", ()):
            lines += self._first_value(f"c->tuned.{one.name}", one.first, one.type, f"first_{one.name}", "")
        body = "".join(f"{INDENT}{line}\n" for line in ("memset(c, 0, sizeof *c);", *lines))
        return [*found, f"void {self.prefix}_init({self.prefix}_state *c)\n{{\n{body}}}\n"]

    def _first_values(self, struct: Struct, owner: Stateful, path: str) -> Iterator[str]:
        parts = dict(parts_of(owner))
        for attribute, name in struct.fields.items():
            if attribute in parts:
                yield from self._first_values(struct.parts[attribute], parts[attribute], f"{path}.{name}")
            elif attribute not in struct.temporaries:
                value, label = getattr(owner, attribute), f"first_{path.removeprefix('c->blocks.')}_{name}"
                yield from self._first_value(
                    f"{path}.{name}", value, struct.type_of(attribute), label, path.split(".")[1]
                )

    def _first_value(self, path: str, value: Any, found: Type, label: str, member: str) -> Iterator[str]:
        if np.any(value) and np.ndim(value):
            table = self.terms.text(self.module.table(value, label, found).base)
            self.first_tables.setdefault(member, set()).add(table)
            yield f"memcpy({path}, {table}, sizeof {table});"
        elif np.any(value):
            yield f"{path} = {f'({self.terms.complex})' if found == COMPLEX else ''}{self.terms.literal(value, found)};"

    def _table_head(self, name: str) -> str:
        element = self.terms.type(self.terms.tables[name], packed=True)
        return f"const {element} {name}[{max(self.module.tables[name].size, 1)}]"

    def _source(self) -> str:
        code = [*self.terms.helpers.values(), *self._code]
        sections = [
            f'{comment(WRITTEN)}\n#include "{self.prefix}.h"\n',
            _includes((["complex.h"] if " complex whole" in "".join(code) else []) + ["math.h", "string.h"]),
            (f"{comment(CONSTANTS)}\n" if self.terms.constants else "")
            + "".join(f"#define {name} {text}\n" for name, text in self.terms.constants.items()),
            "".join(f"extern {self._table_head(name)};\n" for name in self.terms.tables),
            "extern long long counts[], *counted;\n" * self.functions.counting,
        ]
        return "\n".join([*filter(None, sections), *code])

    def _tables(self) -> str:
        tables = [
            f"{self._table_head(name)} = {{\n{self.listed(self.module.tables[name], found)}\n}};\n"
            for name, found in self.terms.tables.items()
        ]
        return "\n".join([f'{comment(WRITTEN)}\n#include "{self.prefix}.h"\n', _includes(["math.h"]), *tables])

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
    return (f"{comment(about)}\n" if about else "") + f"typedef struct {{\n{inside}}} {name};\n"
