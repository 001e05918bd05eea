"""Flattening: from nested equations to one table of primitive blocks and wires."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .block import Element, Primitive, Wiring
from .errors import GraphError, Location, located, suggestion
from .ports import SINGLE_OUTPUT
from .signals import Names, Node, Output, Probe, Reference, Scope, Signal, System, as_signal

MAX_NESTING = 100


class Wire(NamedTuple):
    """An output of an instance. A port that starts with '@' is a probed state variable."""

    instance: str
    port: str = SINGLE_OUTPUT


@dataclass(eq=False)
class Instance:
    """A block in its place. Its name is the dotted path of the signal it drives, or of the input it feeds."""

    name: str
    block: Element
    where: Location | None
    parent: Instance | None
    inputs: dict[str, Wire] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{type(self.block).__name__} '{self.name}'"

    def error(self, message: str) -> GraphError:
        return GraphError(located(self.where, f"{self}: {message}"))


@dataclass
class Netlist:
    fs: float
    primitives: dict[str, Instance]
    wirings: dict[str, Instance]
    signals: dict[str, Wire]

    def wire(self, name: str) -> Wire:
        if name not in self.signals:
            raise GraphError(f"there is no signal '{name}'.{suggestion(name, self.signals)}")
        return self.signals[name]

    def name_of(self, wire: Wire) -> str:
        """The outermost name of a wire."""
        names = [name for name, other in self.signals.items() if other == wire]
        return min(names, key=lambda name: (name.count("."), name)) if names else wire.instance


def flatten(system: System) -> Netlist:
    if not isinstance(system, System):
        raise GraphError(f"expected a Graph, not {type(system).__name__}.")
    return _Flattener(system).netlist()


class _Flattener:
    """Names every node in an order that does not depend on the order of lines, then follows every wire."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.unused_changes = dict(system._changes)
        self.instances: dict[Node, Instance] = {}
        self.connections: dict[Node, dict[str, Signal]] = {}
        self.results: dict[Node, dict[str, Signal]] = {}
        self.named: dict[str, Signal] = {}
        self.scopes: dict[object, Names] = {}
        self.pending: deque[Node] = deque()

    def netlist(self) -> Netlist:
        self.enter(self.system._names, None, {})
        while self.pending:
            self.expand(self.pending.popleft())
        known = {instance.name for instance in self.instances.values()}
        for path in self.unused_changes:
            raise GraphError(f"the graph has no part or parameter '{path}'.{suggestion(path, known)}")
        for node, instance in self.instances.items():
            instance.inputs = {port: self.follow(signal) for port, signal in self.connections[node].items()}
        ordered = sorted(self.instances.values(), key=lambda instance: instance.name)
        return Netlist(
            fs=self.system._fs,
            primitives={i.name: i for i in ordered if isinstance(i.block, Primitive)},
            wirings={i.name: i for i in ordered if isinstance(i.block, Wiring)},
            signals={name: self.follow(signal) for name, signal in self.named.items()},
        )

    def enter(self, names: Names, parent: Instance | None, results: dict[str, Signal]) -> None:
        """Give an instance to every node of one scope."""
        self.scopes[names.family] = names
        prefix = f"{parent.name}." if parent else ""
        self.named.update({prefix + name: signal for name, signal in names.signals.items()})
        by_port = sorted(names.signals.items(), key=lambda item: (_port_number(item[1]), item[0]))
        roots = [(prefix + name, signal) for name, signal in by_port]
        unnamed = [(prefix + ("~" if port in names.signals else "") + port, s) for port, s in results.items()]
        queue = deque(roots + unnamed)
        while queue:
            name, signal = queue.popleft()
            while isinstance(signal, Probe):
                signal = signal.signal
            if isinstance(signal, Output) and signal.node not in self.instances:
                self.place(signal.node, name, parent)
                queue.extend((f"{name}/{port}", source) for port, source in signal.node.inputs.items())

    def place(self, node: Node, name: str, parent: Instance | None) -> None:
        block, inputs = node.block, node.inputs
        if isinstance(self.unused_changes.get(name), Element):
            block = self.unused_changes.pop(name)
            inputs = _rewire(node, block, name)
        paths = [path for path in self.unused_changes if path.rpartition(".")[0] == name]
        settings = {
            parameter: self.unused_changes.pop(path)
            for path in paths
            if (parameter := path.rpartition(".")[2]) in block.parameters()
            or not isinstance(self.unused_changes[path], Element)
        }
        where = node.where or (parent.where if parent else None)
        self.instances[node] = Instance(name, block.but(**settings) if settings else block, where, parent)
        self.connections[node] = inputs
        if isinstance(block, Wiring):
            self.pending.append(node)

    def expand(self, node: Node) -> None:
        instance, scope = self.instances[node], Scope(self.system._fs)
        if instance.name.count(".") > MAX_NESTING:
            raise GraphError(located(instance.where, f"{type(instance.block).__name__} contains itself without end."))
        block: Any = instance.block
        try:
            result = block.wire(scope, *self.connections[node].values())
        except GraphError as error:
            raise instance.error(str(error)) from None
        if result is None or isinstance(result, tuple) != bool(block.interface().bundle):
            raise instance.error("wire must return a signal, or the NamedTuple that its return annotation names.")
        outputs = result if isinstance(result, tuple) else (result,)
        self.results[node] = dict(zip(block.interface().outputs, map(as_signal, outputs), strict=True))
        self.enter(scope._names, instance, self.results[node])

    def follow(self, signal: Signal) -> Wire:
        """The primitive output behind a signal."""
        passed: list[Signal] = []
        while not any(signal is earlier for earlier in passed):
            passed.append(signal)
            if isinstance(signal, Reference):
                signal = self.look_up(signal)
            elif isinstance(signal, Probe):
                return Wire(self.follow(signal.signal).instance, f"@{signal.variable}")
            else:
                assert isinstance(signal, Output)
                instance = self.instances[signal.node]
                position = list(signal.node.block.interface().outputs).index(signal.port)
                port = list(instance.block.interface().outputs)[position]
                if signal.node not in self.results:
                    return Wire(instance.name, port)
                signal = self.results[signal.node][port]
        first = next(s for s in passed if isinstance(s, Reference))
        raise GraphError(located(first.where, f"'{first.name}' is defined only in terms of itself."))

    def look_up(self, reference: Reference) -> Signal:
        names = self.scopes.get(reference.names.family)
        if names is None:
            raise GraphError(located(reference.where, f"'{reference.name}' belongs to another graph."))
        if reference.name not in names.signals:
            message = f"'{reference.name}' is used but never defined.{suggestion(reference.name, names.signals)}"
            raise GraphError(located(reference.where, message))
        return names.signals[reference.name]


def _port_number(signal: Signal) -> float:
    """A node with several outputs is named after the first."""
    return list(signal.node.block.interface().outputs).index(signal.port) if isinstance(signal, Output) else math.inf


def _rewire(node: Node, replacement: Element, name: str) -> dict[str, Signal]:
    """A replacement takes over the inputs it names or, if its names differ, all of them in order."""
    old, new = node.block.interface(), replacement.interface()
    if len(old.outputs) != len(new.outputs):
        raise GraphError(f"'{name}' has {len(old.outputs)} output(s), and its replacement {len(new.outputs)}.")
    if not new.variadic and new.inputs.keys() <= node.inputs.keys():
        return {port: node.inputs[port] for port in new.inputs}
    if not new.variadic and len(new.inputs) != len(node.inputs):
        raise GraphError(
            f"'{name}' has the inputs ({', '.join(node.inputs)}), and its replacement ({', '.join(new.inputs)})."
        )
    return replacement.bind(tuple(node.inputs.values()), {})
