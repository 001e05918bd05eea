"""Five algorithms as a researcher writes them compile and export unchanged, and equal plain loops."""

import itertools

import numpy as np
import pytest
from c_tools import needs
from numpy.testing import assert_allclose
from support import noise

from antiphase.graphs import export
from antiphase.runtime import Array, Block, Complex, Frame, Matrix, Sample, Vector, state

MICS, SPEAKERS, TAPS, PATH, SAMPLES = 3, 2, 5, 4, 40
G = noise((MICS, SPEAKERS, PATH), 1, 1)
X, E = noise(SAMPLES, 2, 1), noise((SAMPLES, MICS), 3, 1)


def past(signal, n):
    return signal[n] if n >= 0 else 0.0


def filtered(m, speaker, n):
    return sum(G[m, speaker, j] * past(X, n - j) for j in range(PATH))


class FilteredReference(Block):
    w: Array = state(np.zeros((SPEAKERS, TAPS)))
    x: Array = state(np.zeros(TAPS))
    xf: Array = state(np.zeros((MICS, SPEAKERS, TAPS)))

    def hear(self, x):
        self.x = np.r_[x, self.x[:-1]]
        self.xf = np.concatenate([(G @ self.x[:PATH])[..., None], self.xf[..., :-1]], axis=2)


class Diffusion(FilteredReference):
    """Each microphone's node adapts its own copy of all filters, and then averages with its neighbours."""

    nodes: Array = state(np.zeros((MICS, SPEAKERS, TAPS)))
    links = np.array([[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]])

    def output(self, x: Sample) -> Vector:
        self.hear(x)
        return self.nodes.mean(axis=0) @ self.x

    def update(self, e: Vector) -> None:
        power = np.sum(self.xf**2, axis=(1, 2), keepdims=True) + 0.1
        self.nodes = np.tensordot(self.links, self.nodes + 0.2 * e[:, None, None] * self.xf / power, axes=1)


def diffusion():
    nodes, y = np.zeros((MICS, SPEAKERS, TAPS)), np.zeros((SAMPLES, SPEAKERS))
    for n in range(SAMPLES):
        adapted, places = nodes.copy(), list(itertools.product(range(SPEAKERS), range(TAPS)))
        for m in range(MICS):
            power = 0.1 + sum(filtered(m, s, n - k) ** 2 for s, k in places)
            for s, k in places:
                y[n, s] += nodes[m, s, k] * past(X, n - k) / MICS
                adapted[m, s, k] += 0.2 * E[n, m] * filtered(m, s, n - k) / power
        nodes = np.array([sum(Diffusion.links[m, j] * adapted[j] for j in range(MICS)) for m in range(MICS)])
    return y


class KernelInterpolation(FilteredReference):
    """The errors are weighed by the inverse of a sinc kernel between the microphones."""

    places = np.array([[0, 0], [0.3, 0], [0.1, 0.4]])

    def output(self, x: Sample) -> Vector:
        self.hear(x)
        return np.inner(self.w, self.x)

    def update(self, e: Vector) -> None:
        distances = np.linalg.norm(self.places[:, None] - self.places[None], axis=-1)
        lower = np.linalg.cholesky(np.sinc(2 * distances) + 0.1 * np.eye(len(e)))
        self.w += 0.01 * np.einsum("m,mlk->lk", np.linalg.solve(lower.T, np.linalg.solve(lower, e)), self.xf)


def kernel_interpolation():
    places = KernelInterpolation.places
    kernel = [[np.sinc(2 * np.hypot(*(a - c))) for a in places] for c in places] + 0.1 * np.eye(MICS)
    return fxlms(lambda n, y: (np.linalg.inv(kernel) @ E[n], 0.0))


def fxlms(errors_and_penalty):
    w, y = np.zeros((SPEAKERS, TAPS)), np.zeros((SAMPLES, SPEAKERS))
    for n in range(SAMPLES):
        y[n] = [sum(w[s, k] * past(X, n - k) for k in range(TAPS)) for s in range(SPEAKERS)]
        errors, penalty = errors_and_penalty(n, y)
        for s, k in itertools.product(range(SPEAKERS), range(TAPS)):
            gradient = sum(errors[m] * filtered(m, s, n - k) for m in range(MICS))
            w[s, k] += 0.01 * (gradient - np.broadcast_to(penalty, SPEAKERS)[s] * y[n, s] * past(X, n - k))
    return y


class MinimumOutputVariance(FilteredReference):
    """Each loudspeaker's penalty rises with the variance of its recent drive."""

    drives: Array = state(np.zeros((SPEAKERS, 6)))

    def output(self, x: Sample) -> Vector:
        self.hear(x)
        self.drives = np.hstack([(self.w @ self.x)[:, None], self.drives[:, :-1]])
        return self.drives[:, 0]

    def update(self, e: Vector) -> None:
        penalty = np.interp(self.drives.var(axis=1, ddof=1), [0, 0.05], [0.0, 3.0])
        self.w += 0.01 * ((e[:, None, None] * self.xf).sum(0) - np.outer(penalty * self.drives[:, 0], self.x))


def minimum_output_variance():
    def penalty(n, y, s):
        recent = [past(y[:, s], n - k) for k in range(6)]
        return min(60 * sum((one - sum(recent) / 6) ** 2 for one in recent) / 5, 3)

    return fxlms(lambda n, y: (E[n], [penalty(n, y, s) for s in range(SPEAKERS)]))


FRAMES, HEARD = noise((10, SPEAKERS, 8), 4, 1), noise((10, 4), 5, 1)


class FrequencyDomainKalman(Block):
    """In each bin, a Kalman filter for the paths from all loudspeakers to one microphone."""

    H: Array = state(np.zeros((5, SPEAKERS), complex))
    P: Array = state(np.tile(np.eye(SPEAKERS, dtype=complex), (5, 1, 1)))

    def output(self, x: Frame[Matrix], d: Frame[Vector]) -> Complex[Matrix]:
        spectra = np.fft.rfft(x, axis=1).T
        error = np.fft.rfft(np.pad(d - np.fft.irfft(np.sum(spectra * self.H, axis=1))[4:], (4, 0)))
        spread = (self.P @ spectra.conj()[:, :, None])[:, :, 0]
        gain = spread / (np.einsum("kl,kl->k", spectra, spread).real + 0.5 + np.finfo(float).eps)[:, None]
        self.H += gain * error[:, None]
        self.P = self.P - 0.5 * np.einsum("ka,kb,kbc->kac", gain, spectra, self.P) + 1e-3 * np.eye(SPEAKERS)
        return self.H


def frequency_domain_kalman():
    H, P, found = np.zeros((5, SPEAKERS), complex), [np.eye(SPEAKERS)] * 5, []
    for x, d in zip(FRAMES, HEARD, strict=True):
        rows = np.array([np.fft.rfft(row) for row in x]).T
        error = np.fft.rfft([0, 0, 0, 0, *(d - np.fft.irfft([rows[k] @ H[k] for k in range(5)])[4:])])
        for k, row in enumerate(rows):
            gain = P[k] @ row.conj() / ((row @ P[k] @ row.conj()).real + 0.5)
            H[k], P[k] = H[k] + gain * error[k], P[k] - 0.5 * np.outer(gain, row) @ P[k] + 1e-3 * np.eye(SPEAKERS)
        found.append(H.copy())
    return found


PROBES = noise((SAMPLES, SPEAKERS), 6, 1)


class OnlinePaths(Block):
    """NLMS from each loudspeaker's probe to each microphone, with the worst of the errors cut back."""

    paths: Array = state(np.zeros((MICS, SPEAKERS, PATH)))
    probes: Array = state(np.zeros((SPEAKERS, PATH)))

    def output(self, probe: Vector, e: Vector) -> Matrix:
        self.probes = np.roll(self.probes, 1, axis=1)
        self.probes[:, 0] = probe
        errors = e - np.einsum("mlk,lk->m", self.paths, self.probes)
        errors[np.abs(errors) > np.percentile(np.abs(errors), 75)] *= 0.5
        self.paths += 0.3 * errors.reshape(-1, 1, 1) * self.probes / (np.linalg.norm(self.probes) ** 2 + 1e-3)
        return np.linalg.norm(self.paths, axis=2)


def online_paths():
    paths, found, places = np.zeros((MICS, SPEAKERS, PATH)), [], list(itertools.product(range(SPEAKERS), range(PATH)))
    for n in range(SAMPLES):
        heard = {(s, k): past(PROBES[:, s], n - k) for s, k in places}
        errors = [E[n, m] - sum(paths[m][place] * heard[place] for place in places) for m in range(MICS)]
        errors[np.argmax(np.abs(errors))] *= 0.5
        for m, place in itertools.product(range(MICS), places):
            paths[m][place] += 0.3 * errors[m] * heard[place] / (sum(one**2 for one in heard.values()) + 1e-3)
        found.append(np.sqrt((paths**2).sum(axis=2)))
    return found


CASES = [
    (Diffusion, diffusion, {"x": X, "e": E}),
    (KernelInterpolation, kernel_interpolation, {"x": X, "e": E}),
    (MinimumOutputVariance, minimum_output_variance, {"x": X, "e": E}),
    (FrequencyDomainKalman, frequency_domain_kalman, {"x": FRAMES, "d": HEARD}),
    (OnlinePaths, online_paths, {"probe": PROBES, "e": E}),
]


@needs("gcc")
@pytest.mark.parametrize(("kind", "loops", "inputs"), CASES, ids=[case[0].__name__ for case in CASES])
def test_it_equals_plain_loops_in_every_engine(kind, loops, inputs, tmp_path):
    in_c = export(kind(), tmp_path, precision="float64", inputs=inputs).block
    for found in (kind().process(**inputs, engine="python"), kind().process(**inputs), in_c.process(**inputs)):
        assert_allclose(found, loops(), rtol=1e-9, atol=1e-12)
