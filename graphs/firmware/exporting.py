"""From a controller to a folder of C."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ... import blocks as b
from ...runtime import (
    AntiphaseError,
    Array,
    CompileError,
    DivergenceError,
    Element,
    GraphError,
    Interface,
    Positive,
    Simulation,
    coerced,
    require,
)
from ...runtime.errors import suggestion
from ...runtime.export import native
from ...runtime.export.c_files import Files
from ...runtime.export.controller import Controller
from ...runtime.export.controls import Controls
from ...runtime.export.costs import BACKGROUND, WHOLE, costs, stack_bytes
from ...runtime.export.form import Kind
from ...runtime.export.names import identifier
from ...runtime.export.self_test import LARGEST_TOLERANCE, ROUNDING, Samples, Vectors, self_test, vectors
from ...runtime.export.tuning import derived_from
from ...runtime.export.work_space import Layout
from ...runtime.language.block import summary
from ...runtime.language.design import Design
from ...runtime.language.netlist import Wire
from ...runtime.language.ports import SINGLE_OUTPUT, WireType
from ...runtime.language.words import words_of
from ...runtime.storage.files import PathLike
from ...runtime.storage.results import results_folder
from ..graph import Graph
from ..markup import markdown_text
from .calibration import Calibration
from .cmsis import cmsis_tables
from .exported import DESCRIPTION, FORMAT, VERSION, Exported
from .precision import spoiled_responses

NAME = "y"  # as in a system, so that probe noise has the same seed
BURSTY = 10  # the worst sample against the mean
FEWEST_SAMPLES, MOST_SAMPLES, FRAMES = 2048, 16384, 8
TEST_LEVEL, TEST_INTEGERS = 0.1, 2000
TEST_LEAD, TEST_HISS = 2, 0.003
MOST_GUESSES, LOUD_SAMPLES = 200, 1024
TO_THE_BACKGROUND = "With --background, the work of each Background leaves the interrupt."


@dataclass(repr=False)
class Export:
    """``costs`` has a row for each block, and ends with the rows "(all)" and "(output)".

    ``stack_bytes`` is for the interrupt and for the main loop. ``warnings`` say where precision spoils a response.
    """

    folder: Path
    files: list[str]
    costs: list[dict[str, Any]]
    stack_bytes: dict[str, int]
    warnings: list[str]
    budget: float | None

    @property
    def block(self) -> Exported:
        """The C code as a block, to score what will be flashed."""
        return Exported(self.folder)

    def summary(self) -> list[str]:
        rows, stack = {row["block"]: row for row in self.costs}, self.stack_bytes
        whole, background = rows[WHOLE], rows.get(BACKGROUND, {}).get("mean_instructions")
        lines = [
            f"It needs {whole['ram_bytes']} bytes of RAM and {whole['constant_bytes']} of constants, and at most "
            f"{stack['interrupt']} of stack in the interrupt and {stack['main loop']} in the main loop.",
            f"On a Cortex-M4, the interrupt {_takes(whole)}.",
        ]
        if whole["mean_operations"] is None:
            return [*lines, f"Its operations were not counted, because {native.NO_COMPILER}", *self.warnings]
        mean, worst = whole["mean_operations"], whole["worst_operations"]
        lines.append(f"It did {mean:.0f} operations a sample, and {worst} in the worst interrupt.")
        if background is not None:
            share = f", or {background / self.budget:.0%} of the budget" if self.budget else ""
            lines.append(f"The background took about {background} instructions a sample{share}.")
        elif worst > BURSTY * mean:
            lines.append(f"Its work on frames comes in bursts. {TO_THE_BACKGROUND}")
        return [*lines, *self.warnings]

    def __repr__(self) -> str:
        return "\n".join(self.summary())


def _takes(row: dict[str, Any]) -> str:
    bound = row["bound_instructions"]
    return "has a loop with no fixed bound" if bound == math.inf else f"takes at most {bound} instructions"


def export(
    controller: Element,
    folder: PathLike,
    fs: float = 4000,
    precision: str = "float32",
    *,
    prefix: str = "controller",
    inputs: Mapping[str, Any] | None = None,
    background: bool = False,
    tunable: Iterable[str] = (),
    budget: float | None = None,
) -> Export:
    """Write a block or a wiring as C99, with a self-test and a README that has its costs.

    ``prefix`` starts the names of the files, types and functions. ``inputs`` has an array of samples for any of the
    ports. They set its shape and kind of number, and the self-test and the cost table use them. Other ports get noise,
    in the simplest shape that fits. A controller with a ``model`` hears the error that it would leave through that.

    With ``background``, work that may take a frame is done from the main loop. ``tunable`` names the parameters that
    firmware can set. It is refused if the interrupt may take more instructions than ``budget``.
    """
    require(isinstance(controller, Element), f"export takes a block or a wiring, not a {type(controller).__name__}.")
    require(precision in ROUNDING, f"the precision is float32 or float64, not {precision!r}.")
    is_plain = (
        isinstance(prefix, str)
        and identifier(prefix) in (prefix, f"{prefix}_")
        and not prefix.lower().startswith("selftest")
    )
    require(is_plain, f"the prefix must be a plain C name, such as left_ear, not {prefix!r}.")
    budget = coerced(budget, Positive | None, "the budget")
    given = {port: np.asarray(values) for port, values in (inputs or {}).items()}
    graph, design = _wired(controller, fs, given)
    controls, ports, outputs = _translated(controller, graph, design, prefix, background, tunable)
    whole = controls.controller
    title, layout = f"{controller.caption()} at {fs:g} Hz, in {precision}.", Layout(whole.module)
    files, counting = (Files(controls, layout, precision, title, counting=flag) for flag in (False, True))
    by_default = max(FRAMES * max(whole.clocks, default=0), FEWEST_SAMPLES)
    samples = min(min(map(len, given.values()), default=by_default), MOST_SAMPLES)
    played = _test_inputs({port: design.type_of(wire) for port, wire in ports.items()}, given, samples)
    played |= {} if given else _in_a_loop(controller, fs, played)
    description = {"format": FORMAT, "version": VERSION, "prefix": prefix, "fs": fs, "precision": precision}
    description |= {"sources": list(files.all()), "background": bool(background)}
    for side, wires, fields in (("inputs", ports, whole.inputs), ("outputs", outputs, whole.outputs)):
        description[side] = {
            port: {"member": field.name, "shape": field.shape, "number": design.type_of(wires[port]).number.__name__}
            | ({"direct": port in whole.direct} if side == "inputs" else {})
            for port, field in fields.items()
        }
    rows = costs(files, counting, description, played, samples)
    if budget and rows[-2]["bound_instructions"] > budget:
        raise AntiphaseError(_over_budget(rows, budget, background))
    texts = files.all() | self_test(files, _test_vectors(graph, files, played, samples)) | cmsis_tables(whole)
    warnings = list(spoiled_responses(whole, precision))
    found = Export(Path(folder), [*texts, "README.md", DESCRIPTION], rows, stack_bytes(files), warnings, budget)
    template = jinja2.Template(
        (Path(__file__).parent / "README.jinja").read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True
    )
    calls = {files.functions.signature(function): function.comment for function in whole.module.public[2:]}
    texts["README.md"] = template.render(
        **description, title=title, found=found, calls=calls, samples=samples, plain=markdown_text
    )
    texts[DESCRIPTION] = json.dumps(description, indent=2) + "\n"
    with results_folder(folder, stale=[f"{prefix}_tables.c", "cmsis_tables.h"]) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text, "utf-8")
    return found


def _translated(
    controller: Element, graph: Graph, design: Design, prefix: str, background: bool, tunable: Iterable[str]
) -> tuple[Controls, dict[str, Wire], dict[str, Wire]]:
    """With the wires of its inputs and outputs. If its model can be set, it can also measure one."""
    interface, names = controller.interface(), [tunable] if isinstance(tunable, str) else tunable
    paths = {name: _path_of(design, name) for name in names}
    parameters = {name: _tunable_value(design, name, path) for name, path in paths.items()}
    if is_calibrated := _can_calibrate(design, interface, parameters.get("model")):
        graph.calibration = Calibration(parameters["model"].shape)(graph.in_e)
        design = Design(graph, is_exported=True)

    def with_values(values: dict[str, Any]) -> Design:
        return Design(graph._changed({paths[name]: value for name, value in values.items()}), is_exported=True)

    netlist, derived = design.netlist, derived_from(parameters, design, with_values)
    ports = {port: netlist.wire(f"in_{port}") for port in interface.inputs}
    outputs = {NAME if port == SINGLE_OUTPUT else port: netlist.wire(f"out_{port}") for port in interface.outputs}
    probe = netlist.wire("calibration") if is_calibrated else None
    whole = Controller(design, ports, outputs, NAME, prefix, background=background, derived=derived, probe=probe)
    return Controls(whole, parameters, derived), ports, outputs


def _path_of(design: Design, name: str, outer: str = NAME) -> str:
    """A name with dots is that of a parameter inside. What a wrapper lacks is looked for in its core."""
    block: Any = design.netlist.instance(outer).block  # type: ignore[union-attr]
    core = getattr(block, "core", None)
    is_own = (
        design.netlist.instance(f"{outer}.{name}".rpartition(".")[0]) if "." in name else name in block.parameters()
    )
    inner = None if is_own or not core else _path_of(design, name, f"{outer}.{core}")
    holder = inner and design.netlist.instance(inner.rpartition(".")[0])
    return inner if inner and holder and name.rpartition(".")[2] in holder.block.parameters() else f"{outer}.{name}"


def _tunable_value(design: Design, name: str, path: str) -> Any:
    place, _, parameter = path.rpartition(".")
    instance = design.netlist.instance(place)
    known = instance.block.parameters() if instance else {}
    require(parameter in known, f"the controller has no parameter '{name}'.{suggestion(parameter, known)}")
    value = known[parameter]
    is_real = isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f" and np.isfinite(value).all()
    require(is_real, f"only finite real numbers can be tuned, and '{name}' is {summary(value)}. Give it such a value.")
    return value


def _can_calibrate(design: Design, interface: Interface, model: Any) -> bool:
    if np.ndim(model) not in (1, 3) or "e" not in interface.inputs or list(interface.outputs) != [SINGLE_OUTPUT]:
        return False
    e, y = (design.type_of(design.netlist.wire(name)) for name in ("in_e", NAME))
    return (*e.shape, *y.shape) == model.shape[:-1] and e.number is y.number is float


def _over_budget(rows: list[dict[str, Any]], budget: float, background: bool) -> str:
    worst = max(
        (row for row in rows if not row["block"].startswith("(")),
        key=lambda row: row["bound_instructions"],
        default=rows[-2],
    )
    return (
        f"it is not exported: its interrupt {_takes(rows[-2])}, and the budget is {budget:g}. The largest part is "
        f"'{worst['block']}', a {worst['kind']}, which {_takes(worst)}. "
        + (
            "Use fewer taps or a lower rate, or put frame-rate work in a Background."
            if background
            else TO_THE_BACKGROUND
        )
    )


def _test_vectors(graph: Graph, files: Files, played: dict[str, Array], samples: int) -> dict[str, Vectors]:
    """On the usual sound, and on the same sound at full scale."""
    variables = (variable for function in files.layout.functions.values() for variable in function.variables.values())
    is_coarse = files.terms.is_single or any(variable.type.kind is Kind.SINGLE for variable in variables)
    is_supervised = any(isinstance(piece.unit.running, b.Referee) for piece in files.controller.pieces)

    def tried(inputs: Samples, count: int) -> Vectors:
        found = vectors(
            lambda fed: _run(graph, fed, list(files.controller.outputs), count),
            inputs,
            "float32" if is_coarse else "float64",
        )
        return (
            found._replace(tolerance=LARGEST_TOLERANCE) if is_coarse and is_supervised else found
        )  # rounding may move a decision

    sounds = {"the usual sound": tried(played, samples)}
    bits = min((word.bits for piece in files.controller.pieces for word in words_of(piece.unit.running)), default=0)
    peak = max((np.abs(values).max() for values in played.values() if values.dtype.kind in "fc"), default=0)
    if 0 < peak < 1 or (bits and not peak):
        loud = {port: _at_full_scale(values[:LOUD_SAMPLES], peak, bits) for port, values in played.items()}
        with contextlib.suppress(AntiphaseError):  # a textbook rule may diverge on it at once
            sounds["full scale"] = tried(loud, min(samples, LOUD_SAMPLES))
    return sounds


def _at_full_scale(values: Array, peak: float, bits: int) -> Array:
    """Words are driven until they clip."""
    if values.dtype.kind in "fc":
        return values / peak
    top = 2 ** (bits - 1)
    is_word = bits and values.dtype.kind == "i" and values.any()
    return (
        np.clip(values * (top / values.std() if values.std() else top), -top, top - 1).astype(int)
        if is_word
        else values
    )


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
    advice = (
        " If an input is not a plain sample, give export some samples of it, in inputs."
        if len(given) < len(interface.inputs)
        else ""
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
        yield from _arrays_in(value) if isinstance(value, Element) else [value] if isinstance(value, np.ndarray) else []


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
