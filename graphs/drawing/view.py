"""What to show of a graph: which wirings are opened, what each wire is called, and what is hidden."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...blocks import ErrorMic, Stack
from ...runtime import GraphError, require
from ...runtime.errors import suggestion
from ...runtime.language.arithmetic import Constant, Gain, Product, Select
from ...runtime.language.netlist import PROBE, Instance, Netlist, Wire
from ...runtime.language.ports import SINGLE_OUTPUT, WireType
from .formulas import merge_formulas
from .notation import TIMES, hint, notation_of, set_titles, steering_inputs, symbol
from .scheme import Kind, Link, Net, Node, Scheme
from .text import plain, spelled, subscripted, typeset

MOST_AT_A_CIRCLE = 3
ERROR = "e"


@dataclass(frozen=True)
class View:
    """``inside`` is the wiring that is drawn alone, if any. Where the graph has no rate of its own, ``fs`` is None."""

    netlist: Netlist
    types: Mapping[Wire, WireType]
    fs: float | None
    inside: str = ""
    opened: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    box_labels: Mapping[str, str] = field(default_factory=dict)
    wire_labels: Mapping[str, str] = field(default_factory=dict)

    def scheme(self) -> Scheme:
        return _Reader(self).read()

    def wiring(self, name: str) -> Instance:
        found = self.netlist.wirings.get(name) or self.netlist.wirings.get(self.netlist.canonical(name))
        if found is None:
            raise GraphError(f"there is no wiring '{name}' to open.{suggestion(name, self.netlist.wirings)}")
        return found


class _Reader:
    def __init__(self, view: View) -> None:
        self.view, self.netlist, self.scheme = view, view.netlist, Scheme()
        self.root = view.wiring(view.inside) if view.inside else None
        self.around = self.root.lineage() if self.root else []
        self.opened = {outer for name in view.opened for outer in view.wiring(name).lineage()} | {*self.around}
        self.nodes: dict[Instance, Node] = {}
        self.nets: dict[Wire, Net] = {}
        self.names: dict[Wire, str] = {}
        scopes = {wiring.name for wiring in self.opened if self.is_shown(wiring)} | {
            self.root.name if self.root else ""
        }
        blocks = {*self.netlist.primitives, *self.netlist.wirings}
        for name in sorted(self.netlist.signals, key=lambda name: (name.count("."), name not in blocks, name)):
            if name.rpartition(".")[0] in scopes:
                self.names.setdefault(self.netlist.signals[name], name)

    def read(self) -> Scheme:
        for port, wire in self.root.inputs.items() if self.root else ():
            self.add_input(port, wire)
        everything = sorted([*self.netlist.primitives.values(), *self.netlist.wirings.values()], key=lambda i: i.name)
        for instance in filter(self.is_shown, everything):
            if instance in self.opened:
                self.scheme.frames[instance.name] = plain(instance.block.caption())
            elif self.box_of(instance) is instance:
                self.add_node(instance)
        for instance, node in self.nodes.items():
            self.add_links(instance, node)
        self.add_outputs()
        self.drop_unwrapping()
        self.label_wires()
        set_titles(self.scheme, self.netlist)
        labelled = {name: self.node_called(name) for name in self.view.box_labels}
        self.hide()
        merge_formulas(self.scheme, {node.name for node in labelled.values()})
        for name, node in labelled.items():
            node.title = typeset(self.view.box_labels[name])
        filled = {name for node in self.scheme.nodes for name in node.frames}
        self.scheme.frames = {name: title for name, title in self.scheme.frames.items() if name in filled}
        return self.scheme

    def is_shown(self, instance: Instance) -> bool:
        return self.root is None or self.root in instance.lineage()[:-1]

    def box_of(self, instance: Instance) -> Instance:
        return next(outer for outer in instance.lineage() if outer not in self.opened)

    def add_input(self, port: str, wire: Wire) -> None:
        assert self.root
        if wire not in self.nets and not self.is_shown(self.netlist.primitives[wire.instance]):
            node = Node(f"{self.root.name}/{port}", Kind.INPUT)
            node.gives_error = port == ERROR and len(self.root.inputs) > 1
            self.scheme.nodes.append(node)
            self.names[wire] = port
            self.add_net(wire, node, port)

    def add_node(self, instance: Instance) -> None:
        block = instance.block
        is_round = block.signs_of_inputs() is not None or isinstance(block, Product)
        kind = Kind.CIRCLE if is_round and len(instance.inputs) <= MOST_AT_A_CIRCLE else Kind.BOX
        frames = tuple(outer.name for outer in instance.lineage()[len(self.around) : -1])
        node = Node(instance.name, kind if instance.inputs else Kind.SOURCE, (), frames, instance, hint=hint(instance))
        if isinstance(block, Constant) and instance.outputs[SINGLE_OUTPUT] not in self.names:
            node.kind = Kind.CONSTANT
        node.is_acoustic = self.is_acoustic(instance.lineage()[0])
        is_error = not self.root and self.netlist.signals.get(ERROR) in instance.outputs.values()
        node.gives_error = isinstance(block, ErrorMic) or (is_error and bool(instance.inputs))
        self.nodes[instance] = node
        self.scheme.nodes.append(node)

    def is_acoustic(self, top: Instance, passed: frozenset[Instance] = frozenset()) -> bool:
        """Paths and transducers; sources; and arithmetic on those alone."""
        if top.block.acoustic or not top.inputs:
            return True
        is_arithmetic = isinstance(top.block, Gain | Product | Stack) or top.block.signs_of_inputs() is not None
        if top in passed or not is_arithmetic:
            return False
        drivers = (self.netlist.primitives[wire.instance].lineage()[0] for wire in top.inputs.values())
        return all(self.is_acoustic(driver, passed | {top}) for driver in drivers)

    def net(self, wire: Wire) -> Net:
        primitive = self.netlist.primitives[wire.instance]
        if wire not in self.nets and not self.is_shown(primitive):
            self.add_input(self.netlist.name_of(wire), wire)
        elif wire not in self.nets:
            box = self.box_of(primitive)
            ports = [port for port, given in box.outputs.items() if given == wire]
            inner = wire.port if wire.port.startswith(PROBE) else self.netlist.name_of(wire).rpartition(".")[2]
            self.add_net(wire, self.nodes[box], ports[0] if ports else inner.removeprefix(PROBE))
        return self.nets[wire]

    def add_net(self, wire: Wire, driver: Node, port: str) -> None:
        net = self.nets[wire] = Net(driver, port, self.names.get(wire, "").rpartition(".")[2])
        if found := self.view.types.get(wire):
            net.is_vector, net.is_slow = bool(found.shape), found.stride > 1
            size = TIMES.join(map(str, found.shape))
            rate = f"{round(self.view.fs / (found.stride or 1), 1):g} Hz" if self.view.fs else f"fs/{found.stride}"
            net.note = ", ".join(filter(None, (size, rate * net.is_slow)))
        self.scheme.nets.append(net)

    def add_links(self, instance: Instance, node: Node) -> None:
        steering, signs = steering_inputs(instance.block), instance.block.signs_of_inputs()
        for position, (port, wire) in enumerate(instance.inputs.items()):
            net = self.net(wire)
            sign = "" if signs is None else signs.ljust(len(instance.inputs), "+")[position]
            is_weights = net.driver.instance is not None and notation_of(net.driver.instance.block).gives_weights
            adapts = port in steering or (is_weights and len(instance.inputs) > 1)
            self.scheme.links.append(Link(net, node, port, symbol(port), adapts, sign.replace("-", "\N{MINUS SIGN}")))

    def add_outputs(self) -> None:
        """The ports of a wiring, the error, and named wires that nothing reads."""
        ports = self.root.outputs if self.root else {}
        for port, wire in ports.items():
            self.add_output(self.net(wire), port, is_port=True)
        for wire, name in self.names.items():
            box = self.box_of(self.netlist.primitives[wire.instance]) if wire not in self.nets else None
            if wire not in ports.values() and (box is None or wire in box.outputs.values() or "." not in name):
                net = self.net(wire)
                is_unread = not self.scheme.readers(net)
                if net.driver.kind is not Kind.INPUT and (is_unread or (net.driver.gives_error and name == ERROR)):
                    self.add_output(net, name, is_port=False)

    def add_output(self, net: Net, name: str, *, is_port: bool) -> None:
        node = Node(f"{name}/", Kind.OUTPUT, frames=() if is_port else net.driver.frames)
        if is_port:
            node.title = symbol(name if len(self.around[-1].outputs) > 1 else "y", "(k)" if net.is_slow else "(n)")
        self.scheme.nodes.append(node)
        self.scheme.links.append(Link(net, node, ""))

    def drop_unwrapping(self) -> None:
        """Taking the only element of a vector with no name needs no box: the box before it gives a sample."""
        for instance, node in self.nodes.items():
            if not isinstance(instance.block, Select) or node.gives_error:
                continue
            (given,), (taken,) = instance.inputs.values(), instance.outputs.values()
            shapes = [found.shape for wire in (given, taken) if (found := self.view.types.get(wire))]
            vector = self.nets[given]
            is_private = not vector.name and len(self.scheme.readers(vector)) == 1
            if shapes == [(1,), ()] and is_private and vector.driver.kind is Kind.BOX:
                sample = self.nets[given] = self.net(taken)
                sample.driver, sample.port, self.nodes[instance] = vector.driver, vector.port, vector.driver
                self.scheme.nets.remove(vector)
                self.scheme.remove(node)

    def label_wires(self) -> None:
        """Two wires of one name are told apart by the wirings that they lie in, or else by a number."""
        uses = Counter(spelled(symbol(net.name)) for net in self.scheme.nets)
        for wire, net in self.nets.items():
            net.label, net.symbol = symbol(net.name, "(k)" if net.is_slow else "(n)"), symbol(net.name)
            scope = self.names.get(wire, "").rpartition(".")[0]
            if net.name and uses[spelled(net.symbol)] > 1 and scope in self.scheme.frames:
                leaf = scope.rpartition(".")[2]
                is_clear = sum(name.rpartition(".")[2] == leaf for name in self.scheme.frames) == 1
                index = leaf if is_clear and leaf.isalnum() else str([*self.scheme.frames].index(scope) + 1)
                net.label, net.symbol = subscripted(net.label, index), subscripted(net.symbol, index)
        seen = Counter[str]()
        for net in (net for net in self.scheme.nets if net.name):
            seen[spelled(net.symbol)] += 1
            if (number := seen[spelled(net.symbol)]) > 1:
                net.label, net.symbol = subscripted(net.label, str(number)), subscripted(net.symbol, str(number))
        for name, label in self.view.wire_labels.items():
            net = self.net_called(name)
            net.label = net.symbol = typeset(label)

    def node_called(self, name: str) -> Node:
        instance = self.netlist.instance(name)
        if instance not in self.nodes:
            shown = [node.name for node in self.nodes.values()]
            raise GraphError(f"the diagram has no box '{name}'.{suggestion(name, shown)}")
        return self.nodes[instance]

    def net_called(self, name: str) -> Net:
        """By the name of its signal, or of the input that it feeds."""
        for link in self.scheme.links:
            if name == f"{link.reader.name}/{link.port}":
                return link.net
        wire = self.netlist.wire(name)
        require(wire in self.nets, f"the wire '{name}' is not in the diagram. Open the wiring that holds it.")
        return self.nets[wire]

    def hide(self) -> None:
        """A box goes too, once all that it fed has gone. An error microphone stays."""
        scheme, hidden = self.scheme, {self.net_called(name) for name in sorted(self.view.hidden)}
        feeding = {link.driver for link in scheme.links if not link.driver.gives_error}
        scheme.nets = [net for net in scheme.nets if net not in hidden]
        scheme.links = [link for link in scheme.links if link.net not in hidden]
        while idle := feeding - {link.driver for link in scheme.links}:
            for node in idle:
                scheme.remove(node)
            feeding -= idle
        for node in [node for node in scheme.nodes if node.kind is Kind.OUTPUT and not scheme.inputs(node)]:
            scheme.remove(node)
        scheme.nets = [net for net in scheme.nets if scheme.readers(net) or net.driver.kind is Kind.INPUT]
