"""The files of MATLAB, Octave, spreadsheets, phones and measuring programs."""

import io
import os
import struct
import subprocess
import sys

import av
import h5py
import nptdms
import numpy as np
import openpyxl
import pytest
import pyuff
import scipy
import soundfile
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from support import TOY, noise

from antiphase import blocks as b
from antiphase import studies
from antiphase.graphs import train
from antiphase.runtime import AntiphaseError

TAPS = np.array([0, 0, 0.5, -0.25, 0.125, -0.0625, 0.03, 0.02, 0.01, 0.005])
TIMES, HERTZ = np.arange(10) / 8000, np.geomspace(20, 20_000, 10)
COLUMN = "".join(f"{tap}\n" for tap in TAPS)


def cells(rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for place in np.ndindex(array.shape):
        array[place] = rows[place[0]][place[1]]
    return array


def v5(**variables):
    return lambda path: scipy.io.savemat(path, variables, appendmat=False)


def v73(**variables):
    """As MATLAB lays it out: arrays transposed, cells and arrays of structs as references, objects as handles."""

    def put(group, name, value):
        def references(values):
            hidden = group.file.require_group("#refs#")
            return (
                np.array([put(hidden, str(len(hidden)), v).ref for v in values.ravel()], h5py.ref_dtype)
                .reshape(values.shape)
                .T
            )

        if isinstance(value, dict):
            for field, inner in value.items():
                put(group.require_group(name), field, inner)
        elif isinstance(value, list):
            for field in value[0]:
                group.require_group(name)[field] = references(cells([[one[field] for one in value]]))
        elif isinstance(value, str):
            group[name] = np.array([[3707764736, 2, 1, 1, 1, 1]], np.uint32)
            group[name].attrs.update(MATLAB_class=np.bytes_(value), MATLAB_object_decode=3)
        else:
            value = np.atleast_2d(value)
            is_cell = value.dtype == object
            value = value.astype(complex).view([("real", float), ("imag", float)]) if value.dtype == complex else value
            group[name] = references(value) if is_cell else value.T
            group[name].attrs["MATLAB_class"] = np.bytes_("cell" if is_cell else "double")
        return group[name]

    def save(path):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, value in variables.items():
                put(file, name, value)

    return save


def text(content):
    return lambda path: path.write_text(content)


def table(*columns):
    return lambda path: np.savetxt(path, np.column_stack(columns))


def octave_hdf5(path):
    with h5py.File(path, "w") as file:
        for name, value in {"S": TAPS[None], "fs": 8000.0}.items():
            file[f"{name}/type"], file[f"{name}/value"] = np.bytes_("matrix"), value


def sheet(path):
    book = openpyxl.Workbook()
    for row in [("Time (s)", "h"), *zip(TIMES, TAPS, strict=True)]:
        book.active.append(row)
    book.save(path)


def tdms(path):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("group", "mic", TAPS, {"wf_increment": 1 / 8000})])


def uff(path, kind=17):
    places = {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spacing": 1}
    kinds = {"abscissa_spec_data_type": kind, "ordinate_spec_data_type": 0, "orddenom_spec_data_type": 0}
    found = pyuff.prepare_58(func_type=1, binary=0, data=TAPS, x=TIMES, id1="mic", **places, **kinds)
    pyuff.UFF(str(path)).write_sets(found, "add")


def sofa(path):
    with h5py.File(path, "w") as file:
        file["Data.IR"], file["Data.SamplingRate"], file["Data.Delay"] = [[TAPS[2:] / 2, TAPS[2:]]], [8000.0], [[0, 2]]


OCTAVE = f"# name: S\n# type: matrix\n# rows: 10\n# columns: 1\n{COLUMN}\n\n# name: fs\n# type: scalar\n8000\n"
REW = (
    "* Impulse Response data saved by REW V5.20\n* IR is not normalised\n0.5 // Peak value before normalisation\n"
    "5 // Peak index\n13 // Response length\n1.25E-4 // Sample interval (seconds)\n"
    f"-3.75E-4 // Start time (seconds)\n* Data start\n0\n0\n0\n{COLUMN}"
)
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nReader_Version\t2\nSeparator\tTab\nDecimal_Separator\t.\n"
    "Multi_Headings\tNo\nX_Columns\tOne\n***End_of_Header***\t\n\t\nChannels\t1\t\nSamples\t10\t\n"
    "X_Dimension\tTime\t\nX0\t0\t\nDelta_X\t0.000125\t\n***End_of_Header***\t\t\nX_Value\tmic\tComment\n"
) + "".join(f"{time:.6f}\t{tap}\n" for time, tap in zip(TIMES, TAPS, strict=True))
AT_8_KHZ = {
    "structs.mat:m.2.ir": v73(m=[{"ir": 2 * TAPS}, {"ir": TAPS}], fs=8000.0),
    "cells_of_structs.mat:c.2.ir": v73(c=cells([[{"ir": 2 * TAPS}, {"ir": TAPS}]]), fs=8000.0),
    "two_rates.mat:sec.ir": v5(sec={"ir": TAPS, "fs": 8000}, pri={"ir": 2 * TAPS, "fs": 16000}),
    "timed.mat": v5(h=TAPS, t=TIMES),
    "octave_hdf5.mat": octave_hdf5,
    "octave.mat": text(OCTAVE),
    "octave.txt:S": text(OCTAVE.replace("S", "P").replace("fs", "gain") + OCTAVE),
    "object.ita:OBJ.data:1": v5(OBJ={"data": np.column_stack([TAPS, 2 * TAPS]), "samplingRate": 8000.0}),
    "rew.txt": text(REW),
    "taps.xlsx": sheet,
    "taps.tdms": tdms,
    "taps.uff": uff,
    "taps.lvm": text(LVM),
    "taps.sofa:2": sofa,
    "timed.csv": table(TIMES, TAPS),
}


def saved(folder, name, save):
    save(folder / name.partition(":")[0])
    return folder / name


@pytest.mark.parametrize("name", AT_8_KHZ)
def test_a_file_gives_its_taps_and_its_rate_as_a_path_and_as_a_recording(name, tmp_path):
    file = saved(tmp_path, name, AT_8_KHZ[name])
    plant = b.Plant.from_files(file, file)
    assert plant.fs == 8000
    assert_allclose(plant.secondary, TAPS, atol=1e-9)
    assert_allclose(b.NoiseSource(file).load(8000), TAPS, atol=1e-9)


def packed_doubles(path):
    """MATLAB stores a double that holds whole numbers as bytes."""
    scipy.io.savemat(path, {"h": np.arange(1, 6, dtype=np.uint8)})
    content = bytearray(path.read_bytes())
    content[144] = 6  # the class of the array: double
    path.write_bytes(content)


def test_whole_numbers_and_matlabs_text_are_what_they_say(tmp_path):
    assert_allclose(b.load_path(saved(tmp_path, "packed.mat", packed_doubles)), [1, 2, 3, 4, 5])
    assert_allclose(b.NoiseSource(tmp_path / "packed.mat", fs=4000).load(4000), [1, 2, 3, 4, 5])
    assert_allclose(b.load_path(saved(tmp_path, "ascii.mat", table(TAPS))), TAPS)


@pytest.mark.parametrize("order", [2, 6])
def test_second_order_sections_give_their_response(order, tmp_path):
    sos = scipy.signal.butter(order, 0.2, output="sos")
    found = b.load_path(saved(tmp_path, "filter.mat", v5(sos=sos)))
    assert_allclose(found, scipy.signal.sosfilt(sos, scipy.signal.unit_impulse(len(found))), atol=1e-12)
    assert len(found) > 20


REFUSED = [
    ("spl.txt:2", table(HERTZ, 80 + TAPS), "frequency response"),
    ("plain.frd", table(HERTZ, 80 + TAPS), "no phase"),
    ("parts.csv:2", table(100.0 * np.arange(10), TAPS, TAPS), "frequency response"),
    ("complex.mat", v73(H=TAPS + 1j), "no frequencies"),
    ("spectrum.uff", lambda path: uff(path, 18), "frequency response"),
    *((f"{kind}.mat", v73(system=kind), f"MATLAB {kind}.*Save plain arrays") for kind in ("tf", "table", "timeseries")),
    ("rom.coe", text("memory_initialization_radix=2;\nmemory_initialization_vector=\n0101,\n0011;"), "Convert"),
    ("taps.h", text("const float taps[] = {0.5f, 0.25f};"), "Convert"),
    *((f"broken.{suffix}", text("not what it says"), "") for suffix in ("xlsx", "tdms", "uff", "lvm", "sofa", "m4a")),
]


@pytest.mark.parametrize(("name", "save", "reason"), REFUSED, ids=[case[0] for case in REFUSED])
def test_what_is_not_understood_is_refused(name, save, reason, tmp_path):
    with pytest.raises(AntiphaseError, match=f"{name.partition(':')[0]}: .*{reason}"):
        b.load_path(saved(tmp_path, name, save), 8000)


def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(AntiphaseError, match=r"pip install 'antiphase\[formats\]'"):
        b.load_path(saved(tmp_path, "taps.tdms", tdms))


@pytest.mark.parametrize("version", [v5, v73])
def test_cells_are_named_by_microphone_and_loudspeaker(version, tmp_path):
    starts = [[1, 3, 5], [2, 4, 6]]
    paths = cells([[np.eye(8)[start] for start in row] for row in starts])
    file = saved(tmp_path, "cells.mat", version(S=paths, P=paths[:, :1]))
    plant = b.Plant.from_files(f"{file}:P:{{mic}}", f"{file}:S:{{mic}}:{{speaker}}", 8000)
    assert plant.secondary.argmax(axis=-1).tolist() == starts


def test_patterns_take_seventy_microphones_and_many_fits(tmp_path):
    paths = noise((70, 100))
    file = saved(tmp_path, "many.mat", v5(H=paths, fs=8000))
    assert_allclose(b.Plant.from_files(f"{file}:{{mic}}", f"{file}:{{mic}}").secondary[:, 0], paths)
    assert_allclose([plant.primary for plant in b.Plant.set_from_files(f"{file}:{{fit}}", f"{file}:1")], paths)


def test_each_files_rate_is_told_with_its_origin(tmp_path):
    soundfile.write(tmp_path / "p.wav", np.eye(64)[24], 16000, "FLOAT")
    plant = b.Plant.from_files(tmp_path / "p.wav", saved(tmp_path, "s.txt", text(COLUMN)), 8000)
    assert "16000 Hz, by its header. It is resampled" in plant.notes[0]
    assert "taken to be at 8000 Hz" in plant.notes[1]
    assert plant.primary.argmax() - plant.secondary.argmax() == 12 - 2


@pytest.mark.parametrize("fs", [16000, 8000, 4000])
def test_paths_that_start_at_once_keep_their_gain_and_ratio_when_resampled(fs, tmp_path):
    impulse, hertz = scipy.signal.unit_impulse(2048), np.geomspace(100, 1000, 30)
    primary = scipy.signal.sosfilt(scipy.signal.butter(2, 400, fs=48000, output="sos"), np.roll(impulse, 5))
    secondary = scipy.signal.sosfilt(scipy.signal.butter(1, [60, 6000], "bandpass", fs=48000, output="sos"), impulse)
    file = saved(tmp_path, "ear.mat", v5(P=primary, S=secondary, fs=48000))
    plant = b.Plant.from_files(f"{file}:P", f"{file}:S", fs)
    true, found = (
        np.array([scipy.signal.freqz(path, 1, hertz, fs=rate)[1] for path in paths])
        for paths, rate in (((primary, secondary), 48000), ((plant.primary, plant.secondary), fs))
    )
    assert_allclose(abs(found), abs(true), rtol=0.01)
    assert_allclose(found[0] / found[1], true[0] / true[1], rtol=0.01)
    assert "delayed by" in plant.notes[-1]


def test_a_long_text_path_is_read(tmp_path):
    """In a second or two. Work that grew as the square would take twenty minutes."""
    taps = noise(2**18)
    assert_allclose(b.load_path(saved(tmp_path, "long.txt", table(np.arange(2**18) / 48000, taps))), taps)


SONG = 0.4 * np.sin(np.arange(200_000) / 9) * np.sin(np.arange(200_000) / 7000) + noise(200_000, level=0.01) * (
    np.arange(200_000) > 90_000
)


def encoded(codec, container, **options):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container, options=options) as file:
        stream = file.add_stream(codec, 44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(SONG[None].astype(np.float32), "fltp", "mono")
        frame.rate, frame.pts = 44100, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "container"), [("memo.m4a", "mp4"), ("raw.aac", "adts")])
def test_a_phones_recording_gives_its_sound_in_time(name, container, tmp_path):
    (tmp_path / name).write_bytes(encoded("aac", container))
    found = b.NoiseSource(tmp_path / name).load(44100)
    assert np.std(found[: len(SONG)] - SONG) < 0.1 * SONG.std()


def test_a_variable_rate_mp3_equals_one_whole_decode_with_a_tag_or_no_length(tmp_path):
    soundfile.write(tmp_path / "a.mp3", SONG, 44100, bitrate_mode="VARIABLE", compression_level=0.3)
    content, whole = (tmp_path / "a.mp3").read_bytes(), soundfile.read(tmp_path / "a.mp3")[0]
    tag = b"ID3\3\0\0" + struct.pack(">I", 100) + bytes(100)
    for name, data in {"a": content, "tagged": tag + content}.items():
        (tmp_path / f"{name}.mp3").write_bytes(data)
        assert_allclose(b.NoiseSource(tmp_path / f"{name}.mp3").load(44100), whole, atol=1e-6)
    (tmp_path / "bare.mp3").write_bytes(content[content.index(content[:2], 30) :])
    bare = b.NoiseSource(tmp_path / "bare.mp3").load(44100)
    start = scipy.signal.correlate(bare, whole, "valid").argmax()
    assert_allclose(bare[start : start + len(whole)], whole, atol=1e-4)


def test_a_flac_from_a_pipe_is_read(tmp_path):
    soundfile.write(tmp_path / "a.flac", SONG, 44100)
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[22:42] = bytes(20)  # the length and the checksum, which a pipe's writer cannot go back to fill in
    (tmp_path / "a.flac").write_bytes(content)
    assert_allclose(b.NoiseSource(tmp_path / "a.flac").load(44100), SONG, atol=1e-4)


@pytest.mark.parametrize("kind", ["rf64", "w64", "au"])
def test_half_a_sound_file_is_refused(kind, tmp_path):
    soundfile.write(file := tmp_path / f"a.{kind}", SONG, 44100)
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(AntiphaseError, match="cut off"):
        b.NoiseSource(file).load(44100)


def test_a_result_never_overwrites_the_input(tmp_path):
    options = {"system": "fxnlms", "plant": TOY, "announce": lambda line: None}
    studies.run(noise(4000), tmp_path, **options)
    content = (tmp_path / "before.wav").read_bytes()
    studies.run(tmp_path / "before.wav", tmp_path, **options)
    assert (tmp_path / "before.wav").read_bytes() == content != (tmp_path / "before.new1.wav").read_bytes()


def test_a_damaged_model_is_set_aside_and_the_training_kept(tmp_path):
    (tmp_path / "model.json").write_text("{ damaged")
    train("wiener", [noise(4000)], TOY).save(tmp_path)
    assert b.TrainedModel.load(tmp_path).kind == "wiener"
    assert any(file.read_bytes() == b"{ damaged" for file in tmp_path.iterdir())


def test_what_a_killed_run_left_is_removed_by_the_next(tmp_path):
    code = "import os, sys, pathlib\nfrom antiphase.runtime.storage.files import staging\n"
    code += "with staging(pathlib.Path(sys.argv[1])) as folder:\n    (folder / 'half').touch()\n    os._exit(9)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=False)
    assert list(tmp_path.glob(".partial-*"))
    studies.run(noise(4000), tmp_path, "fxnlms", TOY, announce=lambda line: None)
    assert not list(tmp_path.glob(".partial-*"))


def test_a_forest_that_was_fitted_with_gaps_runs(random):
    x = random.standard_normal((300, 3))
    gaps = np.where(random.random(x.shape) < 0.2, np.nan, x)
    forest = RandomForestRegressor(3, max_depth=5, random_state=0).fit(gaps, x[:, 0] + 5 * np.isnan(gaps[:, 1]))
    assert_allclose(b.regressor(forest).process(x), forest.predict(x), atol=1e-6)
