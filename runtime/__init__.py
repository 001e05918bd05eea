"""What a block is, and how a graph of blocks is checked, scheduled, compiled and run. It knows no acoustics."""

from .engine.bench import check_block
from .engine.profiling import Profile, profile
from .engine.recording import Run
from .engine.simulation import Simulation, simulate
from .errors import AntiphaseError, CompileError, DivergenceError, GraphError, require
from .language.arithmetic import Rearrangement
from .language.block import Block, Element, Interface, PythonBlock, Source, Wiring
from .language.context import Context
from .language.kernels import (
    add_correlation,
    add_scaled,
    copy_into,
    dot,
    dots_into,
    element,
    flat,
    irfft_into,
    like,
    rfft_into,
    squared_norm,
    unchecked,
)
from .language.parameters import (
    Axes,
    Count,
    Finite,
    Fraction,
    Index,
    NonNegative,
    Paths,
    Positive,
    Reals,
    Rows,
    Within,
    coerced,
    finite_array,
)
from .language.ports import Array, Complex, Frame, Integer, Label, Matrix, Port, Real, Sample, Value, Vector
from .language.scope import Scope, sample_rate
from .language.signals import Signal
from .language.state import Part, derived, learned, scratch, state
from .limits import MAX_RATE, MAX_SECONDS, MAX_TAPS, MAX_VALUES, check_rate
from .storage.fingerprint import fingerprint

__all__ = [
    "MAX_RATE", "MAX_SECONDS", "MAX_TAPS", "MAX_VALUES", "AntiphaseError", "Array", "Axes", "Block", "CompileError",
    "Complex", "Context", "Count", "DivergenceError", "Element", "Finite", "Fraction", "Frame", "GraphError", "Index",
    "Integer", "Interface", "Label", "Matrix", "NonNegative", "Part", "Paths", "Port", "Positive", "Profile",
    "PythonBlock", "Real", "Reals", "Rearrangement", "Rows", "Run", "Sample", "Scope", "Signal", "Simulation", "Source",
    "Value", "Vector", "Wiring", "Within", "add_correlation", "add_scaled", "check_block", "check_rate", "coerced",
    "copy_into", "derived", "dot", "dots_into", "element", "fingerprint", "finite_array", "flat", "irfft_into",
    "learned", "like", "profile", "require", "rfft_into", "sample_rate", "scratch", "simulate", "squared_norm", "state",
    "unchecked",
]  # fmt: skip
