"""From a controller to a folder of C."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ... import blocks as b
from ...runtime import AntiphaseError, Array, CompileError, DivergenceError, Element, GraphError, Simulation, require
from ...runtime.export import native
from ...runtime.export.c_files import Files
from ...runtime.export.c_functions import Layout
from ...runtime.export.controller import Controller
from ...runtime.export.costs import costs
from ...runtime.export.form import Kind
from ...runtime.export.names import identifier
from ...runtime.export.self_test import LARGEST_TOLERANCE, ROUNDING, Samples, self_test, vectors
from ...runtime.language.design import Design
from ...runtime.language.ports import SINGLE_OUTPUT, WireType
from ...runtime.storage.files import PathLike
from ...runtime.storage.results import results_folder
from ..graph import Graph
from ..markup import markdown_text
from .cmsis import cmsis_tables
from .exported import DESCRIPTION, FORMAT, VERSION, Exported

NAME = "y"  # as in a system, so that probe noise has the same seed
BURSTY = 10  # the worst sample against the mean
FEWEST_SAMPLES, MOST_SAMPLES, FRAMES = 2048, 16384, 8
TEST_LEVEL, TEST_INTEGERS = 0.1, 2000
TEST_LEAD, TEST_HISS = 2, 0.003
MOST_GUESSES = 200


@dataclass(repr=False)
class Export:
    """``costs`` has a row for each block, and then the rows "(all)" and "(output)"."""

    folder: Path
    files: list[str]
    costs: list[dict[str, Any]]

    @property
    def block(self) -> Exported:
        """The C code as a block, to score what will be flashed."""
        return Exported(self.folder)

    def __repr__(self) -> str:
        whole = self.costs[-2]
        memory = f"It needs {whole['ram_bytes']} bytes of RAM and {whole['constant_bytes']} of constants"
        if whole["mean_operations"] is None:
            return f"{memory}. Its operations were not counted, because {native.NO_COMPILER}"
        mean, worst = whole["mean_operations"], whole["worst_operations"]
        bursts = " Its work on frames comes in bursts. An LMS filter with a fixed step has none." * (
            worst > BURSTY * mean
        )
        return f"{memory}, and {mean:.0f} operations a sample; {worst} at worst.{bursts}"


def export(
    controller: Element,
    folder: PathLike,
    fs: float = 4000,
    precision: str = "float32",
    *,
    prefix: str = "controller",
    inputs: Mapping[str, Any] | None = None,
) -> Export:
    """Write a block or a wiring as C99, with a self-test and a README that has its costs.

    ``prefix`` starts the names of the files, types and functions. ``inputs`` has an array of samples for any of the
    ports. They set its shape and kind of number, and the self-test and the cost table use them. Other ports get noise,
    in the simplest shape that fits. A controller with a ``model`` hears the error that it would leave through that.
    """
    require(isinstance(controller, Element), f"export takes a block or a wiring, not a {type(controller).__name__}.")
    require(precision in ROUNDING, f"the precision is float32 or float64, not {precision!r}.")
    is_plain = isinstance(prefix, str) and identifier(prefix) == prefix and not prefix.lower().startswith("selftest")
    require(is_plain, f"the prefix must be a plain C name, such as left_ear, not {prefix!r}.")
    given = {port: np.asarray(values) for port, values in (inputs or {}).items()}
    graph, design = _wired(controller, fs, given)
    interface, netlist = controller.interface(), design.netlist
    ports = {port: netlist.wire(f"in_{port}") for port in interface.inputs}
    outputs = {NAME if port == SINGLE_OUTPUT else port: netlist.wire(f"out_{port}") for port in interface.outputs}
    whole = Controller(design, ports, outputs, NAME, prefix)
    title, layout = f"{controller.caption()} at {fs:g} Hz, in {precision}.", Layout(whole.module)
    files, counting = (Files(whole, layout, precision, title, counting=flag) for flag in (False, True))
    by_default = max(FRAMES * max(whole.clocks, default=0), FEWEST_SAMPLES)
    samples = min(min(map(len, given.values()), default=by_default), MOST_SAMPLES)
    played = _test_inputs({port: design.type_of(wire) for port, wire in ports.items()}, given, samples)
    played |= {} if given else _in_a_loop(controller, fs, played)
    has_singles = any(v.type.kind is Kind.SINGLE for f in layout.functions.values() for v in f.variables.values())
    coarsest = "float32" if has_singles else precision
    found = vectors(lambda fed: _run(graph, fed, list(outputs), samples), played, coarsest)
    if coarsest == "float32" and any(isinstance(unit.running, b.Referee) for unit in design.units.values()):
        found = found._replace(tolerance=LARGEST_TOLERANCE)  # rounding may move a decision by a sample
    description = {"format": FORMAT, "version": VERSION, "prefix": prefix, "fs": fs, "precision": precision}
    description |= {"sources": list(files.all())}
    for side, wires, fields in (("inputs", ports, whole.inputs), ("outputs", outputs, whole.outputs)):
        description[side] = {
            port: {"member": field.name, "shape": field.shape, "number": design.type_of(wires[port]).number.__name__}
            | ({"direct": port in whole.direct} if side == "inputs" else {})
            for port, field in fields.items()
        }
    rows = costs(files, counting, description, played, samples)
    texts = files.all() | self_test(files, found) | cmsis_tables(whole)
    template = jinja2.Template(
        (Path(__file__).parent / "README.jinja").read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True
    )
    texts["README.md"] = template.render(
        **description, title=title, files=texts, rows=rows, samples=samples, plain=markdown_text
    )
    texts[DESCRIPTION] = json.dumps(description, indent=2) + "\n"
    with results_folder(folder, stale=[f"{prefix}_tables.c", "cmsis_tables.h"]) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text, "utf-8")
    return Export(Path(folder), list(texts), rows)


def _wired(controller: Element, fs: float, given: dict[str, Array]) -> tuple[Graph, Design]:
    interface = controller.interface()
    require(not interface.variadic, f"{controller.caption()} has no named inputs. Put it in a Wiring that has.")
    for port, values in given.items():
        require(port in interface.inputs, f"it has no input '{port}'. Its inputs are: {', '.join(interface.inputs)}.")
        require(
            values.ndim and len(values) and values.dtype.kind in "biufc",
            f"the input '{port}' takes an array with a row for each sample.",
        )
    errors = []
    for shapes in _guesses(controller, given):
        graph = Graph(fs)
        for (port, wanted), shape in zip(interface.inputs.items(), shapes, strict=True):
            kind = given[port].dtype.kind if port in given else np.dtype(wanted.number or float).kind
            is_whole = kind in "biu" and wanted.number in (None, int)
            setattr(graph, f"in_{port}", b.Input(shape, is_whole, 1 if wanted.framed else None, kind == "c"))
        results = controller(*(getattr(graph, f"in_{port}") for port in interface.inputs))
        results = results if interface.bundle else [results]
        setattr(graph, NAME, results[0])
        for port, signal in zip(interface.outputs, [getattr(graph, NAME), *results[1:]], strict=True):
            setattr(graph, f"out_{port}", signal)
        try:
            return graph, Design(graph, is_exported=True)
        except GraphError as error:
            errors.append(error)
    advice = " If an input is not a plain sample, give export some samples of it, in inputs." * (
        len(given) < len(interface.inputs)
    )
    raise GraphError(f"{errors[0]}{advice}")


def _guesses(controller: Element, given: dict[str, Array]) -> list[tuple[tuple[int, ...], ...]]:
    """A shape for each input: samples first, and then vectors as long as an axis of channels in some parameter."""
    sizes = sorted({size for array in _arrays_in(controller) for size in array.shape[:-1]})
    options = [
        [given[port].shape[1:]] if port in given else [(), *((size,) for size in sizes)]
        for port in controller.interface().inputs
    ]
    guesses = itertools.islice(itertools.product(*options), MOST_GUESSES)
    return sorted(guesses, key=lambda shapes: sum(map(len, shapes)))


def _arrays_in(block: Element) -> Iterator[Array]:
    for value in block.parameters().values():
        yield from _arrays_in(value) if isinstance(value, Element) else [value] * isinstance(value, np.ndarray)


def _test_inputs(types: dict[str, WireType], given: dict[str, Array], samples: int) -> dict[str, Array]:
    random, found = np.random.default_rng(0), dict[str, Array]()
    for port, wanted in types.items():
        real, imaginary = random.standard_normal((2, samples, *wanted.shape))
        noise = {int: np.round(TEST_INTEGERS * real), complex: TEST_LEVEL * (real + 1j * imaginary)}.get(
            wanted.number, TEST_LEVEL * real
        )
        found[port] = given.get(port, noise)[:samples].astype(wanted.number)
    return found


def _in_a_loop(controller: Element, fs: float, played: dict[str, Array]) -> dict[str, Array]:
    """An error that answers the controller through its own model. On unrelated noise, a supervisor stays silent."""
    model, graph = controller.parameters().get("model"), Graph(fs)
    if played.keys() != {"x", "e"} or not isinstance(model, np.ndarray):
        return {}
    graph.x = b.Input(played["x"].shape[1:])
    graph.y = controller(x=graph.x, e=graph.e)
    needed = b.Delay(TEST_LEAD)(graph.x.sum() if played["x"].ndim > 1 else graph.x)
    graph.e = b.SecondaryPath(model)(needed - graph.y) + b.WhiteNoise(
        TEST_HISS, model.shape[0] if model.ndim == 3 else None
    )
    try:
        return {"e": Simulation(graph, record="e").feed(x=played["x"])["e"].reshape(played["e"].shape)}
    except (AntiphaseError, ValueError):
        return {}


def _run(graph: Graph, fed: Samples, names: list[str], samples: int) -> Samples:
    """Each output at every sample, up to any divergence."""
    recorded = [name for name in graph._names.signals if name.startswith("out_")]
    try:
        simulation = Simulation(graph, record=recorded, every=1)
    except CompileError:  # C takes some NumPy that numba does not
        simulation = Simulation(graph, record=recorded, every=1, engine="python")
    try:
        run = (
            simulation.feed(**{f"in_{port}": values for port, values in fed.items()})
            if fed
            else simulation.advance(samples=samples)
        )
    except DivergenceError as error:
        assert error.run is not None
        require(error.run.samples, f"there can be no self-test, because {error}")
        run = error.run
    places = {name: np.searchsorted(run.times(name) * run.fs, np.arange(run.samples) + 0.5) - 1 for name in recorded}
    return {port: run[name][places[name]] for port, name in zip(names, recorded, strict=True)}
