"""Real recordings and measured paths. benchmarks/quality.py has the full tables."""

import numpy as np
import pytest
import scipy
import soundfile
from numpy.testing import assert_allclose

from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import AntiphaseError
from antiphase.studies import design_feedback, design_feedforward, evaluate
from antiphase.studies.noisex import TEN
from antiphase.studies.papers.lab import UNREPEATED_SECONDS
from antiphase.studies.papers.room_clustering import VARIANTS, cluster_scores


def clip(data, name, fs, seconds=20, band=None):
    return b.NoiseSource(data / "noisex" / f"{name}.wav", band).load(fs)[: seconds * fs]


def test_every_sound_file_loads_as_soundfile_reads_it(data):
    files = [file for file in data.rglob("*") if file.suffix in (".wav", ".flac", ".ogg")]
    assert files
    for file in files:
        samples, rate = soundfile.read(file, always_2d=True)
        for channel, expected in enumerate(samples.T, 1):
            if expected.any():
                assert np.array_equal(b.NoiseSource(file, channel=channel).load(rate), expected), file


def test_every_path_file_loads_or_says_why_not(data):
    for file in data.glob("paths/duct_reference/*.txt"):
        assert_allclose(b.load_path(file), np.loadtxt(file))
    for file in [*data.glob("paths/ntu_4x4/*"), *data.glob("paths/wavenet_vnn/*")]:
        (expected,) = (value for name, value in scipy.io.loadmat(file).items() if name[0] != "_")
        assert_allclose(b.load_path(file), expected.ravel())
    assert_allclose(b.load_path(data / "formats" / "testhdf5_7.4_GLNX86.mat"), np.pi / 4 * np.arange(9))
    with pytest.raises(AntiphaseError, match="several variables.*P_z"):
        b.load_path(data / "paths" / "kuo_morgan" / "TF.mat")
    with pytest.raises(AntiphaseError, match="README.md"):
        b.load_path(data / "README.md")


def test_iir_paths_give_their_known_wiener_figure(data):
    file = data / "paths" / "kuo_morgan" / "TF.mat"
    plant = b.Plant.from_files(f"{file}:P_z/P_p", f"{file}:S_z/S_p", 4000)
    result = evaluate(system("fxnlms", clip(data, "factory1", 4000, band=(50, 1500)), plant, taps=256))
    assert result.wiener_db == pytest.approx(-26, abs=2.5)
    assert result.nmse_db < -15


def test_fxnlms_averages_22_db_on_noisex_at_any_level(data):
    clips = [clip(data, name, 4000, band=(50, 1500)) for name in TEN]
    loud, quiet = ([evaluate(system("fxnlms", level * x), wiener=False).nmse_db for x in clips] for level in (1, 1e-3))
    assert np.mean(loud) <= -22
    assert_allclose(quiet, loud, atol=1)


def test_multichannel_fxnlms_nears_the_wiener_figure_on_measured_paths(data):
    folder = data / "paths" / "ntu_4x4"
    plant = b.Plant.from_files(folder / "P{mic}.mat", folder / "S{speaker}{mic}.mat", 16000)
    assert (plant.primary.shape, plant.secondary.shape) == ((4, 1, 256), (4, 4, 256))
    result = evaluate(system("fxnlms", clip(data, "factory1", 16000, 10, (100, 2000)), plant, taps=256))
    assert result.nmse_db < result.wiener_db + 2 < -5


@pytest.mark.parametrize(("eta2", "published"), [(np.inf, (-42.2, -34.0, -48.6)), (0.1, (-36.0, -25.3, -21.0))])
def test_the_default_system_beats_wavenet_vnn(data, eta2, published):
    folder = data / "paths" / "wavenet_vnn"
    made = prepare(
        "self-tuning",
        b.Plant.from_files(folder / "pri_channel.mat", folder / "sec_channel.mat", 16000).but(speaker_eta2=eta2),
    )
    for name, theirs in zip(("babble", "factory1", "factory2"), published, strict=True):
        x = clip(data, name, 16000)
        assert evaluate(made((x / np.abs(x).max())[-160_000:]), start=1, wiener=False).nmse_db < theirs


@pytest.mark.parametrize(("variant", "least"), [("(d) VMD + PCA", 0.62), ("band energies + PCA, no VMD", 0.85)])
def test_clustering_tells_the_noises_apart(data, variant, least):
    assert cluster_scores([clip(data, name, 8000, 10) for name in TEN], *VARIANTS[variant])["V-measure"] >= least


def earbuds(data, name, fs=None):
    file = data / "paths" / "pandar" / f"{name}.mat"
    return b.Plant.set_from_files(f"{file}:P:{{fit}}", f"{file}:S:{{fit}}", fs)


def test_an_earbuds_ratio_survives_resampling(data):
    hertz = np.geomspace(100, 1000, 40)
    for ears in zip(earbuds(data, "ears"), earbuds(data, "ears", 8000), strict=True):
        ratios = [scipy.signal.freqz(ear.primary, ear.secondary, hertz, fs=ear.fs)[1] for ear in ears]
        assert_allclose(*ratios, rtol=0.03)


def test_a_feedback_design_in_q31_removes_what_it_does_in_floats(data):
    sos, ear = np.loadtxt(data / "cases" / "feedback_sos.txt"), earbuds(data, "ears")[0].with_latency(2)
    pink = b.NoiseSource(b.PinkNoise(0.1).process(fs=ear.fs, samples=150_000), band=(50, 1000))
    exact, rounded = (
        evaluate(system(b.Feedback(block), pink, ear), wiener=False).nmse_db
        for block in (b.Biquads(sos), b.InFixedPoint(b.FixedBiquads(sos, bits=32)))
    )
    assert rounded == pytest.approx(exact, abs=0.1)
    assert exact < -5


@pytest.mark.slow
def test_fxnlms_is_never_louder_on_thirty_ears(data):
    ears = [ear.with_latency(2) for ear in earbuds(data, "ears")]
    results = [
        evaluate(system("fxnlms", clip(data, TEN[k % 10], 48000, 9), ear, taps=256)) for k, ear in enumerate(ears)
    ]
    assert max(result.worst_second_db for result in results) < 0.5
    assert np.mean([result.nmse_db - result.wiener_db for result in results]) < 3


@pytest.mark.long
def test_one_feedforward_filter_serves_thirty_ears(data):
    ears = [ear.with_latency(2) for ear in earbuds(data, "ears")]
    design = design_feedforward(ears, biquads=6, band=(50, 2000), max_boost_db=3.5)
    assert design.mean_db < -8
    assert design.boost_db <= 3.5


def test_feedback_needs_only_an_ears_secondary_path(data):
    ear = earbuds(data, "ears")[5].with_latency(2)
    assert design_feedback([b.Plant(None, ear.secondary, ear.fs)]).mean_db < -8


def test_two_references_a_refit_and_an_offset(data):
    cases = data / "cases"
    file = cases / "two_references.mat"
    plant = b.Plant.from_files(f"{file}:P:{{mic}}:{{reference}}", f"{file}:S:{{mic}}:{{speaker}}")
    assert evaluate(system("fxnlms", cases / "two_references.wav", plant)).nmse_db < -15
    before, after = (b.Plant.from_files(f"{cases}/refit_16k.mat:P{n}", f"{cases}/refit_16k.mat:S{n}") for n in ("", 2))
    result = evaluate(system("self-tuning", b.PinkNoise(0.1), before.changing(3, after)), seconds=8, wiener=False)
    assert np.count_nonzero(result.seconds_db > 0.5) <= 1
    assert result.nmse_db < -10
    assert evaluate(system("self-tuning", cases / "dc_offset.wav"), wiener=False).worst_second_db < 0.5


def test_the_machine_gun_repeats_where_the_experiments_take_it_to(data):
    x, start = clip(data, "machinegun", 8000, 20), round(UNREPEATED_SECONDS["machinegun"] * 8000)

    def likeness(place):
        piece, before = x[place : place + 4000], x[:place]
        energies = scipy.signal.fftconvolve(before**2, np.ones(4000), "valid") + 1e-9
        return (scipy.signal.correlate(before, piece, "valid") / np.sqrt(energies * (piece @ piece))).max()

    assert (
        max(map(likeness, range(8000, start - 3999, 4000)))
        < 0.99
        < max(map(likeness, range(start, start + 8000, 1000)))
    )
