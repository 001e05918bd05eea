"""The files of measuring programs: UFF58, TDMS, LabVIEW's .lvm and REW's text."""

from __future__ import annotations

import re

import numpy as np

from .series import CUT_OFF, FREQUENCY_RESPONSE, Column, Request, Series, chosen_column, library
from .text import text_of
from .time_axis import rate_of, rounded_rate, time_step

UFF_FUNCTION, UFF_FREQUENCY = 58, 18
HEADER = "its header"


def _numbered(request: Request, columns: list[Column]) -> Series:
    if not columns:
        raise request.selection.error("it holds no samples in time.")
    return chosen_column(request, dict(enumerate(columns, 1)), HEADER)


def read_uff(request: Request) -> Series:
    selection = request.selection
    file = library("pyuff", selection).UFF(str(selection.path))
    found = [file.read_sets(int(place)) for place in np.flatnonzero(np.array(file.get_set_types()) == UFF_FUNCTION)]
    timed = [one for one in found if one["abscissa_spec_data_type"] != UFF_FREQUENCY and np.isrealobj(one["data"])]
    if found and not timed:
        raise selection.error(FREQUENCY_RESPONSE)
    if not all(time_step(one["x"]) and len(one["data"]) >= one["num_pts"] for one in timed):
        raise selection.error("it is cut off, or its samples are not evenly spaced.")
    columns = [
        Column(o["id1"].strip(), o["data"][: o["num_pts"]], rounded_rate(1 / np.diff(o["x"]).mean())) for o in timed
    ]
    return _numbered(request, columns)


def read_tdms(request: Request) -> Series:
    selection = request.selection
    file = library("nptdms", selection).TdmsFile.read(selection.path)
    if file.file_status.incomplete_final_segment:
        raise selection.error(CUT_OFF)
    channels = [one for group in file.groups() for one in group.channels() if len(one) and one.dtype.kind in "iuf"]
    if any("freq" in one.properties.get("wf_xname", "").lower() for one in channels):
        raise selection.error(FREQUENCY_RESPONSE)
    times = [one for one in channels if one.name.lower().startswith("time") and time_step(one[:])]
    listed = rate_of(request, times[0][:] - times[0][0], times[0].name) if times else None
    steps = {one: one.properties.get("wf_increment", 1) for one in channels if one not in times}  # 1 is "not set"
    return _numbered(
        request, [Column(c.name, c[:], listed if s == 1 else rounded_rate(1 / s)) for c, s in steps.items()]
    )


def read_lvm(request: Request) -> Series:
    """The library's ``read`` would unpickle a file that lies beside this one, so it is given the text."""
    selection = request.selection
    found = library("lvm_read", selection).read_str(text_of(selection))
    segments = [found[number] for number in range(found["Segments"]) if len(found[number].get("data", ()))]
    if any("freq" in "".join(segment.get("X_Dimension", ())).lower() for segment in segments):
        raise selection.error(FREQUENCY_RESPONSE)
    if len({tuple(segment["Channel names"]) for segment in segments}) != 1:
        raise selection.error("its segments do not all hold the same channels.")
    names, table = segments[0]["Channel names"], np.concatenate([segment["data"] for segment in segments]).T
    step = (names[0] == "X_Value" and time_step(table[0])) or np.nanmax(segments[0]["Delta_X"])
    signals = [(name, values) for name, values in zip(names, table, strict=False) if name not in ("X_Value", "Comment")]
    return _numbered(request, [Column(name, values, rounded_rate(1 / step)) for name, values in signals])


def read_rew(request: Request) -> Series:
    """The response from its stated time 0, at the size that it had before any normalising."""
    selection = request.selection
    head, _, body = text_of(selection).replace(",", ".").partition("* Data start")
    stated = {name.strip(): float(value) for value, name in re.findall(r"^(\S+) *//([^(\r\n]*)", head, re.MULTILINE)}
    taps, step = np.array(body.split(), float), stated["Sample interval"]
    if len(taps) != stated["Response length"]:
        raise selection.error(f"it should hold {stated['Response length']:.0f} samples, and has {len(taps)}.")
    if "IR is normalised" in head:
        taps *= abs(stated["Peak value before normalisation"]) / np.abs(taps).max()
    start = round(stated["Start time"] / step)
    kept = np.pad(taps, (max(start, 0), 0))[max(-start, 0) :]
    if np.square(kept).sum() < np.square(taps).sum() / 2:
        raise selection.error("most of its sound comes before its time 0. Export it with a timing reference.")
    return _numbered(request, [Column("", kept, rounded_rate(1 / step))])
