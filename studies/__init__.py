"""What one does with a graph: scores, plots, reports, sweeps, and the papers' experiments."""

from .analysis import Loop, Response, analyse_loop, frequency_response
from .comparison import Comparison, compare
from .demonstration import demo
from .diagnosis import Diagnosis, diagnose
from .evaluation import evaluate
from .fixed_design import Design, design_feedback, design_feedforward
from .measuring import identify
from .noisex import fetch_noisex
from .papers import reproduce
from .plots import plot_anr, plot_maps, plot_spectra, plot_spectrogram
from .proving.proof import Proof, prove
from .result import Result
from .scores import anr_db, misalignment_db, nmse_db, spectrum_db
from .single_run import run
from .sweeping import Sweep, sweep

__all__ = [
    "Comparison", "Design", "Diagnosis", "Loop", "Proof", "Response", "Result", "Sweep", "analyse_loop", "anr_db",
    "compare", "demo", "design_feedback", "design_feedforward", "diagnose", "evaluate", "fetch_noisex",
    "frequency_response", "identify", "misalignment_db", "nmse_db", "plot_anr", "plot_maps", "plot_spectra",
    "plot_spectrogram", "prove", "reproduce", "run", "spectrum_db", "sweep",
]  # fmt: skip
