"""The NOISEX-92 recordings: downloading them on request, and finding them."""

from __future__ import annotations

import hashlib
import http.client
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import platformdirs

from ..runtime import AntiphaseError, require
from ..runtime.errors import suggestion
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike, write_whole

TERMS = (
    "NOISEX-92 was recorded by TNO (1990). No open licence is known for it, and its mirror offers it for research and "
    "study only, not for commercial use. Do not pass it on."
)
# Each file is known by its git blob id, from the mirror's own tree.
BLOBS = {
    "babble": "b6b11ac0819ada0ee4ae13c3f1d574268a6d7264",
    "buccaneer1": "a4365a5079f69dbe3fce5184507cba671b1ae227",
    "buccaneer2": "b4bd3e1daef01f486d40bea79d3ae1c80b69c66c",
    "destroyerengine": "30a0325384bd048e803de6dff0ac11861705c89b",
    "destroyerops": "bbfce58552fb662b44fb3a19ef6c9eeba06c4338",
    "f16": "ac20d2d2c07719679ecc628094f3240b67bbd831",
    "factory1": "10c8ab6d1ccdc1b71b342be588b2dd5dc2494a82",
    "factory2": "03952120ade3844628e72577e92644594efa2cc6",
    "hfchannel": "0d79666dbcbf96bb3493c34981b44b4420ba71ec",
    "leopard": "f08449537ea828390123540c6d9362cb926617dc",
    "m109": "e094c9c2805aacfb214a7b65b71e46854a97b50d",
    "machinegun": "972087b8b482f0f7d420c591605130631030fafe",
    "pink": "4173481af08b8ee911dc1e3a232fd31dd5288a35",
    "volvo": "28b14fde6bed101e2026aa41b8f31686df918549",
    "white": "d63cb0fa6384193d32509c3e546f7e69f3d30878",
}
MIRROR = "https://raw.githubusercontent.com/speechdnn/Noises/ea0eae0c5f43435a43ddc5fe72510767e7b04186/NoiseX-92"
TIMEOUT_SECONDS = 30
TEN = ("babble", "buccaneer1", "factory1", "factory2", "leopard", "m109", "machinegun", "pink", "volvo", "white")


def data_folder() -> Path:
    """Where ``fetch`` puts recordings, and ``reproduce`` looks for them, unless told otherwise."""
    return Path(platformdirs.user_data_dir("antiphase"))


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def fetch_noisex(
    data: PathLike | None = None,
    names: Iterable[str] = (),
    *,
    mirror: str = MIRROR,
    blobs: Mapping[str, str] = BLOBS,
    announce: Callable[[str], None] = print,
) -> Path:
    """Download the set, or some of it, into ``data/noisex``. Each file is verified before it is put in place."""
    folder, names = Path(data or data_folder()) / "noisex", list(names) or list(blobs)
    for name in sorted(set(names) - set(blobs)):
        raise AntiphaseError(f"NOISEX-92 has no noise '{name}'.{suggestion(name, blobs)}")
    announce(TERMS)
    with progress_bar("Downloading", len(names)) as report:
        for done, name in enumerate(names, 1):
            path, address = folder / f"{name}.wav", f"{mirror.rstrip('/')}/{name}.wav"
            if path.exists():
                same = blob_id(path.read_bytes()) == blobs[name]
                announce(
                    f"{path.name}: already here"
                    + ("." if same else ", but not the published file. It is left as it is.")
                )
                continue
            write_whole(path, _verified(address, blobs[name]))
            announce(f"{path.name}: downloaded and verified ({done} of {len(names)}).")
            report(done)
    return folder


def _verified(address: str, blob: str) -> bytes:
    try:
        with urllib.request.urlopen(address, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise AntiphaseError(
            f"{address} could not be downloaded ({getattr(error, 'reason', error)}). Try --mirror, or use your own "
            "copy with --data."
        ) from None
    require(blob_id(content) == blob, f"{address} is not the published file: its checksum differs. It was not kept.")
    return content
