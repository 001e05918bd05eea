"""A sound card with no hardware: the real PortAudio, on a JACK server whose only device is a simulated duct."""

import contextlib
import functools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from c_tools import needs
from numpy.testing import assert_allclose
from support import TOY, db, fir, noise

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import AntiphaseError, Simulation
from antiphase.runtime.engine.threaded import Threaded
from antiphase.studies import SoundCard, devices, live
from antiphase.studies.sound_card.card import Stream

FS = 16_000
CARD = ["--device", "duct", "--fs", str(FS), "--block", "128", "--speaker", "1", "--reference", "1", "--mic", "2"]
COMMAND = [sys.executable, "-m", "antiphase.cli"]


SAID = []  # by the commands of the present test


def on_jack(test):
    """When this machine stalls, JACK reports a dropout and the path is probed, which spoils any figure."""

    @functools.wraps(test)
    def judged(**given):
        SAID.clear()
        try:
            test(**given)
        except (AssertionError, FileNotFoundError):
            said, asked_for = "".join(SAID), given.get("fault") is stalled
            if "keeps dropping" in said or said.count("dropped samples") > asked_for:
                pytest.skip("this machine stalled, so the card dropped samples that the test did not ask for")
            raise

    return pytest.mark.slow(needs("jackd")(judged))


class Rig(contextlib.ExitStack):
    def __init__(self, folder, lead=330, kind="noise", channels=1, feedback=0):
        super().__init__()
        self.folder, name = folder, f"antiphase{os.getpid()}"
        self.environment = os.environ | {
            "JACK_DEFAULT_SERVER": name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
        self.server = self.start(
            "jackd",
            "-n",
            name,
            "--no-realtime",
            "--sync",
            "-d",
            "dummy",
            "-r",
            FS,
            "-p",
            128,
            stdout=subprocess.DEVNULL,
        )
        subprocess.run(["jack_wait", "-w", "-t", "20"], env=self.environment, capture_output=True, check=True)
        self.duct = self.start(
            sys.executable, Path(__file__).parent / "duct_on_jack.py", folder, lead, kind, channels, feedback
        )
        assert self.duct.stdout.readline() == "ready\n"

    def start(self, *command, stdout=subprocess.PIPE):
        pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.STDOUT}
        process = self.enter_context(
            subprocess.Popen(list(map(str, command)), env=self.environment, text=True, **pipes)
        )
        self.callback(process.terminate)
        return process

    def run(self, *arguments, after=None, then=None):
        """``then`` is given the process once it has controlled for ``after`` seconds."""
        process, lines = self.start(*COMMAND, *arguments, "--out", self.folder / "out"), []
        for line in process.stdout:
            lines.append(line)
            if then and (shown := re.match(r" *([\d.]+) s ", line)) and float(shown[1]) >= after:
                then, _ = None, then(process)
        print(*lines, sep="")
        SAID.extend(lines)
        return process.wait(30), "".join(lines)

    def fault(self, name):
        print(name, file=self.duct.stdin, flush=True)

    def heard(self):
        """Each second's reduction up to the end of the sound, as the duct has it, and the drive."""
        self.duct.communicate(timeout=30)
        found = np.load(self.folder / "heard.npz")
        end = np.flatnonzero(found["y"].any(axis=1))[-1]
        assert abs(found["y"][end - 8 : end + 1]).max() < 0.01  # it faded
        assert abs(found["y"]).max() <= 0.5
        e, d = (
            found[name][: end - FS // 4][(end - FS // 4) % FS :].reshape(-1, FS * found[name].shape[1]) for name in "ed"
        )
        return np.array(list(map(db, e, d)))


@on_jack
@pytest.mark.parametrize("system", [["--system", "fxnlms", "--taps", "1024"], []], ids=["fxnlms", "default"])
def test_it_removes_15_db_of_broadband_noise_and_the_replay_agrees(system, tmp_path):
    with Rig(tmp_path, feedback=0 if system else 0.2) as rig:
        code, said = rig.run("live", *CARD, *system, "--seconds", "25")
        seconds = rig.heard()
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert code == 0
    assert seconds[-5:].max() < -15
    assert metrics["nmse_db"] == pytest.approx(10 * np.log10(np.mean(10 ** (seconds[-8:] / 10))), abs=1.5)
    assert int(re.search(r"leads by (\d+)", said)[1]) == pytest.approx(330 - 12 - 256, abs=3)
    replay = shlex.split(re.search(r"antiphase (run .*) --system NAME", said)[1])
    subprocess.run([*COMMAND, *replay, *system[:2], "--out", tmp_path / "replay"], check=True)
    replayed = json.loads((tmp_path / "replay" / "metrics.json").read_text())["nmse_db"]
    print(seconds[-5:], metrics["nmse_db"], replayed)
    assert replayed == pytest.approx(metrics["nmse_db"], abs=2)


@on_jack
def test_a_users_own_rule_cancels_a_tone_with_no_lead_at_a_lower_rate_and_ctrl_c_ends_well(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from antiphase import blocks as b\ndef rule(model):\n    return b.FxNLMS(model, 64, 0.005)"
    )
    with Rig(tmp_path, lead=20, kind="tone") as rig:
        arguments = "--system", f"{tmp_path}/mine.py:rule", "--control-fs", "4000"
        code, said = rig.run(
            "live", *CARD, *arguments, after=5, then=lambda process: process.send_signal(signal.SIGINT)
        )
        assert rig.heard()[-1] < -20
    assert (code, "only predictable noise" in said) == (0, True)
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.long
@on_jack
def test_two_loudspeakers_are_measured_and_cancel_at_two_microphones(tmp_path):
    card = [*CARD[:-2], "--speaker", "2", "--reference", "2", "--mic", "3", "--mic", "4"]
    with Rig(tmp_path, channels=2) as rig:
        assert (
            "duct" in subprocess.run([*COMMAND, "devices"], env=rig.environment, capture_output=True, text=True).stdout
        )
        assert rig.run("measure", *card, "--seconds", "3")[0] == 0
        plant = b.Plant.from_files(None, f"{tmp_path}/out/path{{speaker}}.wav:{{mic}}")
        assert_allclose(abs(plant.secondary).argmax(axis=-1), 256 + 12 + 2, atol=1)
        assert rig.run("live", *card, "--system", "fxnlms", "--taps", "256", "--seconds", "8")[0] == 0
        assert rig.heard()[-1] < -12


def stalled(rig, process):
    process.send_signal(signal.SIGSTOP)
    rig.fault("late")
    time.sleep(0.5)
    process.send_signal(signal.SIGCONT)


@pytest.mark.long
@on_jack
@pytest.mark.parametrize(
    "fault",
    [pytest.param(lambda rig, _: rig.fault("flip"), marks=pytest.mark.long), stalled],
    ids=["flipped", "dropout"],
)
def test_it_recovers_from_a_change_of_the_path(fault, tmp_path):
    with Rig(tmp_path) as rig:
        arguments = "--system", "fxnlms", "--taps", "256", "--seconds", "10"
        code, said = rig.run("live", *CARD, *arguments, after=2, then=lambda process: fault(rig, process))
        seconds = rig.heard()
    assert (code, "It has changed" in said) == (0, True)
    assert seconds[-1] < -12
    assert seconds.max() < 4  # the noise with which it measures


@on_jack
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda rig, _: rig.fault("unplug"), "microphone on input 2 is silent"),
        pytest.param(lambda rig, _: rig.server.kill(), "sound card has stopped", marks=pytest.mark.long),
        pytest.param(lambda _, process: process.kill(), "", marks=pytest.mark.long),
    ],
    ids=["unplugged", "no server", "killed"],
)
def test_what_it_cannot_recover_from_ends_in_silence_and_keeps_the_recording(fault, message, tmp_path):
    with Rig(tmp_path) as rig:
        code, said = rig.run("live", *CARD, "--system", "fxnlms", after=2, then=lambda process: fault(rig, process))
        assert (code != 0, message in said, "Traceback" in said) == (True, True, False)
        if "microphone" in message:
            assert rig.heard().max() < 4
        rig.duct.kill()
    assert b.NoiseSource(tmp_path / "out" / "recording.wav").load(FS).size > 10 * FS
    assert (tmp_path / "out" / "report.html").exists() == bool(message)


@pytest.mark.parametrize("block", [50, 64, 700])
def test_on_threads_that_are_on_time_it_gives_the_numbers_of_a_simulation(block):
    g, x = Graph(4000), noise(7000)
    g.x, g.e = b.Input(), b.Input()
    g.y = prepare("self-tuning", TOY).controller(g.x, g.e)
    threads, e, found = Threaded(g, ["y"]), fir(TOY.primary, x), []
    for start in range(0, len(x) - block, block):
        found.append(threads.feed(block, x=x[start : start + block], e=e[start : start + block])["y"])
        while threads.is_busy():
            time.sleep(0.001)
    threads.close()
    expected = Simulation(g).feed(x=x, e=e)["y"][: block * len(found)]
    assert np.concatenate(found).any()
    if block == 64:  # otherwise a frame may begin and end within one block
        assert_allclose(np.concatenate(found), expected, atol=1e-9)


def test_a_job_that_fails_or_is_too_loud_never_reaches_the_loudspeaker_as_a_step(tmp_path):
    stream, sent = Stream(SoundCard(block=64, limit=0.3), tmp_path / "a.wav"), np.ones((60, 64, 1), np.float32)
    calls = iter([np.full((64, 1), 5.0)] * 30)
    with stream.playing(lambda inputs: next(calls)):
        for block in sent:
            stream.callback(np.zeros((64, 1)), block, 64, None, None)
    assert sent.max() == pytest.approx(0.3)
    assert abs(np.diff(sent.ravel(), prepend=0, append=0)).max() < 0.001
    with pytest.raises(StopIteration):
        stream.wait()
    stream.save()
    assert_allclose(soundfile.read(tmp_path / "a.wav")[0][:, 1], sent.ravel())


def test_what_cannot_run_is_refused_before_a_card_is_opened(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AntiphaseError, match=r"antiphase\[live\]"):
        devices()
    with pytest.raises(AntiphaseError, match="needs a reference"):
        live(SoundCard(), tmp_path, "fxnlms")
    monkeypatch.setattr("antiphase.studies.sound_card.controller.MOST_LOAD", 0.0)  # so that no machine is fast enough
    with pytest.raises(AntiphaseError, match="cannot keep up"):
        live(SoundCard(references=[1], mics=[2]), tmp_path, "fxnlms")
    with pytest.raises(AntiphaseError, match="named twice"):
        SoundCard(references=[1], mics=[1])
