"""``my_file.py:name``: something that a user defines in a file of their own."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ..runtime import AntiphaseError
from ..runtime.errors import suggestion
from ..runtime.storage.fingerprint import fingerprint


def load_named(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise AntiphaseError(f"there is no file {file}.")
    module = _module(Path(file).resolve())
    if not hasattr(module, name):
        raise AntiphaseError(f"{file} defines no '{name}'.{suggestion(name, (n for n in vars(module) if n[0] != '_'))}")
    return getattr(module, name)


def _module(path: Path) -> ModuleType:
    source = path.read_bytes()
    name = f"antiphase_user_{fingerprint(path, source)}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # as when it runs as a script, it can import its neighbours
        try:
            exec(compile(importlib.util.decode_source(source), path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            if isinstance(error, AntiphaseError):
                raise
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            where = f"{path.name}:{lines[-1]}" if lines else path.name
            raise AntiphaseError(f"{where}: {type(error).__name__}: {error}") from error
    return sys.modules[name]
