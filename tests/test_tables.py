"""One table, written in every format and layout that can hold it, gives the same values, rate and start."""

import os
from pathlib import Path
from typing import NamedTuple

import nptdms
import numpy as np
import openpyxl
import pytest
import pyuff
import scipy
from numpy.testing import assert_allclose
from support import db, fir, noise, some_in_ci
from test_formats import v73

from antiphase import blocks as b
from antiphase.runtime import AntiphaseError
from antiphase.studies import identify

pytestmark = pytest.mark.filterwarnings("error::UserWarning:antiphase")
DATA = Path(os.environ.get("ANTIPHASE_DATA", "nowhere"))
with_data = pytest.mark.skipif(not DATA.is_dir(), reason="ANTIPHASE_DATA names no folder of data")


class Drawn(NamedTuple):
    """``step`` is None if the axis is uneven."""

    axis: np.ndarray
    step: float | None
    columns: dict[str, np.ndarray]
    name: str = "Time"
    unit: str = "s"


def rows_of(table, random):
    scale, unit = [(1, table.unit), {"s": (1000, "ms"), "Hz": (0.001, "kHz")}[table.unit]][random.integers(2)]
    title = random.choice(
        [f"{table.name} ({unit})", f"{table.name.lower()} [{unit}]", f"{table.name[0].lower()}_{unit}"]
    )
    columns = [(str(title), scale * table.axis), *table.columns.items()]
    names, values = zip(*(columns[k] for k in random.permutation(len(columns))), strict=True)
    return [list(names), *np.array(values).T.tolist()]


def as_text(path, table, random):
    between = random.choice([",", ";", "\t", " ", "|"])
    point = "," if between in ";\t" and random.random() < 0.5 else "."
    rows = [
        [cell if isinstance(cell, str) else f"{cell:.10g}".replace(".", point) for cell in row]
        for row in rows_of(table, random)
    ]
    titles = [["Messung Nr. 7 für Kanal 2", ""], ["% saved 31.12.2026"], []][random.integers(3)]
    text = "\n".join([*titles, *(between.join(row) for row in rows), ""])
    path.with_suffix(".csv").write_text(
        text, random.choice(["utf-8", "utf-8-sig", "utf-16"]), newline=random.choice(["\n", "\r\n"])
    )
    return path.with_suffix(".csv")


def as_sheet(path, table, random):
    book, margin = openpyxl.Workbook(), random.integers(3)
    for row in [*[["A title"], []][: random.integers(3)], *rows_of(table, random)]:
        book.active.append([None] * margin + row)
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


def as_matlab(path, table, random):
    variables = {f"{table.name.lower()[: random.choice([1, 9])]}_{table.unit}": table.axis, **table.columns}
    save = v73(**variables) if random.random() < 0.5 else lambda file: scipy.io.savemat(file, variables)
    save(path.with_suffix(".mat"))
    return path.with_suffix(".mat")


def as_tdms(path, table, random):
    if table.step and random.random() < 0.5:
        about = {"wf_increment": table.step, "wf_start_offset": table.axis[0], "wf_xname": table.name}
        channels = [nptdms.ChannelObject("g", name, values, about) for name, values in table.columns.items()]
    else:
        channels = [
            nptdms.ChannelObject("g", *item)
            for item in {f"{table.name} ({table.unit})": table.axis, **table.columns}.items()
        ]
    with nptdms.TdmsWriter(path.with_suffix(".tdms")) as writer:
        writer.write_segment(channels)
    return path.with_suffix(".tdms")


def as_uff(path, table, random):
    is_timed = table.name == "Time"
    about = {
        "rsp_node": 1,
        "rsp_dir": 1,
        "ref_node": 1,
        "ref_dir": 1,
        "ordinate_spec_data_type": 0,
        "orddenom_spec_data_type": 0,
    }
    about |= {
        "abscissa_spacing": int(bool(table.step)),
        "abscissa_spec_data_type": 17 if is_timed else 18,
        "x": table.axis,
    }
    for name, values in table.columns.items():
        found = pyuff.prepare_58(func_type=1 if is_timed else 4, binary=0, data=values, id1=name, **about)
        pyuff.UFF(str(path.with_suffix(".uff"))).write_sets(found, "add")
    return path.with_suffix(".uff")


def as_lvm(path, table, random):
    count, layout = len(table.columns), random.choice(["One", "Multi"])
    gap = "\t\t" if layout == "Multi" else "\t"
    stated = {
        "Samples": len(table.axis),
        "X_Dimension": table.name,
        "X0": table.axis[0],
        "Delta_X": f"{table.step or 1:.6f}",
    }
    columns = [
        one
        for k, item in enumerate(table.columns.items())
        for one in [("X_Value", table.axis), item][k and layout == "One" :]
    ]
    lines = [
        "LabVIEW Measurement\t",
        "Separator\tTab",
        "Decimal_Separator\t.",
        f"X_Columns\t{layout}",
        "***End_of_Header***\t",
        "\t",
    ]
    lines += [
        f"Channels\t{count}" + "\t" * (len(columns) - 1),
        *(f"{key}\t" + f"{value}{gap}" * count for key, value in stated.items()),
    ]
    lines += ["***End_of_Header***\t", "\t".join([*(name for name, _ in columns), "Comment"])]
    lines += [
        "\t".join(f"{value:.9E}" for value in row) for row in zip(*(values for _, values in columns), strict=True)
    ]
    path.with_suffix(".lvm").write_text("\n".join([*lines, ""]))
    return path.with_suffix(".lvm")


WRITERS = (as_text, as_text, as_sheet, as_matlab, as_tdms, as_uff, as_lvm)


@pytest.mark.parametrize("seed", range(30))
def test_a_table_in_time_gives_the_same_in_every_format(seed, tmp_path):
    random = np.random.default_rng(seed)
    fs, count = random.choice([80, 1200, 2560, 8000, 44_100, 51_200, 131_072]), random.integers(150, 400)
    first, fault = random.choice([0, -32, 7]), random.choice(["", "", "", "gap", "uneven"])
    taps = np.pad(noise(count - 40, seed) * np.exp(-np.arange(count - 40) / 50), (40, 0))
    ticks = (
        first
        + np.arange(count)
        + {"": 0, "gap": 10 * (np.arange(count) > 99), "uneven": np.maximum(np.arange(count) - 60, 0)}[fault]
    )
    columns = {"P": taps, "S": -2 * taps[::-1], "RPM": 1500 + 0.5 * np.arange(count)}
    table = Drawn(ticks / fs, None if fault else 1 / fs, dict(list(columns.items())[: random.integers(1, 4)]))
    for number, write in enumerate(WRITERS):
        name = f"{write(tmp_path / str(number), table, random)}:P"
        if fault:
            with pytest.raises(AntiphaseError, match="gap of 10 samples" if fault == "gap" else "uneven"):
                b.load_path(name)
            continue
        plant = b.Plant.from_files(name, name)
        assert plant.fs == fs, name
        assert_allclose(plant.primary, np.pad(taps, (max(first, 0), 0))[max(-first, 0) :], atol=1e-6, err_msg=name)
        assert_allclose(b.NoiseSource(name).load(fs), taps, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("seed", some_in_ci(range(12), 2))
def test_a_frequency_response_gives_the_same_path_in_every_format(seed, tmp_path):
    random, fs = np.random.default_rng(seed), 4000
    path = np.pad(noise(24, seed) * np.exp(-np.arange(24) / 5), (random.integers(0, 30), 0))
    hertz = [np.linspace(0, 2000, 129), np.linspace(100, 1500, 200), np.geomspace(30, 1800, 300)][seed % 3]
    response = scipy.signal.freqz(path, 1, hertz, fs=fs)[1]
    parts = [
        {"Real": response.real, "Imag": response.imag},
        {"mag_dB": 20 * np.log10(abs(response)), "phase_deg": np.angle(response, deg=True)},
        {"Magnitude": abs(response), "Phase_rad": np.unwrap(np.angle(response))},
    ]
    for number, write in enumerate(WRITERS):
        columns = {"H": response} if write is as_uff or (write is as_matlab and seed % 2) else parts[random.integers(3)]
        table = Drawn(hertz, hertz[1] - hertz[0] if seed % 3 < 2 else None, columns, "Frequency", "Hz")
        found = b.load_path(name := write(tmp_path / str(number), table, random), fs)
        between = np.linspace(hertz[0], hertz[-1], 999)
        true, fitted = (scipy.signal.freqz(taps, 1, between, fs=fs)[1] for taps in (path, found))
        assert db(abs(fitted - true), abs(true)) < -40, name
        assert abs(np.fft.rfft(found, 4096)).max() < 1.6 * abs(response).max()


def test_frd_rew_and_matrices_of_responses_are_read_and_the_fit_is_told(tmp_path):
    hertz, paths = np.geomspace(20, 20_000, 600), np.pad(noise((3, 2, 8)), [(0, 0), (0, 0), (60, 0)])
    response = paths @ np.exp(-2j * np.pi * np.outer(np.arange(68), hertz) / 48_000)
    columns = np.column_stack([hertz, 20 * np.log10(abs(response[0, 0])), np.angle(response[0, 0], deg=True)])
    np.savetxt(tmp_path / "a.frd", columns)
    np.savetxt(
        tmp_path / "rew.txt", columns, header="Measurement data by REW\nFreq(Hz) SPL(dB) Phase(degrees)", comments="* "
    )
    scipy.io.savemat(file := tmp_path / "all.mat", {"H": response, "f": hertz})
    plant = b.Plant.from_files(None, f"{file}:H:{{mic}}:{{speaker}}", 48_000)
    assert "not causal" in plant.notes[0]
    assert plant.secondary.shape[:2] == (3, 2)
    for fs in (48_000, 8000):
        inside = hertz < 0.4 * fs
        for name in ("a.frd", "rew.txt", "all.mat:H:1:1"):
            found = scipy.signal.freqz(b.load_path(tmp_path / name, fs), 1, hertz[inside], fs=fs)[1]
            assert db(abs(found - response[0, 0, inside]), abs(found)) < -30


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        (lambda f, h: {"Level (dB)": abs(h)}, "no phase"),
        (lambda f, h: {"Re": h.real, "Im": -h.imag}, "no causal filter.*phase that falls"),
        (lambda f, h: {"Gain": abs(h), "Phase": -f / 100}, "unit of its phase"),
    ],
)
def test_a_response_that_gives_no_path_says_why(columns, reason, tmp_path, random):
    hertz = np.linspace(0, 2000, 200)
    table = Drawn(hertz, None, columns(hertz, np.exp(-2j * np.pi * hertz * 0.005)), "Frequency", "Hz")
    with pytest.raises(AntiphaseError, match=reason):
        b.load_path(as_sheet(tmp_path / "a", table, random), 4000)


def real_paths():
    folder = DATA / "paths"
    names = {f"duct_reference/{one}_{role}.txt": 4000 for one in ("long", "short") for role in ("primary", "secondary")}
    names |= {f"kuo_morgan/TF.mat:{role}_z/{role}_p": 4000 for role in "PS"}
    names |= {f"wavenet_vnn/{role}_channel.mat": 16_000 for role in ("pri", "sec")}
    names |= {f"ntu_4x4/{name}.mat": 16_000 for name in ("P1", "P4", "S11", "S23", "S42")}
    names |= {f"listening_room/woofers.mat:first:{mic}:{mic % 8 + 1}": 1200 for mic in (1, 3, 12, 20)}
    names |= {f"pandar/ears.mat:{role}:{ear}": 48_000 for role in "PSF" for ear in (1, 18)}
    return {f"{folder}/{name}": fs for name, fs in names.items()}


@with_data
@pytest.mark.parametrize(("name", "fs"), real_paths().items(), ids=lambda one: Path(str(one)).name)
def test_a_real_path_comes_back_from_400_logarithmic_points_or_they_are_called_too_sparse(name, fs, tmp_path):
    path = b.load_path(name, fs)
    hertz, whole = scipy.signal.freqz(path, 1, 2**14, fs=fs)
    low, high = hertz[abs(whole) > 0.03 * abs(whole).max()][[0, -1]]
    points, inside = np.geomspace(low := max(low, fs / 2000), high, 400), (low <= hertz) & (hertz <= high)
    np.savez(tmp_path / "a.npz", f=points, H=scipy.signal.freqz(path, 1, points, fs=fs)[1])
    try:
        found = scipy.signal.freqz(b.load_path(tmp_path / "a.npz", fs), 1, 2**14)[1]
    except (UserWarning, AntiphaseError) as said:
        print(name, said)
        assert "too sparse" in str(said)
    else:
        assert db(abs(found - whole)[inside], abs(whole)[inside]) < -30


def test_channels_that_start_at_different_times_are_aligned(tmp_path):
    x, start = noise(4000), np.datetime64("2026-01-01T12:00:00", "us")
    sides = {"a": (x, start), "b": (fir(np.eye(31)[30], x)[20:], start + np.timedelta64(5, "ms"))}
    with nptdms.TdmsWriter(file := tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [
                nptdms.ChannelObject("g", name, v, {"wf_increment": 1 / 4000, "wf_start_time": t})
                for name, (v, t) in sides.items()
            ]
        )
    assert identify(f"{file}:1", f"{file}:b").latency == 30


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("time,mic\n0.3,0\n-0.2,0.001\n0.1,0.002\n0.5,0.003\n", "columns swapped"),
        ("time,mic\n0,0.1\nnan,0.2\n0.002,0.3\n0.003,0.1\n", "time.*NaN"),
        ("time,mic\n0,0.1\n0.001,inf\n0.002,0.3\n0.003,0.1\n", "infinity"),
        ("2073,2021\n2176,2068\n1940,2120\n", "one number or two"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_names_the_cause(text, reason, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(AntiphaseError, match=reason):
        b.load_path(tmp_path / "a.csv")


def test_a_spreadsheets_error_is_named_and_its_minus_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in [("a", "b"), (0.5, 0.1), ("\N{MINUS SIGN}0.25", 0.3), (0.1, "#DIV/0!"), (0.2, "#DIV/0!")]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert_allclose(b.load_path(tmp_path / "a.xlsx:a"), [0.5, -0.25, 0.1, 0.2])
    with pytest.raises(AntiphaseError, match="B4 has '#DIV/0!'"):
        b.load_path(tmp_path / "a.xlsx:b")


TONES = {
    "rpm_ramp.csv:3": (4000, 1200, 50),
    "slow_logger.csv": (80, 240, 7),
    "scope_increment.csv:CH1": (10_000, 300, 200),
    "analyser.mat:Time_chan_2": (2560, 512, 160),
    "time_last.xlsx": (200, 200, 11),
}
PEAKS = {
    **{f"pretrigger.{kind}": (8000, 8, 0.5) for kind in ("uff", "tdms", "lvm")},
    **dict.fromkeys(
        ("time_p_s.tdms:2", "time_p_s.lvm:2", "milliseconds.tdms", "octave_range.mat", "scaled_integers.ita"),
        (8000, 40, 0.5),
    ),
    **dict.fromkeys(("two_rates.tdms:S", "two_rates.lvm:S"), (2000, 40, None)),
    "rate_131072.uff": (131_072, 40, 0.5),
    "speakers.sofa:1:2:3": (48_000, 7, 0.5),
    "frf.csv": (4000, 3, 0.8),
}
REFUSED = {
    "uneven_times.csv": "uneven",
    "short_gap.csv": "gap of 10 samples",
    "error_cells.xlsx": "A6 has '#DIV/0!'",
    "error_tail.xlsx:2": "B44 has '#",
    "power_spectrum.uff": "power spectral density",
    "against_rpm.uff": "against rpm",
    "rew_no_timing.txt": "does not know its delay",
}


@with_data
def test_the_shared_cases(monkeypatch):
    monkeypatch.chdir(DATA / "cases")
    for name, (fs, count, hertz) in TONES.items():
        expected = 0.2 * np.sin(2 * np.pi * hertz * np.arange(count) / fs) + 0.05
        assert_allclose(b.NoiseSource(name).load(fs), expected, atol=1e-5, err_msg=name)
    for name, (fs, place, peak) in PEAKS.items():
        plant = b.Plant.from_files(name, name)
        assert (plant.fs, abs(plant.primary).argmax()) == (fs, place), name
        assert peak is None or plant.primary[place] == pytest.approx(peak, abs=1e-4)
    for name, reason in REFUSED.items():
        with pytest.raises(AntiphaseError, match=reason):
            b.load_path(name)
    assert_allclose(b.load_path("frf.csv", 4000), [0, 0, 0, 0.8, 0.3, -0.2], atol=1e-5)
    assert b.NoiseSource("rpm_ramp.csv:2").load(4000)[0] == 1500
    assert b.NoiseSource("adc_counts.csv", channel=[1, 2], fs=8000).load(8000)[0].tolist() == [2073, 2021]
    assert_allclose(identify("named_columns.csv:drive", "named_columns.csv:mic").path[5:7], [0.8, 0.3], atol=1e-3)
    assert identify("late_channel.tdms:1", "late_channel.tdms:2").latency == 30
    for name, reason in {"clipped.wav": "clipping", "dropout.wav": "lost samples"}.items():
        with pytest.raises(AntiphaseError, match=reason):
            identify("sweep.wav", name)


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_cell_is_named_in_any_row_of_a_short_or_a_long_table(seed, tmp_path):
    random = np.random.default_rng(seed)
    count, between = random.choice([30, 2500]), str(random.choice([",", ";", "\t"]))
    values = np.c_[np.arange(count) / 4000, random.normal(size=(count, 2))].round(6)
    rows = [["time (s)", "P", "S"], *[["s", "-", "-"]] * random.integers(2), *np.char.mod("%.6f", values).tolist()]

    def read():
        text = "\n".join(map(between.join, rows)).replace("-0", "\N{MINUS SIGN}0")
        (file := tmp_path / f"{random.integers(2**32)}.csv").write_text(text, "utf-8")
        return b.load_path(f"{file}:{random.choice(['P', 'p', '2'])}")

    assert_allclose(read(), values[:, 1])
    row = len(rows) - count + random.choice([0, 1, count // 2, count - 2])
    rows[row][random.integers(2)] = str(random.choice(["", "n/a", "about 0.5", "#DIV/0!", "0.5-"]))
    with pytest.raises(AntiphaseError, match=f"line {row + 1} has"):
        read()
