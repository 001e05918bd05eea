"""The files of measuring programs: UFF58, TDMS, LabVIEW's .lvm and REW's text."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .axes import named_axis
from .selection import Selection
from .series import CUT_OFF, FREQUENCY, TIME, Axis, Channel, Table, library
from .text import text_of

UFF_FUNCTION, UFF_GENERAL, UFF_TIME_RESPONSE, UFF_PATHS = 58, 0, 1, (4, 5)
UFF_FUNCTIONS = {2: "an auto spectrum", 3: "a cross spectrum", 6: "a coherence", 7: "an autocorrelation"}
UFF_FUNCTIONS |= {8: "a cross-correlation", 9: "a power spectral density", 12: "a spectrum"}
UFF_AXES = {17: "time", 18: "frequency", 19: "rpm", 20: "order"}
SIX_DIGITS, SIX_DECIMALS = 5.1e-6, 5.1e-7  # how UFF and LabVIEW round a step
EPOCH = np.datetime64("2000-01-01")


def _stated(title: str, **spacing: Any) -> tuple[Axis, str]:
    """An axis as a header has it, and a flaw if that is neither time nor frequency."""
    axis = named_axis(title or "time", None)
    unit = axis and (axis.unit or ("s" if axis.kind == TIME else "hz"))
    found = Axis(axis.kind if axis else TIME, unit or "s", **spacing)
    return found, "" if axis else f"it holds values against {title}, and no samples in time."


def read_uff(selection: Selection) -> Table:
    """Its time responses, or else its frequency responses."""
    file = library("pyuff", selection).UFF(str(selection.path))
    is_new = hasattr(file, "read_datasets")  # from pyuff 2.8, which needs Python 3.12
    kinds, read = (file.get_dataset_types, file.read_datasets) if is_new else (file.get_set_types, file.read_sets)
    channels = [_of_uff(read(int(place))) for place in np.flatnonzero(np.array(kinds()) == UFF_FUNCTION)]
    usable = [
        [one for one in channels if one.axis and one.axis.kind == kind and not one.flaw] for kind in (TIME, FREQUENCY)
    ]
    return Table(dict(enumerate(usable[0] or usable[1] or channels[:1], 1)))


def _of_uff(found: dict[str, Any]) -> Channel:
    count, kind, step = found["num_pts"], found["func_type"], found["abscissa_inc"]
    name, unit = (
        UFF_AXES.get(found["abscissa_spec_data_type"], "frequency" if kind in UFF_PATHS else ""),
        found["abscissa_axis_units_lab"],
    )
    even = {"start": found["abscissa_min"], "step": step, "doubt": SIX_DIGITS * 10 ** np.floor(np.log10(step or 1))}
    axis, flaw = _stated(
        f"{name} {unit.replace('NONE', '')}".strip(),
        **even if found["abscissa_spacing"] else {"values": found["x"][:count]},
    )
    if kind not in (UFF_GENERAL, UFF_TIME_RESPONSE, *UFF_PATHS):
        flaw = f"it holds {UFF_FUNCTIONS.get(kind, f'a function of type {kind}')}, and no samples in time or path."
    flaw = flaw or CUT_OFF * (len(found["data"]) < count)
    return Channel(found["id1"].strip(), found["data"][:count], Axis() if flaw else axis, flaw=flaw)


def read_tdms(selection: Selection) -> Table:
    file = library("nptdms", selection).TdmsFile.read(selection.path)
    if file.file_status.incomplete_final_segment:
        raise selection.error(CUT_OFF)
    found = [one for group in file.groups() for one in group.channels() if len(one) and one.dtype.kind in "iufcM"]
    return Table(dict(enumerate(map(_of_tdms, found), 1)))


def _of_tdms(found: Any) -> Channel:
    """A step of 1 with no unit is what LabVIEW writes where none was set."""
    about, second = found.properties, np.timedelta64(1, "s")
    if found.dtype.kind == "M":
        return Channel("time (s)", (found[:] - found[0]) / second, group=found.group_name)
    title, step = (
        f"{about.get('wf_xname', '')} {about.get('wf_xunit_string', '')}".strip(),
        about.get("wf_increment", 1),
    )
    axis, flaw = _stated(title, start=about.get("wf_start_offset", 0.0), step=step, doubt=1e-7 * step)
    is_set = (
        "wf_increment" in about and (step != 1 or about.get("wf_xunit_string")) and not named_axis(found.name, found[:])
    )
    name = found.name + (f" ({about.get('unit_string')})" if about.get("unit_string") else "")
    epoch = (about.get("wf_start_time", EPOCH) - EPOCH) / second
    return Channel(name, found[:], axis if is_set else None, found.group_name, flaw, epoch)


def read_lvm(selection: Selection) -> Table:
    """The library's ``read`` would unpickle a file that lies beside this one, so it is given the text."""
    found = library("lvm_read", selection).read_str(text_of(selection))
    segments = [found[number] for number in range(found["Segments"]) if len(found[number].get("data", ()))]
    if len({tuple(segment["Channel names"]) for segment in segments}) != 1:
        raise selection.error("its segments do not all hold the same channels.")
    first, channels, listed = segments[0], dict[int, Channel](), None
    stated = {
        key: [*first.get(key, ()), *[""] * len(first["Channel names"])] for key in ("X_Dimension", "Y_Unit_Label")
    }
    steps, starts = (np.array(first[key])[~np.isnan(first[key])] for key in ("Delta_X", "X0"))
    kinds, units = ([text for text in stated[key] if text] + [""] * len(steps) for key in stated)
    for place, name in enumerate(first["Channel names"][: first["data"].shape[1]]):
        pieces = [segment["data"][:, place] for segment in segments]
        values = np.concatenate([piece[: len(piece) - np.argmin(np.isnan(piece[::-1]))] for piece in pieces])
        if name == "X_Value":
            listed, owner = values if (np.diff(values) >= 0).all() else None, len(channels)
        elif name != "Comment":
            k = len(channels)
            is_listed = listed is not None and (steps[k], starts[k]) == (steps[owner], starts[owner])
            doubt = SIX_DECIMALS if steps[k] == round(steps[k], 6) else SIX_DIGITS * steps[k]
            axis, flaw = _stated(
                kinds[k], **{"values": listed} if is_listed else {"start": starts[k], "step": steps[k], "doubt": doubt}
            )
            channels[place + 1] = Channel(name + (f" ({units[k]})" if units[k] else ""), values, axis, flaw=flaw)
    return Table(channels)


def read_rew(selection: Selection) -> Table:
    """An impulse response, at the size that it had before any normalising."""
    head, _, body = text_of(selection).replace(",", ".").partition("* Data start")
    stated = {name.strip(): float(value) for value, name in re.findall(r"^(\S+) *//([^(\r\n]*)", head, re.MULTILINE)}
    taps, step = np.array(body.split(), float), stated["Sample interval"]
    if len(taps) != stated["Response length"]:
        raise selection.error(f"it should hold {stated['Response length']:.0f} samples, and has {len(taps)}.")
    if "IR is normalised" in head:
        taps *= abs(stated["Peak value before normalisation"]) / np.abs(taps).max()
    return Table(
        {1: Channel("", taps, Axis(start=stated["Start time"], step=step, doubt=SIX_DIGITS * step))},
        titles=head,
        has_lead_in=True,
    )
