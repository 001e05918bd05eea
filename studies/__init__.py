"""What one does with a graph: scores, plots, reports, sweeps, and the papers' experiments."""

from ..runtime.display import Maths
from .analysis import Loop, Response, analyse_loop, frequency_response
from .comparison import Comparison, compare
from .demonstration import demo
from .diagnosis import Diagnosis, diagnose
from .evaluation import evaluate
from .fixed_design import Design, design_feedback, design_feedforward
from .measuring import identify
from .noisex import fetch_noisex
from .orders import order_levels, plot_orders
from .papers import reproduce
from .plots import plot_anr, plot_learning, plot_maps, plot_spectra, plot_spectrogram
from .proving.proof import Proof, prove
from .result import Result
from .scores import anr_db, misalignment_db, nmse_db, spectrum_db
from .sensors import choose_references
from .single_run import run
from .sound_card.card import SoundCard, devices
from .sound_card.paths import measure
from .sound_card.session import live
from .sweeping import Sweep, sweep
from .tuning import Log, Tuned, tune

__all__ = [
    "Comparison", "Design", "Diagnosis", "Log", "Loop", "Maths", "Proof", "Response", "Result", "SoundCard", "Sweep",
    "Tuned", "analyse_loop", "anr_db", "choose_references", "compare", "demo", "design_feedback", "design_feedforward",
    "devices", "diagnose", "evaluate", "fetch_noisex", "frequency_response", "identify", "live", "measure",
    "misalignment_db", "nmse_db", "order_levels", "plot_anr", "plot_learning", "plot_maps", "plot_orders",
    "plot_spectra", "plot_spectrogram", "prove", "reproduce", "run", "spectrum_db", "sweep", "tune",
]  # fmt: skip
