"""The same FxLMS in other tools. Each function takes the problem and gives a function from x to e."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np

GCC = ["gcc", "-O3", "-march=native", "-ffast-math", "-fPIC"]
GCC += ["-mno-avx512f"] * ("-avx512f" in os.environ.get("NUMBA_CPU_FEATURES", ""))


def _library(source, folder):
    # Linked apart: with -ffast-math at link time, loading the library would change this process's float mode.
    subprocess.run([*GCC, "-c", source, "-o", folder / f"{source.stem}.o"], check=True)
    subprocess.run(["gcc", "-shared", folder / f"{source.stem}.o", "-o", folder / f"{source.stem}.so"], check=True)
    return ctypes.CDLL(folder / f"{source.stem}.so")


def c_loop(p, s, taps, step, folder):
    loop = _library(Path(__file__).with_name("fxlms.c"), folder).fxlms
    array, count = np.ctypeslib.ndpointer(float), ctypes.c_long
    loop.argtypes = [array, array, count, array, count, array, count, count, ctypes.c_double]

    def run(x):
        e = np.empty_like(x)
        loop(x, e, len(x), p, len(p), s, len(s), taps, step)
        return e

    return run


def c_multichannel(p, s, taps, step, folder):
    loop = _library(Path(__file__).with_name("multichannel.c"), folder).multichannel
    array, count = np.ctypeslib.ndpointer(float), ctypes.c_long
    loop.argtypes = [array, array, count, array, array, count, count, count, ctypes.c_double]

    def run(x):
        e = np.empty((len(x), len(s)))
        loop(x, e, len(x), p, s, len(s), s.shape[-1], taps, step)
        return e

    return run


def numpy_loop(p, s, taps, step, folder):
    def run(x):
        longest = max(len(p), len(s), taps)
        w, xs, ys, xfs, e = np.zeros(taps), np.zeros(longest), np.zeros(len(s)), np.zeros(taps), np.empty_like(x)
        for n, sample in enumerate(x):
            xs[1:], xs[0] = xs[:-1], sample
            ys[1:], ys[0] = ys[:-1], w @ xs[:taps]
            xfs[1:], xfs[0] = xfs[:-1], s @ xs[: len(s)]
            e[n] = p @ xs[: len(p)] - s @ ys
            w += step * e[n] * xfs
        return e

    return run


def adafilt_loop(p, s, taps, step, folder):
    from adafilt import FIRFilter, LMSFilter

    def run(x):
        primary, secondary, model = FIRFilter(p), FIRFilter(s), FIRFilter(s)
        control, e = LMSFilter(taps, stepsize=step, normalized=False), np.empty_like(x)
        for n in range(len(x)):
            sample = x[n : n + 1]
            error = primary(sample) - secondary(np.atleast_1d(control.filt(sample[0])))
            control.adapt(model(sample)[0], error[0])
            e[n] = error[0]
        return e

    return run


def pathsim_graph(p, s, taps, step, folder):
    from pathsim import Connection, Simulation
    from pathsim.blocks import FIR, Adder, Scope, Source, Wrapper

    def run(x):
        w, xs, xfs = np.zeros(taps), np.zeros(taps), np.zeros(taps)

        def control(sample, xf, e):
            w[:] += step * e * xfs
            xs[1:], xs[0], xfs[1:], xfs[0] = xs[:-1], sample, xfs[:-1], xf
            return w @ xs

        source, scope, mic = Source(lambda t: x[min(round(t), len(x) - 1)]), Scope(), Adder("+-")
        primary, secondary, model, lms = FIR(p, T=1), FIR(s, T=1), FIR(s, T=1), Wrapper(control, T=1)
        wires = [
            Connection(source, primary, model, lms[0]),
            Connection(model, lms[1]),
            Connection(lms, secondary),
            Connection(primary, mic[0]),
            Connection(secondary, mic[1]),
            Connection(mic, lms[2], scope),
        ]
        blocks = [source, model, lms, primary, secondary, mic, scope]  # they fire in this order
        Simulation(blocks, wires, dt=1, log=False).run(len(x) - 1)
        return scope.read()[1][0][: len(x)]

    return run


def faust_program(p, s, taps, step, folder):
    def fir(response):
        return f"_ <: {' + '.join(f'({tap:.17g}) * @({k})' for k, tap in enumerate(response))}"

    (folder / "program.dsp").write_text(f"""
        primary = {fir(p)};
        secondary = {fir(s)};
        adaptive(last, x, xf) = sum(k, {taps}, (({step:.17g} * last * xf@(k + 1)) : + ~ _) * x@k);
        process(x) = (\\(last).(primary(x) - secondary(adaptive(last, x, secondary(x))))) ~ _;
    """)
    subprocess.run(
        ["faust", "-lang", "c", "-double", "-t", "0", folder / "program.dsp", "-o", folder / "program.h"], check=True
    )
    (folder / "faust.c").write_text("""
        #define FAUSTFLOAT double
        #include <faust/gui/CInterface.h>
        #include "program.h"
        void run(double *x, double *e, int samples) {
            mydsp *dsp = newmydsp();
            initmydsp(dsp, 4000);
            computemydsp(dsp, samples, &x, &e);
            deletemydsp(dsp);
        }
    """)
    loop = _library(folder / "faust.c", folder).run
    loop.argtypes = [np.ctypeslib.ndpointer(float)] * 2 + [ctypes.c_int]

    def run(x):
        e = np.empty_like(x)
        loop(x, e, len(x))
        return e

    return run
