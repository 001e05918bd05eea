"""A graph as a torch module, with gradients through its feedback loops. Importing it needs torch."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import networkx as nx
import numpy as np

from .. import blocks as b
from ..blocks.learned.differentiable import torch
from ..blocks.learned.own.in_loop import InLoop, Streamed, shared_runner
from ..runtime import Array, Element, Positive, Run, Simulation, coerced, require
from ..runtime.errors import suggestion
from ..runtime.export.tuning import derived_from
from ..runtime.gradients.program import Program
from ..runtime.gradients.sweeps import Checkpoint, Sweep
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.language.netlist import Netlist, Wire
from ..runtime.language.order import dependencies
from ..runtime.limits import MAX_SECONDS
from .cuts import FED, cut
from .graph import Graph


class _Through(torch.autograd.Function):
    """Its tensors are the learned values, the program's inputs, and the weights of the modules in the loop."""

    @staticmethod
    def forward(context: Any, sweep: Sweep, earlier: Checkpoint | None, *tensors: torch.Tensor) -> Any:
        arrays, count = [tensor.detach().numpy() for tensor in tensors], len(sweep.program.learned)
        context.sweep, context.inputs = sweep, slice(2 + count, 2 + count + len(sweep.program.whole.inputs))
        context.set_materialize_grads(False)
        context.save_for_backward(*tensors)  # so that torch refuses weights that have changed since
        outputs = sweep.forward(arrays[:count], arrays[count : context.inputs.stop - 2], earlier)
        return tuple(map(torch.from_numpy, outputs))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *adjoints: torch.Tensor | None) -> Any:
        sweep, _ = context.sweep, context.saved_tensors
        for block in sweep.outside.values():
            block.clear()
        given = [None if adjoint is None else adjoint.resolve_conj().resolve_neg().numpy() for adjoint in adjoints]
        found = sweep.backward(given, context.needs_input_grad[context.inputs])
        own = [gradient for block in sweep.outside.values() for gradient in block.gradients]
        return None, None, *(None if one is None else torch.from_numpy(one) for one in found), *own


def _at(wire: Wire, netlist: Netlist) -> Wire:
    """To close a loop, a design may have put a wiring in its block's place."""
    instance = netlist.instance(wire.instance)
    return instance.outputs.get(wire.port, wire) if instance else wire


class Differentiable(torch.nn.Module):
    """Calling it runs the graph as ``simulate`` does, and gives a tensor for each signal.

    Their gradients reach the values in ``learned``, and the weights of the graph's Torch blocks. ``learn`` names
    parameters as ``replace`` does, or state variables, whose first values are then learned.
    """

    def __init__(self, graph: Graph, learn: str | Iterable[str] = ()) -> None:
        super().__init__()
        self.graph, self._design, self._netlist = graph, Design(graph), flatten(graph)
        self._firsts: dict[str, tuple[str, str]] = {}
        values = {name: self._value_of(name) for name in ([learn] if isinstance(learn, str) else learn)}
        self.learned = {name: torch.nn.Parameter(torch.tensor(value)) for name, value in values.items()}
        self._values, self._written = torch.nn.ParameterList(self.learned.values()), values
        units = {name: unit.running for name, unit in self._design.units.items() if isinstance(unit.running, b.Torch)}
        self.networks = {name: shared_runner(block) for name, block in units.items()}
        self._networks = torch.nn.ModuleList(self.networks.values())
        require(values or units, "there is nothing to learn. Name a parameter, as learn=['y.step'].")
        self._streamed = [name for name, block in units.items() if not block.is_framed]
        self._active = self._reached()
        self._programs: dict[tuple[str, ...], tuple[Program, list[Wire], list[int]]] = {}

    def _value_of(self, name: str) -> Array:
        place, _, leaf = name.rpartition(".")
        instance = self._netlist.instance(place)
        require(instance, f"the graph has no block '{place}', so it cannot learn '{name}'.")
        assert instance
        known = instance.block.parameters()
        value: Any = known.get(leaf)
        if value is None and (leaf not in known or leaf == "initial"):  # with none given, those of its filter
            core = self._design.netlist.core(place).instance if place in self._netlist.signals else instance.name
            unit, variable = self._design.units.get(core), "w" if leaf == "initial" else leaf
            is_state = unit and variable in unit.running._initial_state
            require(is_state, f"'{place}' has no parameter or state variable '{leaf}'.{suggestion(leaf, known)}")
            self._firsts[name], value = (core, variable), getattr(unit and unit.running, variable)
        kinds = "fc" if name in self._firsts else "f"
        is_real = isinstance(value, float | complex | np.ndarray) and np.result_type(value).kind in kinds
        require(
            is_real and np.isfinite(value).all(),
            f"only finite real numbers can be learned. Give '{name}' such a value.",
        )
        return np.array(value, np.result_type(value, float))

    def _derived(self, graph: Graph, design: Design) -> list[Any]:
        tuned = {name: value if value.ndim else float(value) for name, value in self._written.items()}
        tuned = {name: value for name, value in tuned.items() if name not in self._firsts}
        return derived_from(
            tuned, design, lambda given: Design(graph._changed(given), is_exported=True), first_values=True
        )

    def _reached(self) -> set[str]:
        """The blocks that need an adjoint. A value whose every way out passes an integer would only ever get 0."""
        netlist, design = self._netlist, Design(self.graph, is_exported=True)

        def written(name: str) -> str:
            return next(one.name for one in design.units[name].instance.lineage() if one.name in netlist.primitives)

        owners = {name: {name} for name in self.networks} | {
            n: {written(core)} for n, (core, _) in self._firsts.items()
        }
        for one in self._derived(self.graph, design):
            for name in one.parameters:
                owners.setdefault(name, set()).add(written(one.unit.instance.name))
        links, smooth = dependencies(netlist, direct_only=False), nx.DiGraph()
        smooth.add_nodes_from(links)
        for name, instance in netlist.primitives.items():
            real = (w for w in instance.inputs.values() if design.type_of(_at(w, design.netlist)).number is not int)
            smooth.add_edges_from((wire.instance, name) for wire in real)
        named = {wire.instance for name, wire in netlist.signals.items() if "." not in name}
        for name in (*self._written, *self.networks):
            starts = sorted(owners.get(name, ()))
            require(starts, f"'{name}' has no gradient, because nothing that runs depends on its value.")
            if not named & set().union(*nx.bfs_layers(smooth, starts)):
                raise netlist.primitives[starts[0]].error(
                    f"'{name}' has no gradient: it reaches no signal, or only integers."
                )
        active = set().union(*nx.bfs_layers(links, sorted(set().union(*owners.values()))))
        for name in sorted(active):
            instance = netlist.primitives[name]
            if any(design.type_of(_at(wire, design.netlist)).bits for wire in instance.outputs.values()):
                raise instance.error("fixed point has no gradient. Learn in floating point, and convert afterwards.")
            if name in self._streamed and instance.inputs["x"].instance in active:
                raise instance.error(
                    "inside the loop, it has a gradient only at the frame rate. Put a FrameBuffer before it."
                )
        return active - set(self._streamed)

    def _stride(self, wire: Wire) -> int:
        found = self._design.type_of(_at(wire, self._design.netlist))
        return (found.period or 1) * ((found.shape and found.hop) or 1)  # a number is held at every sample

    def _program(self, names: tuple[str, ...]) -> tuple[Program, list[Wire], list[int]]:
        """With the wires that it reads from the rest of the graph, which the usual engine runs, and all the strides."""
        if names not in self._programs:
            netlist, stand_ins = self._netlist, dict[Any, Element]()
            outputs = [netlist.wire(name) for name in names]
            needed = set().union(
                *nx.bfs_layers(dependencies(netlist, direct_only=False).reverse(), [w.instance for w in outputs])
            )
            read = (wire for name in sorted(self._active & needed) for wire in netlist.primitives[name].inputs.values())
            fed = [
                w
                for w in dict.fromkeys(read)
                if w.instance not in self._active and netlist.primitives[w.instance].period
            ]
            for wire in fed:
                found = self._design.type_of(_at(wire, self._design.netlist))
                stand_ins[functools.partial(_at, wire)] = b.Input(
                    found.shape, found.number is int, found.hop, found.number is complex
                )
            graph = cut(
                self.graph, stand_ins, {f"~{k}": functools.partial(_at, wire) for k, wire in enumerate(outputs)}
            )
            design = Design(graph, is_exported=True)
            inputs = [Wire(f"{FED}{k or ''}") for k in range(len(fed))]
            kept = [design.netlist.wire(f"~{k}") for k in range(len(outputs))]
            parts = self._written, self._derived(graph, design), self._firsts, self.networks
            self._programs[names] = (
                Program(design, inputs, kept, *parts),
                fed,
                list(map(self._stride, [*fed, *outputs])),
            )
        return self._programs[names]

    def forward(self, seconds: float | None = None, **options: Any) -> dict[str, torch.Tensor]:
        """The options are ``samples``, ``seed`` and ``record``, as for ``simulate``, and those of ``pieces``."""
        return next(self.pieces(None, seconds, **options))

    def pieces(
        self,
        length: float | None,
        seconds: float | None = None,
        *,
        samples: int | None = None,
        seed: int = 0,
        record: str | Iterable[str] | None = None,
        sources: Mapping[str, Element] | None = None,
        progress: bool = False,
    ) -> Iterator[dict[str, torch.Tensor]]:
        """One run, ``length`` seconds at a time. The state carries on, gradients stop at each cut, and the learned
        values may change in between. ``sources`` puts other sources in the place of some, with nothing compiled."""
        netlist, fs = self._netlist, self._netlist.fs
        names = (
            [n for n in netlist.signals if "." not in n]
            if record is None
            else [record]
            if isinstance(record, str)
            else list(record)
        )
        usual = [name for name in netlist.signals if "." not in name]  # with these always there, one program serves
        inner = tuple(name for name in dict.fromkeys([*usual, *names]) if netlist.wire(name).instance in self._active)
        program, fed, strides = self._program(inner) if inner else (None, [], [])
        outer = {name: netlist.wire(name) for name in names if name not in inner}
        wires = dict.fromkeys([*fed, *outer.values()])
        streams = {
            w: Streamed(self.networks[w.instance], self._design.type_of(w).shape)
            for w in wires
            if w.instance in self._streamed
        }
        plain = {w: netlist.primitives[w.instance].inputs["x"] if w in streams else w for w in wires}
        run = self._rest(plain, sources or {}, seconds, samples, seed, progress)
        step = run.samples if length is None else max(round(coerced(length, Positive, "the length") * fs), 1)
        earlier = None
        for start in range(0, run.samples, step):
            stop, given = min(start + step, run.samples), {}
            for number, wire in enumerate(wires):
                stride = self._stride(wire)
                rows = np.array(
                    run[f"~{number}"][:: stride // run.stride(f"~{number}")][start // stride : -(-stop // stride)]
                )
                given[wire] = streams[wire](rows, start % stride > 0) if wire in streams else torch.from_numpy(rows)
            found = {name: given[wire][int(start % self._stride(wire) > 0) :] for name, wire in outer.items()}
            if program:
                blocks = {name: InLoop(self.networks[name]) for name in program.whole.handed}
                weights = [weight for block in blocks.values() for weight in block.weights]
                sweep = Sweep(program, blocks, strides, start, stop)
                outputs = _Through.apply(sweep, earlier, *self.learned.values(), *map(given.get, fed), *weights)
                found, earlier = found | dict(zip(inner, outputs, strict=True)), sweep.end
            for name, signal in found.items():
                require(
                    np.isfinite(signal.detach().numpy()).all(),
                    f"the run diverged: '{name}' is not finite by {stop / fs:g} s.",
                )
            yield {name: found[name] for name in names}

    def _rest(
        self,
        wires: Mapping[Wire, Wire],
        sources: Mapping[str, Element],
        seconds: float | None,
        samples: int | None,
        seed: int,
        progress: bool,
    ) -> Run:
        """What no learned value reaches."""
        if not wires:
            require(samples or 0 < (seconds or 0) <= MAX_SECONDS, "say how long to run.")
            return Run(self._netlist.fs, 0, samples or round((seconds or 0) * self._netlist.fs), {}, {})
        kept: Any = {f"~{number}": functools.partial(_at, wire) for number, wire in enumerate(wires.values())}
        simulation = Simulation(cut(self.graph._changed(dict(sources)), {}, kept), seed=seed, record=list(kept))
        return simulation.advance(seconds, samples=samples, progress=progress)
