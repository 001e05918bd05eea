"""A C program that plays a simulation's inputs to the exported code, and compares the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..language.ports import Array
from .c_files import WRITTEN, Files
from .form import Kind
from .names import comment

Samples = Mapping[str, Array]
ROUNDING = {"float32": 1e-5, "float64": 1e-13}  # about what piles up in a long filter
LEAST_TOLERANCE = 100  # times that
MARGIN, LARGEST_TOLERANCE = 10.0, 0.03
PROGRAM = """{about}
#include <stdio.h>

#include "{prefix}.h"
#include "selftest_vectors.h"

static {prefix}_state state;
static {prefix}_inputs in;

/* Whether the samples from first up to stop agree. */
static bool agrees(const char *sound, long first, long stop, double tolerance)
{{
    double error = 0.0, size = 0.0;
    {prefix}_init(&state);
    for (long n = first; n < stop; n++) {{
        {prefix}_outputs out;
{feeding}
        {prefix}_output(&state, &in, &out);
        {prefix}_update(&state, &in);
{background}{comparing}
    }}
    if (!(error <= tolerance * tolerance * size)) {{
        printf("FAIL: on %s, the outputs are off by %g of their RMS, and %g is allowed.\\n", sound, sqrt(error / size),
            tolerance);
        return false;
    }}
    return true;
}}

int main(void)
{{
{checks}
    printf("PASS: {samples} samples agree with the simulation.\\n");
    return 0;
}}
"""


class Vectors(NamedTuple):
    inputs: Samples
    outputs: Samples
    tolerance: float


def _rows(samples: Samples) -> Array:
    return np.hstack([1.0 * values.reshape(len(values), -1) for values in samples.values()])


def vectors(run: Callable[[Samples], Samples], inputs: Samples, precision: str) -> Vectors:
    """A recording does not answer the controller, so a small difference may grow.

    So it is run again with its inputs off by a rounding error. The vectors end before that matters, and what it does
    until then sets the tolerance. Integers must agree exactly.
    """
    random, rounding = np.random.default_rng(0), ROUNDING[precision]
    shaken = {
        n: v * (1 + rounding * random.standard_normal(v.shape)) if v.dtype.kind in "fc" else v
        for n, v in inputs.items()
    }
    outputs, other = run(inputs), _rows(run(shaken))
    clean = _rows(outputs)[: len(other)]
    error, size = (np.cumsum(np.sum(abs(rows) ** 2, axis=1)) for rows in (clean - other[: len(clean)], clean))
    needed = MARGIN * np.sqrt(error / (size + 1e-300))
    count = 1 + int(np.flatnonzero(needed <= LARGEST_TOLERANCE).max(initial=0))
    is_whole = all(values.dtype.kind in "biu" for values in (*inputs.values(), *outputs.values()))
    tolerance = 0.0 if is_whole else max(float(needed[count - 1]), LEAST_TOLERANCE * rounding)
    inputs, outputs = ({name: values[:count] for name, values in side.items()} for side in (inputs, outputs))
    return Vectors(inputs, outputs, tolerance)


def self_test(files: Files, sounds: Mapping[str, Vectors]) -> dict[str, str]:
    """Each sound is played from rest."""
    sides = [[one.inputs for one in sounds.values()], [one.outputs for one in sounds.values()]]
    inputs, outputs = ({port: np.concatenate([one[port] for one in side]) for port in side[0]} for side in sides)
    controller, tables, lines = files.controller, [], {"in": list[str](), "out": list[str]()}
    for holder, ports, samples in (("in", controller.inputs, inputs), ("out", controller.outputs, outputs)):
        for port, field in ports.items():
            name, count = f"test_{holder}_{field.name}", math.prod(field.shape)
            element = files.terms.type(field.type)
            tables.append(f"static const {element} {name}[] = {{\n{files.listed(samples[port], field.type)}\n}};\n")
            member, stored = (
                (f"{holder}.{field.name}[k]", f"{name}[{count} * n + k]")
                if field.shape
                else (f"{holder}.{field.name}", f"{name}[n]")
            )
            parts = (".re", ".im") if field.type.kind is Kind.COMPLEX else ("",)
            steps = [f"{member} = {stored};"] if holder == "in" else [
                line
                for part in parts
                for line in (
                    f"error += pow((double){member}{part} - (double){stored}{part}, 2);",
                    f"size += pow((double){stored}{part}, 2);",
                )
            ]  # fmt: skip
            lines[holder] += (
                [f"for (long k = 0; k < {count}; k++) {{", *(f"    {step}" for step in steps), "}"]
                if field.shape
                else steps
            )
    feeding, comparing = ("\n".join(f"        {line}" for line in lines[holder]) for holder in ("in", "out"))
    about = comment(f"Checks the controller against the simulation. It is no part of the firmware.\n{WRITTEN}")
    ends = np.cumsum([0, *(len(next(iter(one.values()))) for one in sides[1])])
    checks = "\n".join(
        f'    if (!agrees("{sound}", {first}, {stop}, {one.tolerance:.1e})) {{\n        return 1;\n    }}'
        for (sound, one), first, stop in zip(sounds.items(), ends, ends[1:], strict=False)
    )
    background = f"        {files.prefix}_background(&state);\n" if controller.has_background else ""
    texts = {"feeding": feeding, "comparing": comparing, "background": background, "checks": checks}
    return {
        "selftest.c": PROGRAM.format(about=about, prefix=files.prefix, samples=ends[-1], **texts),
        "selftest_vectors.h": "\n".join([f"{comment(WRITTEN)}\n#include <math.h>\n", *tables]),
    }
