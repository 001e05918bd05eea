"""The catalogue of blocks, and the plants that they work in."""

from ..runtime.arithmetic import Add, Constant, Gain, Input, Product, Select
from .acoustics.catalogue import DAMPED_ROOM, PLANTS, ROOMS, named_plant
from .acoustics.duct import Duct
from .acoustics.elements import AcousticPath, ErrorMic, Loudspeaker, PrimaryPath, Saturation, SecondaryPath
from .acoustics.plant import Plant
from .acoustics.room import Material, Obstacle, Room
from .adaptive.clipping import ClipShaper, InverseLoudspeaker
from .adaptive.combiner import ConvexCombiner, Guard
from .adaptive.design import Designer, noise_spectrum
from .adaptive.lms import FLANN, FxGMN, FxLMS, FxNLMS, LMSFilter, MixedNorm, Trigonometric
from .adaptive.multichannel import MultichannelFxLMS
from .adaptive.online_path import OnlinePathModel, PathIdentifier, PathWatchdog, ProbeNoise
from .adaptive.plant_tracker import PlantTracker
from .adaptive.redesign import WienerDesigner
from .adaptive.rls import FxRLS, FxRMC, RecentLevel, RLSFilter
from .adaptive.robust import DisturbanceEstimator, FineTuneFilter, RobustLMS
from .adaptive.step import Normaliser, StableStep
from .adaptive.wiener import identify_path, wiener_filter
from .analyzers.clustering import PCA, MajorityVote, NearestCentre, NoiseClassifier, fit_clusters, window_features
from .analyzers.features import ApproximateEntropy, BandEnergies, ModeEnergies, NoiseFeatures, Normalise, random_windows
from .analyzers.fourier import (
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
from .analyzers.vmd import VMD
from .files.paths import load_path
from .learned.cnn_gru.kernel import CNNGRU, LogSpectrum
from .learned.danc.kernel import DANC
from .learned.gfanc.kernel import GFANC, KalmanSelector
from .learned.layers import GRU, LSTM, CausalAttention, Conv, Dense, UnitLevel
from .learned.model import TrainedModel
from .learned.regressors.estimators import KernelMachine, Perceptron, regressor
from .learned.regressors.kernel import FilterBank, GBDTBank, RegressorControl
from .learned.regressors.trees import TreeBank, TreeEnsemble, Trees
from .signal.filters import FIR, IIR, Delay, MatrixFIR, TapLine, VariableFIR
from .signal.frames import CrossFade, FrameBuffer, FramePlayer, Hold
from .signal.parts import Average, DelayLine
from .signal.vectors import Dot, PerChannel, Pick, Stack, Sum
from .sources.corpus import generated_noises
from .sources.generated import AirConditioner, Burst, Harmonics, PinkNoise, Tone, Whistle, WhiteNoise
from .sources.recording import NoiseSource

__all__ = [
    "CNNGRU",
    "DAMPED_ROOM",
    "DANC",
    "FIR",
    "FLANN",
    "GFANC",
    "GRU",
    "IIR",
    "LSTM",
    "PCA",
    "PLANTS",
    "ROOMS",
    "VMD",
    "AcousticPath",
    "Add",
    "AirConditioner",
    "ApproximateEntropy",
    "Average",
    "BandEnergies",
    "Burst",
    "CausalAttention",
    "ClipShaper",
    "Constant",
    "Conv",
    "ConvexCombiner",
    "CrossFade",
    "Delay",
    "DelayLine",
    "Dense",
    "Designer",
    "DisturbanceEstimator",
    "Dot",
    "Duct",
    "ErrorFourierAnalyzer",
    "ErrorMic",
    "FilterBank",
    "FineTuneFilter",
    "FourierAnalyzer",
    "FrameBuffer",
    "FramePlayer",
    "FrequencyTracker",
    "FxGMN",
    "FxLMS",
    "FxNLMS",
    "FxRLS",
    "FxRMC",
    "GBDTBank",
    "Gain",
    "Guard",
    "Harmonics",
    "Hold",
    "Input",
    "InverseLoudspeaker",
    "KalmanSelector",
    "KernelMachine",
    "LMSFilter",
    "LogSpectrum",
    "Loudspeaker",
    "MajorityVote",
    "Material",
    "MatrixFIR",
    "MixedNorm",
    "ModeEnergies",
    "MultichannelFxLMS",
    "NearestCentre",
    "NoiseClassifier",
    "NoiseFeatures",
    "NoiseSource",
    "Normalise",
    "Normaliser",
    "Obstacle",
    "OnlinePathModel",
    "Oscillator",
    "PathIdentifier",
    "PathWatchdog",
    "PerChannel",
    "Perceptron",
    "PhaseTracker",
    "PhaseTrackingFilter",
    "Pick",
    "PinkNoise",
    "Plant",
    "PlantTracker",
    "PreFourierAnalyzer",
    "PrimaryPath",
    "ProbeNoise",
    "Product",
    "RLSFilter",
    "RecentLevel",
    "RegressorControl",
    "RobustLMS",
    "Room",
    "RunningSpectrum",
    "Saturation",
    "SecondaryPath",
    "Select",
    "SelfLoadingFilter",
    "Spectrum",
    "StableStep",
    "Stack",
    "Sum",
    "TapLine",
    "TapShifter",
    "Tone",
    "TrainedModel",
    "TreeBank",
    "TreeEnsemble",
    "Trees",
    "Trigonometric",
    "UnitLevel",
    "VariableFIR",
    "Whistle",
    "WhiteNoise",
    "WienerDesigner",
    "fit_clusters",
    "generated_noises",
    "identify_path",
    "load_path",
    "named_plant",
    "noise_spectrum",
    "random_windows",
    "regressor",
    "wiener_filter",
    "window_features",
]
