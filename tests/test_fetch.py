"""Downloading, from a server on loopback."""

import functools
import http.server
import subprocess
import threading

import pytest

from antiphase.runtime import AntiphaseError
from antiphase.studies import fetch_noisex


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "babble.wav").write_bytes(b"many voices")
    (tmp_path / "pink.wav").write_bytes(b"tampered with")
    blob = subprocess.check_output(["git", "hash-object", tmp_path / "babble.wav"], text=True).strip()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        blobs = dict.fromkeys(("babble", "pink", "white"), blob)
        yield functools.partial(
            fetch_noisex, tmp_path / "data", mirror=f"http://127.0.0.1:{server.server_port}", blobs=blobs
        )
        server.shutdown()


def test_it_states_the_terms_verifies_and_never_overwrites(fetch, capsys):
    file = fetch(["babble"]) / "babble.wav"
    assert file.read_bytes() == b"many voices"
    assert "not for commercial use" in capsys.readouterr().out
    file.write_bytes(b"my own")
    fetch(["babble"])
    assert file.read_bytes() == b"my own"
    assert "not the published file" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "reason"), [("pink", "checksum differs"), ("white", "could not be downloaded"), ("pnik", "'pink'")]
)
def test_a_bad_download_is_not_kept(name, reason, fetch, tmp_path):
    with pytest.raises(AntiphaseError, match=reason):
        fetch([name])
    assert not list(tmp_path.glob("data/**/*.wav"))


def test_a_mirror_that_is_no_address_is_explained(fetch):
    with pytest.raises(AntiphaseError, match="could not be downloaded .*unknown url type"):
        fetch(["babble"], mirror="recordings")
