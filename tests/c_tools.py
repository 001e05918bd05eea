"""Building and running exported code, here and on an emulated Cortex-M4."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion"]
SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORTEX = ["-O2", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "--specs=rdimon.specs"]
EMULATOR = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-icount", "shift=0", "-kernel"]
STARTUP = """
#include <stdint.h>
extern void _start(void);
__attribute__((weak)) void timer_interrupt(void) {}
static void reset(void) { *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; __asm__("dsb; isb"); _start(); }
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, reset, [15] = timer_interrupt,
};
"""


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} is not installed")


def output_of(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, (done.stdout + done.stderr)[:3000]
    return done.stdout


def sources(folder, prefix="controller"):
    return [file.name for file in folder.glob(f"{prefix}*.c")]


def self_test(folder, compiler="gcc", flags=SANITIZED, prefix="controller"):
    output_of(compiler, *STRICT, *flags, "selftest.c", *sources(folder, prefix), "-lm", "-o", "test", folder=folder)
    assert output_of("./test", folder=folder).startswith("PASS")


def on_cortex(folder, main):
    (folder / "startup.c").write_text(STARTUP)
    linking = ["-Wl,--section-start=.vectors=0", "-lm", "-o", "image"]
    output_of("arm-none-eabi-gcc", *CORTEX, main, "startup.c", *sources(folder), *linking, folder=folder)
    return output_of(*EMULATOR, "image", folder=folder)


def in_the_rig(folder, x, d, before, after=None, **macros):
    """The controller in a closed loop whose secondary path changes midway. See rig.c."""
    has_background = "controller_background" in (folder / "controller.h").read_text()
    usual = {"MAIN_LOOP": "controller_background(&state)", "OVERRUNS": "controller_overruns(&state)"}
    macros = {"START": "", "MAIN_LOOP": "", "OVERRUNS": 0} | (usual if has_background else {}) | macros
    arrays = {"x": x, "d": d, "before": before, "after": before if after is None else after}
    lines = [f"static const float {name}[] = {{{', '.join(map(str, values))}}};" for name, values in arrays.items()]
    (folder / "rig.h").write_text("\n".join([*lines, *(f"#define {name} {text}" for name, text in macros.items())]))
    shutil.copy(Path(__file__).parent / "rig.c", folder)
    ram, overruns = map(int, on_cortex(folder, "rig.c").split())
    e, interrupt, background = np.fromfile(folder / "results", np.float32).reshape(3, -1)
    return SimpleNamespace(e=e, interrupt=interrupt, background=background, ram=ram, overruns=overruns)
