"""Files as users save them give the same numbers as a clean one, or a message that names the cause."""

import io
import pickle

import h5py
import numpy as np
import pytest
import scipy
import soundfile
from numpy.testing import assert_allclose
from support import noise

from antiphase import blocks as b
from antiphase.runtime import AntiphaseError

TAPS = np.array([0, 0.5, -0.25, 0.125, 1.5e-05, -0.0625, 0.03, 0.02, 0.01, 0])
CELLS = [f"{tap:g}" for tap in TAPS]
COMMAS = [cell.replace(".", ",") for cell in CELLS]
TIMES = [f"{n / 4000:g}" for n in range(len(TAPS))]


def lines(*columns, between=","):
    return "".join(between.join(row) + "\n" for row in zip(*columns, strict=True))


TEXTS = {
    "column": lines(CELLS).encode(),
    "row": ",".join(CELLS).encode(),
    "matlab ascii": ("   " + "  ".join(f"{tap:.7e}" for tap in TAPS) + "\n").encode(),
    "header": ("h\n" + lines(CELLS)).encode(),
    "titles": ("Meßprotokoll 2024\n% fs = 4000\n\nTime (s),h\n" + lines(TIMES, CELLS)).encode("cp1252"),
    "titles that start with numbers": ("10 taps at 4000 Hz\n31.12.2026\nRun 2\n" + lines(CELLS)).encode(),
    "titles above two columns": ("10 taps\nRun 2\ntime h\n" + lines(TIMES, CELLS, between=" ")).encode(),
    "settings above a table": ("Channel,1\nGain,20,dB\ntime,h\n" + lines(TIMES, CELLS)).encode(),
    "milliseconds": ("t [ms]\th\n" + lines([f"{n / 4:g}" for n in range(10)], CELLS, between="\t")).encode(),
    "row numbers": (",0\n" + lines(map(str, range(10)), CELLS)).encode(),
    "semicolons": ("Zeit;Wert\n" + lines([t.replace(".", ",") for t in TIMES], COMMAS, between=";")).encode(),
    "decimal commas alone": lines(COMMAS).encode(),
    "quoted decimal commas": lines([f'"{cell}"' for cell in COMMAS]).encode(),
    "row with semicolons": ";".join(COMMAS).encode(),
    "byte-order mark and CRLF": lines(CELLS).replace("\n", "\r\n").encode("utf-8-sig"),
    "a unit in each row": lines(TIMES, CELLS, ["Pa"] * 10).encode(),
    "a labelled row": ",".join(["", "h", *CELLS]).encode(),
    "UTF-16": lines(TIMES, CELLS, between="\t").encode("utf-16"),
    "empty rows and columns": (",,\n" + lines(CELLS, [""] * 10, [""] * 10).replace("\n", "\n,,\n")).encode(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_path_in_text(form, tmp_path):
    (tmp_path / "chemin mesuré.CSV").write_bytes(TEXTS[form])
    assert_allclose(b.load_path(tmp_path / "chemin mesuré.CSV", 4000), TAPS)


def test_columns_count_as_in_the_file_or_go_by_name_and_may_differ_in_length(tmp_path):
    (tmp_path / "c.csv").write_text("t,P,S\n" + lines(TIMES, CELLS, ["0.7", "-0.1", *[""] * 8]))
    for choice, expected in (("2", TAPS), ("P", TAPS), ("3", [0.7, -0.1, *[0] * 8]), ("S", [0.7, -0.1, *[0] * 8])):
        assert_allclose(b.load_path(f"{tmp_path}/c.csv:{choice}"), expected)
    with pytest.raises(AntiphaseError, match=r":2 \(P\), :3 \(S\)"):
        b.load_path(f"{tmp_path}/c.csv:1")


@pytest.mark.parametrize(
    ("title", "time"),
    [
        ("", "{:.2E},"),
        ("", "{:.4f},"),
        ("Sample rate,16000\n", ""),
        ("% fs = 16 kHz\n", ""),
        ("Sampling frequency (Hz): 16,000\nh\n", ""),
    ],
)
def test_a_rate_from_rounded_times_or_a_title_line(title, time, tmp_path):
    taps = noise(512)
    (tmp_path / "p.csv").write_text(title + "".join(f"{time.format(n / 16000)}{tap}\n" for n, tap in enumerate(taps)))
    assert_allclose(b.load_path(tmp_path / "p.csv", 16000), taps)
    assert b.Plant.from_files(tmp_path / "p.csv", tmp_path / "p.csv").fs == pytest.approx(16000, rel=1e-3)


@pytest.mark.parametrize(("stated", "fs"), [("192,000", 192_000), ("8000,000", 8000), ("44,100 kHz", 44_100)])
def test_a_comma_in_a_rate_marks_thousands_where_it_can(stated, fs, tmp_path):
    (tmp_path / "p.txt").write_text(f"Sample rate: {stated}\n0.5\n0.25\n0.1\n")
    assert b.Plant.from_files(tmp_path / "p.txt", tmp_path / "p.txt").fs == fs


def test_integer_arrays_and_matlab_rows_are_sound_like_any_other():
    assert_allclose(b.NoiseSource(np.array([[16384, -32768]], np.int16)).load(4000), [0.5, -1])
    assert_allclose(b.NoiseSource(np.array([49152, 0], np.uint16)).load(4000), [0.5, -1])


def save_v73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T


BINARY = {
    "p.NPY": lambda file: np.save(file, TAPS[:, None]),
    "p.npz": lambda file: np.savez(file, h=TAPS, fs=4000),
    "p.npz:S": lambda file: np.savez(file, P=2 * TAPS, S=TAPS),
    "row.MAT": lambda file: scipy.io.savemat(file, {"h": TAPS[None], "note": "text"}),
    "column.mat": lambda file: scipy.io.savemat(file, {"h": TAPS[:, None], "Fs": 4000}),
    "matrix.mat:2": lambda file: scipy.io.savemat(file, {"h": np.column_stack([2 * TAPS, TAPS])}),
    "struct.mat:paths.S": lambda file: scipy.io.savemat(file, {"paths": {"P": 2 * TAPS, "S": TAPS}}),
    "cells.mat:S.2": lambda file: scipy.io.savemat(file, {"S": np.array([TAPS[:3], TAPS], object)}),
    "new.mat:S": lambda file: save_v73(file, P=2 * TAPS, S=TAPS),
    "p.WAV": lambda file: soundfile.write(file, TAPS, 4000, "DOUBLE", format="WAV"),
    "stereo.wav:2": lambda file: soundfile.write(file, np.column_stack([0 * TAPS, TAPS]), 4000, "DOUBLE", format="WAV"),
}


@pytest.mark.parametrize("name", BINARY)
def test_a_path_in_a_binary_file(name, tmp_path):
    with (tmp_path / name.partition(":")[0]).open("w+b") as file:
        BINARY[name](file)
    assert_allclose(b.load_path(tmp_path / name, 4000), TAPS)


@pytest.mark.parametrize(("names", "choice"), [(("b", "a"), ""), (("top", "bottom"), ":top/bottom")])
def test_a_numerator_and_a_denominator(names, choice, tmp_path):
    scipy.io.savemat(tmp_path / "iir.mat", dict(zip(names, ([0, 1.0], [1, -0.5]), strict=True)))
    assert_allclose(b.load_path(f"{tmp_path}/iir.mat{choice}")[:30], [0, *0.5 ** np.arange(29)])


@pytest.mark.parametrize("stored", [2000, 44_100])
def test_a_resampled_path_keeps_its_gain_and_delay(stored, tmp_path):
    soundfile.write(tmp_path / "p.wav", 0.5 * scipy.signal.unit_impulse(stored // 20, stored // 50), stored, "FLOAT")
    frequencies = np.linspace(50, 700, 8)
    response = scipy.signal.freqz(b.load_path(tmp_path / "p.wav", 4000), 1, frequencies, fs=4000)[1]
    assert_allclose(response, 0.5 * np.exp(-2j * np.pi * frequencies * 0.02), atol=0.005)


def test_axes_are_named_in_the_file_names(tmp_path):
    primary, secondary = noise((3, 1, 5), 1), noise((3, 2, 5), 2)
    for mic in range(3):
        np.save(tmp_path / f"P{mic + 1}.npy", primary[mic, 0])
        for speaker in range(2):
            np.save(tmp_path / f"S{speaker + 1}{mic + 1}.npy", secondary[mic, speaker])
    plant = b.Plant.from_files(tmp_path / "P{mic}.npy", tmp_path / "S{speaker}{mic}.npy", 4000)
    assert_allclose(plant.primary, primary)
    assert_allclose(plant.secondary, secondary)
    with pytest.raises(AntiphaseError, match="no sample rate"):
        b.Plant.from_files(tmp_path / "P1.npy", tmp_path / "S11.npy")


def content(save, *arguments, **named):
    buffer = io.BytesIO()
    save(buffer, *arguments, **named)
    return buffer.getvalue()


class Planted:
    def __reduce__(self):
        return pytest.fail, ("a user's file was unpickled",)


BAD_PATHS = [
    ("p.txt", b"", "empty"),
    ("p.txt", b"0\n0\n", "all zeros"),
    ("p.txt", b"0.1\nnan\n", "tap 2 is NaN"),
    ("p.txt", b"0.1\n#DIV/0!\n0.3\n", "line 2"),
    ("p.csv", b"0.1,0.5\n0.3,0.2\n-0.2,0.1\n", "choose a column.*:1, :2"),
    ("p.csv", b"t,h\nn/a,0.5\n1,0.2\n2,0.1\n3,0.3\n", "line 2 has 'n/a'"),
    ("p.csv", b"0.5,n/a,0.2,0.1,0.3,0.7", "line 1 has 'n/a'"),
    ("p.csv", b"time,h\n0,\n0.001,\n0.002,\n", "no values"),
    ("p.csv", b"Freq (Hz),dB\n0,1.5\n10,2\n20,3\n", "frequency response"),
    ("p.mat", content(scipy.io.savemat, {"P": TAPS, "S": TAPS}), r"several variables: P \(10 values\), S"),
    ("p.mat", content(scipy.io.savemat, {"b": [1.0], "a": [1, -1.5]}), "unstable"),
    ("p.mat", content(scipy.io.savemat, {"h": TAPS})[:150], "cannot be read"),
    ("p.npy", content(np.save, 1j * TAPS), "complex"),
    ("p.npy", content(np.save, np.array([Planted()])), "Python objects"),
    ("p.npz", pickle.dumps(Planted()), "Python objects"),
]


@pytest.mark.parametrize(("name", "data", "reason"), BAD_PATHS, ids=[case[2] for case in BAD_PATHS])
def test_a_bad_path_file_is_refused_with_the_reason(name, data, reason, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(AntiphaseError, match=f"{name}: .*{reason}"):
        b.load_path(tmp_path / name, 4000)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 200 * np.arange(rate) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.wav", "PCM_U8", 8000),
        ("a.WAV", "PCM_24", 44_100),
        ("a.flac", "PCM_16", 1234),
        ("a.ogg", "VORBIS", 48_000),
        ("a.aiff", "ULAW", 4000),
    ],
)
def test_sound_in_any_encoding_and_rate_keeps_its_scale_and_timing(name, subtype, rate, tmp_path):
    soundfile.write(tmp_path / name, np.column_stack([tone(rate), -tone(rate) / 2]), rate, subtype)
    for channel, gain in ((None, 1), (2, -0.5)):
        found = b.NoiseSource(tmp_path / name, channel=channel).load(4000)
        assert_allclose(found[400:-400], gain * tone(4000)[400:-400], atol=0.025)


def test_sound_in_a_mat_file_is_scaled_and_needs_a_rate(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"babble": (32768 * tone(4000)).astype(np.int16)})
    assert_allclose(b.NoiseSource(tmp_path / "a.mat", fs=4000).load(4000), tone(4000), atol=1e-4)
    with pytest.raises(AntiphaseError, match="no sample rate"):
        b.NoiseSource(tmp_path / "a.mat").load(4000)


def sound(samples, format="WAV", subtype="FLOAT"):
    return content(soundfile.write, samples, 4000, subtype, format=format)


BAD_SOUNDS = [
    (sound(np.zeros(0)), "no samples"),
    (sound(np.zeros(99)), "silent"),
    (sound(np.column_stack([np.zeros(99), np.ones(99)])), "channel 1 of 2 is silent"),
    (sound([0.1, np.nan]), "NaN"),
    (sound(tone(4000))[:5000], "cut off"),
    (sound(noise(40_000), "FLAC", "PCM_16")[:20_000], "cut off"),
    (b"RIFF is not all", "no sound"),
]


@pytest.mark.parametrize(("data", "reason"), BAD_SOUNDS, ids=[case[1] for case in BAD_SOUNDS])
def test_bad_sound_is_refused_with_the_reason(data, reason, tmp_path):
    (tmp_path / "a.wav").write_bytes(data)
    with pytest.raises(AntiphaseError, match=f"a.wav: .*{reason}"):
        b.NoiseSource(tmp_path / "a.wav").load(4000)


def test_a_file_that_was_saved_again_is_read_again(tmp_path):
    for gain in (1, 0.5):
        soundfile.write(tmp_path / "a.wav", gain * tone(4000), 4000, "DOUBLE")
        assert_allclose(b.NoiseSource(tmp_path / "a.wav").load(4000), gain * tone(4000))
