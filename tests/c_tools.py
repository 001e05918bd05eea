"""Building and running exported code, here and on an emulated Cortex-M4."""

import shutil
import subprocess

import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion"]
SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORTEX = ["-O2", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "--specs=rdimon.specs"]
EMULATOR = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-icount", "shift=0", "-kernel"]
STARTUP = """
#include <stdint.h>
extern void _start(void);
static void reset(void) { *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; __asm__("dsb; isb"); _start(); }
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset};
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
