"""One block on its own: ``block.process(...)`` and ``check_block``."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..errors import DivergenceError, require
from ..language.block import Element
from ..language.ports import Array, Form, Port
from ..language.rates import Input
from ..language.scope import Runnable
from .buffers import firings
from .simulation import Simulation

DEFAULT_FS = 4000.0
CHECK_SAMPLES = 300


class Bench:
    """A block wired to an Input on each port."""

    def __init__(self, block: Element, inputs: dict[str, Any], fs: float, hop: int, samples: int | None) -> None:
        self.interface, self.graph = block.interface(), Runnable(fs)
        self.arrays = {f"in_{port}": np.asarray(values) for port, values in inputs.items()}
        self.hops: dict[str, int] = {}
        for port, (name, array) in zip(inputs, self.arrays.items(), strict=True):
            require(array.ndim, f"the input '{port}' takes an array with one row per sample or frame.")
            wanted = self.interface.inputs.get(port, Port())
            label = wanted.number is int
            require(not label or array.dtype.kind in "biu", f"the input '{port}' takes labels, which are integers.")
            source = Input(array.shape[1:], label, hop if wanted.framed else None, array.dtype.kind == "c")
            setattr(self.graph, name, source)
            self.hops[name] = hop if wanted.framed else 1
        outputs = block(*(getattr(self.graph, name) for name in self.arrays))
        for port, signal in zip(self.interface.outputs, outputs if self.interface.bundle else [outputs], strict=True):
            setattr(self.graph, port, signal)
        self.samples = min((len(array) * self.hops[name] for name, array in self.arrays.items()), default=samples)

    def run(self, arrays: dict[str, Array], cuts: tuple[int, ...] = (), **options: Any) -> list[Array]:
        simulation = Simulation(self.graph, record=self.interface.outputs, **options)
        runs = []
        for start, stop in itertools.pairwise([0, *cuts, None]):
            if arrays:
                rows = {n: slice(firings(0, start or 0, h), stop and firings(0, stop, h)) for n, h in self.hops.items()}
                runs.append(simulation.feed(**{name: array[rows[name]] for name, array in arrays.items()}))
            else:
                end = stop or self.samples
                runs.append(simulation.advance(samples=end and end - (start or 0)))
        self.strides = [round(simulation.fs / runs[0].rate(port)) for port in self.interface.outputs]
        return [np.concatenate([run[port] for run in runs]) for port in self.interface.outputs]

    def before(self, cut: int, outputs: list[Array]) -> list[Array]:
        return [output[: firings(0, cut, stride)] for output, stride in zip(outputs, self.strides, strict=True)]


def process(
    block: Element,
    /,
    *positional: Any,
    fs: float = DEFAULT_FS,
    seed: int = 0,
    engine: str = "numba",
    hop: int = 1,
    samples: int | None = None,
    **named: Any,
) -> Any:
    inputs = block.bind(positional, named)
    require(samples is None or not inputs, "the inputs set the length; samples= is for sources.")
    bench = Bench(block, inputs, fs, hop, samples)
    outputs = bench.run(bench.arrays, seed=seed, engine=engine)
    return bench.interface.bundle(*outputs) if bench.interface.bundle else outputs[0]


def check_block(
    block: Element,
    *positional: Any,
    fs: float = DEFAULT_FS,
    samples: int = CHECK_SAMPLES,
    tolerance: float = 1e-9,
    **named: Any,
) -> None:
    """Assert that a block is repeatable, causal, the same in chunks as in one piece, and the same compiled as in
    Python.

    Inputs that are not given are seeded noise, so give those that take vectors or labels. ``tolerance`` is relative to
    the output's peak.
    """
    __tracebackhide__ = True
    random, title = np.random.default_rng(0), type(block).__name__
    given = [*positional, *named.values()]
    samples = len(given[0]) if given else samples
    for port, wanted in list(block.interface().inputs.items())[len(positional) :]:
        if port not in named:
            is_plain = wanted.form in (Form.SAMPLE, Form.VALUE) and wanted.number is not int
            require(is_plain, f"give check_block an array for the input '{port}'.")
            real, imaginary = 0.3 * random.standard_normal((2, samples))
            named[port] = real + 1j * imaginary if wanted.number is complex else real
    bench = Bench(block, block.bind(positional, named), fs, 1, samples)

    def expect(fault: str, found: list[Array], wanted: list[Array], allowed: float = tolerance) -> None:
        __tracebackhide__ = True
        for one, other, stride in zip(found, wanted, bench.strides, strict=True):
            wrong = np.nonzero(~np.isclose(one, other, 0, allowed * np.max(np.abs(other), initial=0)))[0]
            if len(wrong):
                raise AssertionError(f"{title} {fault}: the outputs first differ at sample {wrong[0] * stride}.")

    python, whole = _in_both_engines(bench, title)
    expect("is not repeatable", bench.run(bench.arrays, engine="python", every=1), python, 0.0)
    expect("is not repeatable", bench.run(bench.arrays, every=1), whole, 0.0)
    for cut in (samples // 3, samples // 2 + 1):
        changed = {name: _other_future(array, cut, random) for name, array in bench.arrays.items()}
        expect("is not causal", bench.before(cut, bench.run(changed, every=1)), bench.before(cut, whole))
    cuts = tuple(sorted({1, *map(int, random.integers(1, max(samples, 2), 6))}))
    expect("depends on how the run is cut into chunks", bench.run(bench.arrays, cuts, every=1), whole)
    expect("differs between compiled code and Python", whole, python)
    expect("differs between chunk() and output()", whole, bench.run(bench.arrays, staged=False, every=1))


def _in_both_engines(bench: Bench, title: str) -> tuple[list[Array], list[Array]]:
    __tracebackhide__ = True
    outcomes: dict[str, Any] = {}
    for engine in ("python", "numba"):
        try:
            outcomes[engine] = bench.run(bench.arrays, engine=engine, every=1)
        except DivergenceError as error:
            outcomes[engine] = error
    diverged = {engine: error for engine, error in outcomes.items() if isinstance(error, DivergenceError)}
    if len(diverged) == 1:
        ((engine, found),) = diverged.items()
        where = "when it is compiled" if engine == "numba" else "in Python"
        raise AssertionError(
            f"{title} differs between compiled code and Python: the engines differ, because it diverges at "
            f"{found.seconds:.4g} s only {where}."
        )
    if diverged:
        raise diverged["python"]
    return outcomes["python"], outcomes["numba"]


def _other_future(array: Array, cut: int, random: np.random.Generator) -> Array:
    """The same past, then the same values in another order, so that they stay valid for the block."""
    return np.concatenate([array[:cut], random.permutation(array)[cut:]])
