"""From a file's kind to its reader. Whatever can be a path can be a recording."""

from __future__ import annotations

from collections.abc import Callable

from ...runtime import AntiphaseError
from .audio import is_sound, read_mp4, read_sound
from .instruments import read_lvm, read_rew, read_tdms, read_uff
from .matlab import load_hdf5, load_numpy, load_octave_text, load_sofa, load_v5
from .selection import Selection
from .series import Request, Series, Table
from .table import chosen
from .text import read_sheet, read_text
from .variables import reader

Reader = Callable[[Request], Series]
HEAD_BYTES = 520


def _refused(reason: str) -> Reader:
    def refuse(request: Request) -> Series:
        raise request.selection.error(reason)

    return refuse


def _tabled(load: Callable[[Selection], Table]) -> Reader:
    return lambda request: chosen(request, load(request.selection))


_read_v5, _read_hdf5, _read_octave = reader(load_v5), reader(load_hdf5), reader(load_octave_text)


def _read_by_content(request: Request) -> Series:
    """Several programs write .mat and .txt files, each in a format of its own, which its first bytes name."""
    with request.selection.path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if b"\x89HDF" in head:
        return _read_hdf5(request)
    if head.startswith(b"MATLAB") or (b"\0" in head and request.selection.suffix in MATLAB):
        return _read_v5(request)
    if b"# name: " in head and b"# type: " in head:
        return _read_octave(request)
    if b"Impulse Response data saved by REW" in head:
        return _tabled(read_rew)(request)
    return _tabled(read_text)(request)


SOUND = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64", ".rf64")
MATLAB = (".mat", ".ita")
TEXT = (".txt", ".csv", ".tsv", ".dat", ".asc", ".prn", ".frd")
_RECORDED: dict[tuple[str, ...], Reader] = {
    SOUND: read_sound,
    (".m4a", ".mp4", ".aac", ".mov"): read_mp4,
    (".npy", ".npz"): reader(load_numpy),
    MATLAB: _read_by_content,
    (".uff", ".unv", ".uff58"): _tabled(read_uff),
    (".tdms",): _tabled(read_tdms),
    (".lvm",): _tabled(read_lvm),
}
_OTHERS: dict[tuple[str, ...], Reader] = {
    TEXT: _read_by_content,
    (".xlsx", ".xlsm", ".xls", ".ods"): read_sheet,
    (".sofa",): reader(load_sofa),
    (".zma",): _refused("it holds a loudspeaker's impedance, which is no path."),
    (".coe", ".mif", ".hex", ".mem", ".h", ".c", ".hpp", ".cpp", ".v", ".vhd"): _refused(
        "it is source code, or the image of a memory. Convert its numbers to decimals at their true scale, and save "
        "them as one column of a .txt file."
    ),
}
READERS = {suffix: read for suffixes, read in (_RECORDED | _OTHERS).items() for suffix in suffixes}
RECORDING_SUFFIXES = tuple(suffix for suffixes in _RECORDED for suffix in suffixes)  # those taken from a folder


def read(request: Request) -> Series:
    selection = request.selection
    reading = READERS.get(selection.suffix) or (read_sound if is_sound(selection) else _read_by_content)
    try:
        return reading(request)
    except AntiphaseError as error:
        if selection.suffix in READERS or reading is read_sound:
            raise
        reason = str(error).removeprefix(f"{selection.path}: ")
        raise selection.error(f"it holds no sound, and as a table, {reason}", type(error)) from None
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # each library has many ways to fail on a damaged file
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise selection.error(f"it cannot be read as a {selection.suffix} file: {reason}.") from None
