"""A starting filter for an earbud's FxNLMS, learned on some generated ears and scored on others."""

import numpy as np
import scipy

from antiphase import blocks as b
from antiphase.graphs import train
from antiphase.studies import compare

FS, TAPS, SECONDS = 16_000, 64, 0.25


def ear(seed):
    """A looser fit lets more noise in, and loses more of the loudspeaker's bass."""
    random, impulse = np.random.default_rng(seed), scipy.signal.unit_impulse(96)
    leak, ringing = 10 ** random.uniform(-0.4, 0.4), random.uniform(2500, 3500)
    canal = impulse + scipy.signal.lfilter(*scipy.signal.iirpeak(ringing, 3, fs=FS), impulse)
    primary = scipy.signal.lfilter(*scipy.signal.butter(1, 400 * leak, fs=FS), canal)
    secondary = scipy.signal.lfilter(*scipy.signal.butter(1, 100 * leak, "highpass", fs=FS), canal)
    return b.Plant(np.pad(primary, (8, 0)), random.uniform(0.8, 1.2) * np.pad(secondary, (2, 0)), FS, snr_db=50)


seen, unseen, noises = (
    [ear(k) for k in range(8)],
    [ear(k) for k in range(100, 112)],
    b.generated_noises(FS, 16, 2, seed=1),
)
mean = np.mean([train("wiener", noises, plant, taps=TAPS).arrays["weights"] for plant in seen], axis=0)


def starting_from(weights):
    return lambda model: b.FxNLMS(model, TAPS, step=0.02, initial=weights)


options = {"learn": ["initial"], "seconds": SECONDS, "steps": 300, "batch": 4, "rate": 0.002}
model = train(starting_from(mean), noises, seen, **options)

systems = {"learned": starting_from(mean), "from the mean": starting_from(mean), "from zero": starting_from(0 * mean)}
comparison = compare(systems, b.AirConditioner(), unseen, seconds=SECONDS, models={"learned": model})

if __name__ == "__main__":
    print(comparison.markdown(["system", "taps", "whole_run_db", "nmse_db", "wiener_db"]))
