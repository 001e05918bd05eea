"""The catalogue of blocks, and the plants that they work in."""

from ..runtime.language.arithmetic import Add, Constant, Gain, Product, Select
from ..runtime.language.background import Background
from ..runtime.language.rates import Downsample, Input, Upsample
from . import migration  # noqa: F401 (it registers itself with the runtime)
from .acoustics.elements import AcousticPath, Limit, Loudspeaker, PrimaryPath, Saturation, SecondaryPath
from .acoustics.microphones import ErrorMic, ReferenceMic
from .adaptive.clipping import ClipShaper, InverseLoudspeaker
from .adaptive.combiner import ConvexCombiner
from .adaptive.engine_orders import EngineOrders
from .adaptive.fast import AffineProjection, BinPower, FrequencyDomainFxLMS, FxAP, Register, SubbandFxLMS
from .adaptive.lms import FxLMS, FxNLMS, LMSFilter, MultichannelFxLMS, ShadowedFilter
from .adaptive.model_checks import SignificantChange
from .adaptive.nonlinear import FLANN, FxGMN, MixedNorm, Trigonometric
from .adaptive.online_path import OnlinePathModel, PathIdentifier, PathWatchdog, ProbeNoise
from .adaptive.plant_tracker import PlantTracker
from .adaptive.playback import PlaybackCanceller
from .adaptive.redesign import WienerDesigner
from .adaptive.rls import FxRLS, FxRMC, RecentLevel, RLSFilter
from .adaptive.robust import DisturbanceEstimator, FineTuneFilter, RobustLMS
from .adaptive.step import AutomaticStep, Normaliser
from .adaptive.virtual import VirtualSensing
from .analyzers.clustering import PCA, MajorityVote, NearestCentre, NoiseClassifier, fit_clusters, window_features
from .analyzers.features import ApproximateEntropy, BandEnergies, ModeEnergies, NoiseFeatures, Normalise, random_windows
from .analyzers.fourier import (
    CrossSpectrum,
    ErrorFourierAnalyzer,
    FourierAnalyzer,
    FrequencyTracker,
    Oscillator,
    PreFourierAnalyzer,
    RunningSpectrum,
    SelfLoadingFilter,
    Spectrum,
)
from .analyzers.phase_tracking import PhaseTracker, PhaseTrackingFilter, TapShifter
from .analyzers.tachometer import Tachometer
from .analyzers.vmd import VMD
from .design.identification import identify_path
from .design.spectral import Designer, noise_spectrum
from .design.wiener import wiener_filter
from .files.paths import load_path
from .learned.cnn_gru.kernel import CNNGRU, LogSpectrum
from .learned.danc.kernel import DANC
from .learned.gfanc.kernel import GFANC, KalmanSelector
from .learned.layers import GRU, LSTM, CausalAttention, Conv, Dense, UnitLevel
from .learned.model import TrainedModel
from .learned.own.block import Torch
from .learned.regressors.estimators import KernelMachine, Perceptron, regressor
from .learned.regressors.kernel import FilterBank, GBDTBank, RegressorControl
from .learned.regressors.trees import TreeBank, TreeEnsemble, Trees
from .plants.catalogue import DAMPED_ROOM, PLANTS, ROOMS, named_plant
from .plants.duct import Duct
from .plants.plant import Plant
from .plants.room import Material, Obstacle, Room
from .signal.delays import Delay, TapLine
from .signal.filters import FIR, FadingFIR, MatrixFIR, VariableFIR
from .signal.fixed_point import Converter, FixedBiquads, FixedFIR, FixedFxLMS, InFixedPoint, ToFixed
from .signal.frames import CrossFade, FrameBuffer, FramePlayer, Hold
from .signal.parts import Average, DelayLine
from .signal.rates import AtRate, path_at_rate
from .signal.recursive import IIR, Biquads, DCBlocker, Feedback
from .signal.vectors import Dot, PerChannel, Pick, Stack, Sum
from .sources.corpus import generated_noises
from .sources.engine import Crankshaft, Engine
from .sources.generated import (
    AirConditioner,
    AlphaStable,
    Burst,
    Harmonics,
    PinkNoise,
    PseudoNoise,
    Tone,
    Whistle,
    WhiteNoise,
)
from .sources.machines import machine_noises, taking_turns
from .sources.pairs import Pair
from .sources.recording import NoiseSource
from .supervision.governor import Governor
from .supervision.referee import Referee
from .supervision.rein import Rein
from .supervision.supervisor import Supervised, Supervisor, TrackingSupervisor

__all__ = [
    "CNNGRU", "DAMPED_ROOM", "DANC", "FIR", "FLANN", "GFANC", "GRU", "IIR", "LSTM", "PCA", "PLANTS", "ROOMS", "VMD",
    "AcousticPath", "Add", "AffineProjection", "AirConditioner", "AlphaStable", "ApproximateEntropy", "AtRate",
    "AutomaticStep", "Average", "Background", "BandEnergies", "BinPower", "Biquads", "Burst", "CausalAttention",
    "ClipShaper", "Constant", "Conv", "Converter", "ConvexCombiner", "Crankshaft", "CrossFade", "CrossSpectrum",
    "DCBlocker", "Delay", "DelayLine", "Dense", "Designer", "DisturbanceEstimator", "Dot", "Downsample", "Duct",
    "Engine", "EngineOrders", "ErrorFourierAnalyzer", "ErrorMic", "FadingFIR", "Feedback", "FilterBank",
    "FineTuneFilter", "FixedBiquads", "FixedFIR", "FixedFxLMS", "FourierAnalyzer", "FrameBuffer", "FramePlayer",
    "FrequencyDomainFxLMS", "FrequencyTracker", "FxAP", "FxGMN", "FxLMS", "FxNLMS", "FxRLS", "FxRMC", "GBDTBank",
    "Gain", "Governor", "Harmonics", "Hold", "InFixedPoint", "Input", "InverseLoudspeaker", "KalmanSelector",
    "KernelMachine", "LMSFilter", "Limit", "LogSpectrum", "Loudspeaker", "MajorityVote", "Material", "MatrixFIR",
    "MixedNorm", "ModeEnergies", "MultichannelFxLMS", "NearestCentre", "NoiseClassifier", "NoiseFeatures",
    "NoiseSource", "Normalise", "Normaliser", "Obstacle", "OnlinePathModel", "Oscillator", "Pair", "PathIdentifier",
    "PathWatchdog", "PerChannel", "Perceptron", "PhaseTracker", "PhaseTrackingFilter", "Pick", "PinkNoise", "Plant",
    "PlantTracker", "PlaybackCanceller", "PreFourierAnalyzer", "PrimaryPath", "ProbeNoise", "Product", "PseudoNoise",
    "RLSFilter", "RecentLevel", "Referee", "ReferenceMic", "Register", "RegressorControl", "Rein", "RobustLMS", "Room",
    "RunningSpectrum", "Saturation", "SecondaryPath", "Select", "SelfLoadingFilter", "ShadowedFilter",
    "SignificantChange", "Spectrum", "Stack", "SubbandFxLMS", "Sum", "Supervised", "Supervisor", "Tachometer",
    "TapLine", "TapShifter", "ToFixed", "Tone", "Torch", "TrackingSupervisor", "TrainedModel", "TreeBank",
    "TreeEnsemble", "Trees", "Trigonometric", "UnitLevel", "Upsample", "VariableFIR", "VirtualSensing", "Whistle",
    "WhiteNoise", "WienerDesigner", "fit_clusters", "generated_noises", "identify_path", "load_path", "machine_noises",
    "named_plant", "noise_spectrum", "path_at_rate", "random_windows", "regressor", "taking_turns", "wiener_filter",
    "window_features",
]  # fmt: skip
