"""Writing a stage's loop. The same text runs compiled and in plain Python.

The loop sees one object, ``s``, whose attributes are its blocks (``n0``, ...), its wire buffers (``w0``, ...) and the
hops of its frame rates (``hop0``, ...). The text holds no name, length or parameter, so like stages share code.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .context import Design, Unit
from .netlist import Wire
from .ports import Kind


@dataclass
class StageCode:
    """``source`` defines ``loop(s, start, count)``. It returns ``count``, or the sample at which
    ``checked[s.fault]`` left its limits."""

    source: str = ""
    buffers: list[Wire] = field(default_factory=list)
    hops: list[int] = field(default_factory=list)
    checked: list[Wire] = field(default_factory=list)


def write_stage(design: Design, units: list[Unit], used: set[Wire], kept: set[Wire], *, staged: bool) -> StageCode:
    """``used`` wires have a reader. ``kept`` wires are read outside their stage, and so have a row per firing."""
    return _Writer(design, units, used, kept).write(staged)


class _Writer:
    def __init__(self, design: Design, units: list[Unit], used: set[Wire], kept: set[Wire]) -> None:
        self.design, self.units, self.used, self.kept = design, units, used, kept
        self.code = StageCode()
        self.locals: dict[Wire, str] = {}

    def write(self, staged: bool) -> StageCode:
        body = self.chunk_call() if staged and self.runs_by_chunk() else self.sample_loop()
        self.code.source = "\n".join(["def loop(s, start, count):", *_indent([*body, "return count"])]) + "\n"
        return self.code

    def runs_by_chunk(self) -> bool:
        unit = self.units[0]
        outputs, inputs = self.outputs(unit), unit.instance.inputs.values()
        return (
            len(self.units) == 1
            and hasattr(unit.running, "chunk")
            and len(outputs) == 1
            and outputs[0] not in inputs
            and all(self.design.type_of(wire).hop is None for wire in (*inputs, *outputs))
            and self.design.type_of(outputs[0]).kind is Kind.SAMPLE
        )

    def chunk_call(self) -> list[str]:
        unit = self.units[0]
        output = self.outputs(unit)[0]
        arguments = ", ".join(f"{self.buffer(wire)}[:count]" for wire in (*unit.instance.inputs.values(), output))
        check = self.check(output, f"abs({self.buffer(output)}[i]) <= s.limit")
        return [f"s.n0.chunk({arguments})", "for i in range(count):", *_indent(check)]

    def sample_loop(self) -> list[str]:
        body: list[str] = []
        for index, unit in enumerate(self.units):
            body += self.when(unit.output_hop, self.output_call(index, unit))
        for index, unit in enumerate(self.units):
            if hasattr(unit.running, "update"):
                call = f"s.n{index}.update({self.arguments(unit, unit.instance.block.interface().delayed)})"
                body += self.when(unit.update_hop, [call])
        head = []
        for k in range(len(self.code.hops)):
            head += [f"phase{k} = start % s.hop{k}", f"row{k} = 0"]
            body += [f"phase{k} += 1", f"if phase{k} == s.hop{k}:", f"    phase{k} = 0", f"    row{k} += 1"]
        return [*head, "for i in range(count):", *_indent(body)]

    def outputs(self, unit: Unit) -> list[Wire]:
        name = unit.instance.name
        probes = sorted(wire for wire in self.used if wire.instance == name and wire.port.startswith("@"))
        return [Wire(name, port) for port in unit.instance.block.interface().outputs] + probes

    def output_call(self, index: int, unit: Unit) -> list[str]:
        interface = unit.instance.block.interface()
        lines = [f"r{index} = s.n{index}.output({self.arguments(unit, interface.direct)})"]
        for position, wire in enumerate(self.outputs(unit)):
            if wire.port.startswith("@"):
                ravel = ".ravel()" if self.design.type_of(wire).kind is Kind.VECTOR else ""
                lines += self.store(wire, f"s.n{index}.{wire.port[1:]}{ravel}")
            elif wire in self.used:
                lines += self.store(wire, f"r{index}[{position}]" if interface.bundle else f"r{index}")
        return lines

    def store(self, wire: Wire, value: str) -> list[str]:
        found = self.design.type_of(wire)
        if found.kind is Kind.VECTOR:  # copied, because its owner may go on to change it in place
            return self.check(wire, f"copy_within_limit({self.cell(wire)}, {value}, s.limit)")
        local = f"v{len(self.code.checked)}"
        lines = [f"{local} = {'int' if found.kind is Kind.LABEL else 'float'}({value})"]
        lines += self.check(wire, f"abs({local}) <= s.limit")
        if found.hop is None:
            self.locals[wire] = local
        if found.hop is not None or wire in self.kept:
            lines.append(f"{self.cell(wire)} = {local}")
        return lines

    def check(self, wire: Wire, condition: str) -> list[str]:
        self.code.checked.append(wire)
        return [f"if not {condition}:", f"    s.fault = {len(self.code.checked) - 1}", "    return i"]

    def arguments(self, unit: Unit, ports: tuple[str, ...]) -> str:
        texts = []
        for port in ports:
            wire = unit.instance.inputs[port]
            text, kind = self.locals.get(wire) or self.cell(wire), self.design.type_of(wire).kind
            if kind is Kind.VECTOR:
                text = f"read_only({text})"
            elif kind is Kind.LABEL and unit.instance.block.interface().inputs[port].kind is not Kind.LABEL:
                text = f"float({text})"
            texts.append(text)
        return ", ".join(texts)

    def cell(self, wire: Wire) -> str:
        hop = self.design.type_of(wire).hop
        row = "0" if wire not in self.kept else "i" if hop is None else f"row{_index(self.code.hops, hop)}"
        return f"{self.buffer(wire)}[{row}]"

    def buffer(self, wire: Wire) -> str:
        return f"s.w{_index(self.code.buffers, wire)}"

    def when(self, hop: int | None, lines: list[str]) -> list[str]:
        return lines if hop is None else [f"if phase{_index(self.code.hops, hop)} == 0:", *_indent(lines)]


def _index(items: list, item: object) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _indent(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
