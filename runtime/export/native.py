"""Exported code, compiled on this machine, so that it can be run and counted."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import AntiphaseError
from ..storage.cache import Cache
from ..storage.fingerprint import fingerprint
from ..storage.folders import Stored

FLAGS = ("-std=c99", "-O2", "-fno-strict-aliasing", "-shared", "-fPIC")
NO_COMPILER = "there is no C compiler. Install gcc or clang, or name one in the environment variable CC."
HARNESS = """#include <string.h>
#include "{prefix}.h"
typedef {real} part;
long long counts[2 * {pieces}], *counted = counts;
long long harness_size(void) {{ return sizeof({prefix}_state); }}
void harness_init({prefix}_state *c) {{ {prefix}_init(c); }}
void harness_output({prefix}_state *c, const double *given, double *taken)
{{
    {prefix}_inputs in = {{0}};
    {prefix}_outputs out;
{direct}
    {prefix}_output(c, &in, &out);
{outputs}
}}
static void only_update({prefix}_state *c, const double *given)
{{
    {prefix}_inputs in = {{0}};
{inputs}
    {prefix}_update(c, &in);
}}
void harness_update({prefix}_state *c, const double *given, double *taken)
{{
    only_update(c, given);
    {background}
}}
void harness_count(long long samples, {prefix}_state *c, double *direct, double *given, double *taken, char *found)
{{
    for (long long step = 0; step < 3 * samples; step++) {{
        memset(counts, 0, sizeof counts);
        counted = counts + 2 * ({pieces} - 1);
        if (step % 3 == 0) harness_output(c, direct + step / 3 * {direct_width}, taken);
        if (step % 3 == 1) only_update(c, given + step / 3 * {width});
        if (step % 3 == 2) {{ {background} }}
        memcpy(found + step * sizeof counts, counts, sizeof counts);
    }}
}}
"""
PROBE = (("probe.c", "long long harness_size(void) { return 0; }\n"),)


def compiler() -> list[str] | None:
    """One whose code runs on this computer. If CC names a cross compiler, it is the usual one."""
    named = os.environ.get("CC", "")
    words = [named] if shutil.which(named) else named.split()
    if words and not shutil.which(words[0]):
        return None
    if words and _is_native(tuple(words)):
        return words
    return next(([name] for name in ("cc", "gcc", "clang") if shutil.which(name)), None)


@functools.cache
def _is_native(command: tuple[str, ...]) -> bool:
    try:
        return bool(_built(PROBE, command))
    except (AntiphaseError, OSError):
        return False


def width_of(port: Mapping[str, Any]) -> int:
    """How many doubles carry a port. A complex one has all its real parts first."""
    return math.prod(port["shape"]) * (1 + (port["number"] == "complex"))


def in_order(ports: Mapping[str, Any]) -> dict[str, Any]:
    """As they lie in a row: integers last."""
    return dict(sorted(ports.items(), key=lambda item: item[1]["number"] == "int"))


def _copies(ports: Mapping[str, Any], holder: str) -> str:
    lines, start = [], 0
    for port in in_order(ports).values():
        count = math.prod(port["shape"])
        member = f"{holder}.{re.sub(r'[^0-9A-Za-z_]', '', port['member'])}" + ("[k]" if port["shape"] else "")
        places = [f"{start + offset} + k" for offset in range(0, width_of(port), count)]
        parts = [f"((part *)&{member})[{side}]" for side in range(2)]  # version 1 had C's complex, which lies alike
        members = parts if port["number"] == "complex" else [member]
        pairs = zip(members, places, strict=True)
        copy = " ".join(f"{one} = given[{at}];" if holder == "in" else f"taken[{at}] = {one};" for one, at in pairs)
        lines.append(f"    for (int k = 0; k < {count}; k++) {{ {copy} }}")
        start += width_of(port)
    return "\n".join(lines)


def harness(description: Mapping[str, Any], pieces: int = 1) -> str:
    """Functions that take and give each sample as a row of doubles."""
    inputs, prefix = description["inputs"], re.sub(r"\W", "", description["prefix"])
    direct = {name: port for name, port in inputs.items() if port["direct"]}
    return HARNESS.format(
        prefix=prefix,
        real="float" if description["precision"] == "float32" else "double",
        background=f"{prefix}_background(c);" if description.get("background") else "",
        width=sum(map(width_of, inputs.values())),
        direct_width=sum(map(width_of, direct.values())),
        pieces=pieces,
        direct=_copies(direct, "in"),
        inputs=_copies(inputs, "in"),
        outputs=_copies(description["outputs"], "out"),
    )


@functools.cache
def loaded(sources: tuple[tuple[str, str], ...]) -> ctypes.CDLL:
    """From the names and texts of C files. It is never unloaded, because compiled graphs hold its addresses."""
    command = compiler()
    if command is None:
        raise AntiphaseError(NO_COMPILER)
    found = _built(sources, tuple(command))
    found.harness_size.restype = ctypes.c_longlong
    found.harness_init.argtypes = [ctypes.c_void_p]
    found.harness_output.argtypes = found.harness_update.argtypes = [ctypes.c_void_p] * 3
    return found


def _built(sources: tuple[tuple[str, str], ...], command: tuple[str, ...]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        library = Path(scratch) / "exported.so"

        def build() -> Stored:
            for name, text in sources:
                (Path(scratch) / name).write_text(text, "utf-8")
            files = [f"./{name}" for name, _ in sources if name.endswith(".c")]
            done = subprocess.run(
                [*command, *FLAGS, *files, "-o", library, "-lm"], cwd=scratch, capture_output=True, check=False
            )
            if done.returncode:
                raise AntiphaseError(
                    f"the exported code does not compile:\n{done.stderr.decode(errors='replace')[:2000]}"
                )
            return Stored({}, {"library": np.frombuffer(library.read_bytes(), np.uint8)})

        key = fingerprint(sources, command, FLAGS, os.uname().machine if hasattr(os, "uname") else os.name)
        library.write_bytes(Cache.named("exported").fetch(key, build).arrays["library"].tobytes())
        return ctypes.CDLL(str(library))


def fresh_state(library: ctypes.CDLL) -> np.ndarray:
    state = np.zeros(-(-library.harness_size() // 8), np.int64)
    library.harness_init(state.ctypes.data)
    return state


def as_rows(samples: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """The doubles that the harness takes, for each of ``count`` samples."""
    parts = [
        part
        for values in sorted(samples.values(), key=lambda values: values.dtype.kind == "i")
        for part in ((values.real, values.imag) if np.iscomplexobj(values) else [values])
    ]
    return np.ascontiguousarray(np.hstack([np.zeros((count, 0)), *(part.reshape(count, -1) for part in parts)]), float)
