"""What a block is, and how a graph of blocks is checked, scheduled, compiled and run. It knows no acoustics."""

from .bench import check_block
from .block import Block, Element, Source, Wiring
from .context import Context
from .errors import AntiphaseError, CompileError, DivergenceError, GraphError, require
from .kernels import add_scaled, copy_into, dot, irfft_into, rfft_into, unchecked
from .ports import Array, Frame, Label, Sample, Value, Vector
from .profiling import Profile, profile
from .recording import Run
from .signals import Scope, Signal, sample_rate
from .simulation import Simulation, simulate
from .state import Part, derived, state

__all__ = [
    "AntiphaseError", "Array", "Block", "CompileError", "Context", "DivergenceError", "Element", "Frame", "GraphError",
    "Label", "Part", "Profile", "Run", "Sample", "Scope", "Signal", "Simulation", "Source", "Value", "Vector", "Wiring",
    "add_scaled", "check_block", "copy_into", "derived", "dot", "irfft_into", "profile", "require", "rfft_into",
    "sample_rate", "simulate", "state", "unchecked",
]  # fmt: skip
