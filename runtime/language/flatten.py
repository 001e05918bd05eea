"""Flattening: from nested equations to a netlist, in which every block has a name and a clock."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection
from typing import Any

from ..errors import GraphError, located, suggestion
from .arithmetic import Constant
from .block import Element, Primitive, Wiring
from .netlist import PROBE, Instance, Netlist, Wire
from .operators import block_for
from .scope import Names, Runnable, Scope
from .signals import Computed, Inner, Node, Output, Probe, Reference, Signal, as_signal

MAX_NESTING = 100


def flatten(graph: Runnable, without_feedthrough: Collection[str] = ()) -> Netlist:
    """The blocks named in ``without_feedthrough`` take that form."""
    if not isinstance(graph, Runnable):
        raise GraphError(f"expected a Graph, not {type(graph).__name__}.")
    if graph._netlists is None:
        netlist = _as_written(graph, without_feedthrough)
    else:
        if (form := frozenset(without_feedthrough)) not in graph._netlists:
            graph._netlists[form] = _as_written(graph, form)
        netlist = graph._netlists[form].copied()
    for edit in graph._edits:
        edit(netlist)
    return netlist


def _as_written(graph: Runnable, without_feedthrough: Collection[str]) -> Netlist:
    changes = graph._changes
    while True:
        flattener = _Flattener(graph, changes, without_feedthrough)
        netlist = flattener.netlist()
        if not flattener.unused:
            return netlist
        # A path may reach its block through other signals' names, which only a flattened graph can follow.
        renamed = {netlist.canonical(path) if path in flattener.unused else path: to for path, to in changes.items()}
        if renamed.keys() == changes.keys():
            path, known = next(iter(flattener.unused)), [*netlist.primitives, *netlist.wirings]
            raise GraphError(f"the graph has no part or parameter '{path}'.{suggestion(path, known)}")
        changes = renamed


class _Flattener:
    """Names every node in an order that does not depend on the order of lines, then follows every wire.

    A wiring is told its rate, so it is opened only when the clock of its inputs is known.
    """

    def __init__(self, graph: Runnable, changes: dict[str, Any], without_feedthrough: Collection[str]) -> None:
        self.graph, self.unused, self.without_feedthrough = graph, dict(changes), without_feedthrough
        self.instances: dict[Node, Instance] = {}
        self.connections: dict[Node, dict[str, Signal]] = {}
        self.results: dict[Node, dict[str, Signal]] = {}
        self.insides: dict[Node, Names] = {}
        self.computed: dict[Signal, Output] = {}
        self.named: dict[str, Signal] = {}
        self.scopes: dict[object, Names] = {}
        self.unclocked: dict[Node, None] = {}
        self.waiting: dict[Node, list[Node]] = defaultdict(list)
        self.ready: deque[Node] = deque()

    def netlist(self) -> Netlist:
        self.enter(self.graph._names, None, {})
        while self.unclocked:
            if not self.ready:
                self.break_deadlock()
            elif (node := self.ready.popleft()) in self.unclocked:
                self.try_clock(node)
        for node, instance in self.instances.items():
            instance.inputs = {port: self.wire(signal) for port, signal in self.connections[node].items()}
            instance.outputs = {port: self.wire(Output(node, port)) for port in node.block.interface().outputs}
        ordered = sorted(self.instances.values(), key=lambda instance: instance.name)
        drivers = {name: self.follow(signal, into_wirings=False) for name, signal in self.named.items()}
        netlist = Netlist(
            fs=self.graph._fs,
            primitives={i.name: i for i in ordered if isinstance(i.block, Primitive)},
            wirings={i.name: i for i in ordered if isinstance(i.block, Wiring)},
            signals={name: self.wire(signal) for name, signal in self.named.items()},
            aliases={name: self.instances[node].name for name, (node, _) in drivers.items()},
        )
        for instance in netlist.primitives.values():
            _check_clocks(netlist, instance)
        return netlist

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
            while isinstance(signal, Probe | Inner):
                signal = signal._outer
            signal = self.output_of(signal) if isinstance(signal, Computed) else signal
            if isinstance(signal, Output) and signal._node not in self.instances:
                self.place(signal._node, name, parent)
                queue.extend((f"{name}/{port}", source) for port, source in signal._node.inputs.items())

    def output_of(self, signal: Computed) -> Output:
        if signal not in self.computed:
            try:
                block, inputs = block_for(signal._operation)
            except GraphError as error:
                raise GraphError(located(signal._where, _unlocated(error))) from None
            self.computed[signal] = block(*inputs)
            self.computed[signal]._node.where = signal._where
        return self.computed[signal]

    def place(self, node: Node, name: str, parent: Instance | None) -> None:
        block, inputs = node.block, node.inputs
        if isinstance(self.unused.get(name), Element):
            block = self.unused.pop(name)
            inputs = _rewire(node, block, name)
        paths = [path for path in self.unused if path.rpartition(".")[0] == name]
        settings = {
            parameter: self.unused.pop(path)
            for path in paths
            if (parameter := path.rpartition(".")[2]) in block.parameters()
            or not isinstance(self.unused[path], Element)
        }
        block = block.but(**settings) if settings else block
        if name in self.without_feedthrough:
            block = block.without_feedthrough() or block
        self.instances[node] = Instance(name, block, node.where or (parent.where if parent else None), parent)
        self.connections[node], self.unclocked[node] = inputs, None
        self.ready.append(node)

    def try_clock(self, node: Node) -> None:
        """A block takes the clock of any input, and a wiring that of its first. Constants have none to give."""
        is_wiring, pending = isinstance(self.instances[node].block, Wiring), False
        for source in self.sources(node):
            if source in self.unclocked:
                self.waiting[source].append(node)
                pending = True
                if is_wiring:
                    return
            elif self.instances[source].period:
                self.set_clock(node, self.instances[source].period)
                return
        if not pending:
            self.set_clock(node, None)

    def break_deadlock(self) -> None:
        """In a loop, any input whose clock is known will do. A loop that nothing enters has its scope's."""
        for node in self.unclocked:
            for source in self.sources(node):
                if source not in self.unclocked and self.instances[source].period:
                    self.set_clock(node, self.instances[source].period)
                    return
        plain = (node for node in self.unclocked if all(map(self.keeps_clock, (node, *self.sources(node)))))
        self.set_clock(next(plain, next(iter(self.unclocked))), None)

    def keeps_clock(self, node: Node) -> bool:
        block = self.instances[node].block
        return not isinstance(block, Primitive) or block._period_ratio() == 1

    def sources(self, node: Node) -> list[Node]:
        return [self.follow(signal)[0] for signal in self.connections[node].values()]

    def set_clock(self, node: Node, given: int | None) -> None:
        instance = self.instances[node]
        given = given or (instance.parent.period if instance.parent else 1)
        period = given * instance.block._period_ratio() if isinstance(instance.block, Primitive) else given
        if period != int(period):
            fs = self.graph._fs
            raise instance.error(
                f"its output would run at {fs / period:g} Hz, and every rate must divide the graph's {fs:g} Hz."
            )
        instance.period = 0 if isinstance(instance.block, Constant) else int(period)
        del self.unclocked[node]
        if isinstance(instance.block, Wiring):
            self.expand(node)
        self.ready.extend(self.waiting.pop(node, ()))

    def expand(self, node: Node) -> None:
        instance = self.instances[node]
        if instance.name.count(".") > MAX_NESTING:
            raise GraphError(located(instance.where, f"{type(instance.block).__name__} contains itself without end."))
        block: Any = instance.block
        scope = Scope(self.graph._fs / instance.period)
        try:
            result = block.wire(scope, *self.connections[node].values())
        except GraphError as error:
            raise instance.error(str(error)) from None
        if result is None or isinstance(result, tuple) != bool(block.interface().bundle):
            raise instance.error("wire must return a signal, or the NamedTuple that its return annotation names.")
        outputs = result if isinstance(result, tuple) else (result,)
        self.results[node] = dict(zip(block.interface().outputs, map(as_signal, outputs), strict=True))
        self.insides[node] = scope._names
        self.enter(scope._names, instance, self.results[node])

    def wire(self, signal: Signal) -> Wire:
        node, port = self.follow(signal)
        return Wire(self.instances[node].name, port)

    def follow(self, signal: Signal, *, into_wirings: bool = True, to_core: bool = False) -> tuple[Node, str]:
        """The node and port behind a signal: a primitive's, or those of a wiring that is not open yet."""
        passed: dict[Signal, None] = {}
        while signal not in passed:
            passed[signal] = None
            if isinstance(signal, Reference):
                signal = self.look_up(signal)
            elif isinstance(signal, Computed):
                signal = self.output_of(signal)
            elif isinstance(signal, Probe):
                return self.follow(signal._outer, to_core=True)[0], PROBE + signal._name
            elif isinstance(signal, Inner):
                node = self.follow(signal._outer, into_wirings=False)[0]
                if node in self.unclocked:
                    return node, ""
                signal = self.look_inside(node, signal)
            else:
                assert isinstance(signal, Output)
                node, port = signal._node, signal._port
                if (block := self.instances[node].block) is not node.block:
                    port = list(block.interface().outputs)[list(node.block.interface().outputs).index(port)]
                if node not in self.results or not into_wirings:
                    return node, port
                core = to_core and isinstance(block, Wiring) and block.core
                signal = self.insides[node].signals[core] if core else self.results[node][port]
        first = next(s for s in passed if isinstance(s, Reference))
        raise GraphError(located(first._where, f"'{first._name}' is defined only in terms of itself."))

    def look_up(self, reference: Reference) -> Signal:
        names, name = self.scopes.get(reference._names.family), reference._name
        if names is None:
            raise GraphError(located(reference._where, f"'{name}' belongs to another graph."))
        if name not in names.signals:
            message = f"'{name}' is used but never defined.{suggestion(name, names.signals)}"
            raise GraphError(located(reference._where, message))
        return names.signals[name]

    def look_inside(self, node: Node, inner: Inner) -> Signal:
        signals = self.insides[node].signals if node in self.insides else {}
        if inner._name not in signals:
            advice = suggestion(inner._name, signals) or f" For a state variable, write .probe('{inner._name}')."
            raise GraphError(located(inner._where, f"{self.instances[node]} has no signal '{inner._name}'.{advice}"))
        return signals[inner._name]


def _unlocated(error: GraphError) -> str:
    """Without the line that ran the graph, which ``require`` took for the culprit."""
    place, _, rest = str(error).partition(": ")
    return rest if place.rpartition(":")[2].isdigit() else str(error)


def _port_number(signal: Signal) -> float:
    """A node with several outputs is named after the first."""
    if isinstance(signal, Output):
        return list(signal._node.block.interface().outputs).index(signal._port)
    return 0 if isinstance(signal, Computed) else math.inf


def _check_clocks(netlist: Netlist, instance: Instance) -> None:
    clocks = {netlist.primitives[wire.instance].period: wire for wire in instance.inputs.values()}
    clocks.pop(0, None)
    rates = [f"'{netlist.name_of(w)}' at {netlist.fs / p:g} Hz" for p, w in clocks.items()] if len(clocks) > 1 else []
    assert isinstance(instance.block, Primitive)
    if not rates and clocks and (period := next(iter(clocks))) * instance.block._period_ratio() != instance.period:
        rates = [f"its input at {netlist.fs / period:g} Hz", f"its output at {netlist.fs / instance.period:g} Hz"]
    if rates:
        raise instance.error(f"it mixes clocks: {' and '.join(rates)}. Put a Downsample or an Upsample between them.")


def _rewire(node: Node, replacement: Element, name: str) -> dict[str, Signal]:
    """A replacement takes over the inputs it names or, if its names differ, all of them in order."""
    old, new, title = node.block.interface(), replacement.interface(), type(replacement).__name__
    if len(old.outputs) != len(new.outputs):
        raise GraphError(
            f"'{name}' needs a block with the output(s) {', '.join(old.outputs)}, and {title} has "
            f"{', '.join(new.outputs)}."
        )
    if not new.variadic and new.inputs.keys() <= node.inputs.keys():
        return {port: node.inputs[port] for port in new.inputs}
    if not new.variadic and len(new.inputs) != len(node.inputs):
        raise GraphError(
            f"'{name}' needs a block whose inputs are among ({', '.join(node.inputs)}), or that has "
            f"{len(node.inputs)} to take in that order. {title} has ({', '.join(new.inputs)})."
        )
    return replacement.bind(tuple(node.inputs.values()), {})
