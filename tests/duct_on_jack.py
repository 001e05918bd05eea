"""A duct as a JACK client, which PortAudio shows as a sound card. Its inputs drive loudspeakers.

``python duct_on_jack.py FOLDER LEAD NOISE CHANNELS FEEDBACK`` plays until its standard input closes. Each line there
names a fault. It then saves what its error microphones heard, with and without the loudspeakers, and the drive.
"""

import sys

import jack
import numpy as np
import scipy

folder, lead, kind, channels, feedback = sys.argv[1], int(sys.argv[2]), sys.argv[3], *map(float, sys.argv[4:])
client, channels, random = jack.Client("duct", no_start_server=True), int(channels), np.random.default_rng(0)
fs, block, seconds = client.samplerate, client.blocksize, 150
speakers = [client.inports.register(f"speaker{k}") for k in range(channels)]
microphones = [client.outports.register(f"microphone{k}") for k in range(2 * channels)]


def ringing(delay, gain=1.0):
    taps = scipy.signal.lfilter(*scipy.signal.butter(2, [60, 3000], "band", fs=fs), [1, 0.4, -0.2, *[0] * 253])
    return np.pad(gain * (taps + 0.2 * np.roll(taps, random.integers(10, 40))), (delay, 400 - delay))


x = scipy.signal.lfilter(
    *scipy.signal.butter(2, [150, 1200], "band", fs=fs), random.normal(0, 0.12, (channels, fs * seconds))
)
x = 0.1 * np.sin(2 * np.pi * 210 * np.arange(fs * seconds) / fs)[None] if kind == "tone" else x
mixing = 0.6 * np.eye(channels) + 0.3
d = np.array(
    [
        sum(scipy.signal.oaconvolve(ringing(lead, gain), one)[: len(one)] for gain, one in zip(row, x, strict=True))
        for row in mixing
    ]
)
d += random.normal(0, 1e-3, d.shape)  # the flow's own noise, which no reference hears
secondary = np.array([[ringing(12, gain)[:320] for gain in row] for row in mixing])
hiss = random.normal(0, 1e-4, (2 * channels, fs * seconds))
sent, e, faults, now = np.zeros((channels, 1000 + fs * seconds)), np.zeros_like(d), set(), 0


@client.set_process_callback
def process(frames):
    global now
    if now + frames > d.shape[1]:
        return
    part, end = slice(now, now + frames), 1000 + now + frames
    sent[:, end - frames : end] = [port.get_array() for port in speakers]
    end -= 37 * ("late" in faults)
    past = (-1 if "flip" in faults else 1) * sent[:, end - frames - 319 : end]
    e[:, part] = d[:, part] + [
        sum(np.convolve(*pair, "valid") for pair in zip(past, row, strict=True)) for row in secondary
    ]
    earlier = np.maximum(np.arange(now, now + frames) - 48, 0)  # the loudspeaker's sound also runs upstream
    heard = np.vstack([x[:, part] + feedback * (e[:, earlier] - d[:, earlier]), e[:, part]]) + hiss[:, part]
    heard[-1] *= "unplug" not in faults
    for port, sound in zip(microphones, heard, strict=True):
        port.get_array()[:] = sound
    now += frames


with client:
    print("ready", flush=True)
    faults.update(line.strip() for line in sys.stdin)
    np.savez(f"{folder}/heard.npz", d=d[:, :now].T, e=e[:, :now].T, y=sent[:, 1000 : 1000 + now].T)
