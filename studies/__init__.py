"""What one does with a graph: scores, plots, reports, sweeps, and the papers' experiments."""

from .comparison import Comparison, compare
from .demonstration import demo
from .diagnosis import Diagnosis, diagnose
from .evaluation import Result, evaluate
from .noisex import fetch_noisex
from .papers import reproduce
from .plots import plot_anr, plot_maps, plot_spectra
from .scores import anr_db, nmse_db, spectrum_db
from .single_run import run
from .sweeping import Sweep, sweep

__all__ = [
    "Comparison", "Diagnosis", "Result", "Sweep", "anr_db", "compare", "demo", "diagnose", "evaluate", "fetch_noisex",
    "nmse_db", "plot_anr", "plot_maps", "plot_spectra", "reproduce", "run", "spectrum_db", "sweep",
]  # fmt: skip
