"""Gradients through compiled loops, against finite differences of plain simulations."""

import os
import random as plain_random
import sys
import warnings

import bodies
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import TOY, S, noise, some_in_ci
from usage import BLOCKS, used

from antiphase import blocks as b
from antiphase.graphs import Differentiable, Graph, replace, system, train
from antiphase.runtime import AntiphaseError, Array, Block, PythonBlock, Sample, Wiring, simulate, state
from antiphase.runtime.gradients import sweeps
from antiphase.studies import evaluate

SEED = int(os.environ.get("ANTIPHASE_SEED", "0"))


def slopes(graph, name, signal="e", samples=400, reach=1e-6, engine="numba", is_float32=False):
    """Along a random direction: by the adjoint, and by central differences.

    In float32 those would be rounding, so there they are of the adjoint's own run in float64, which is checked first.
    """
    loop, random = Differentiable(graph, [name]), np.random.default_rng(SEED)
    found, value = loop(samples=samples)[signal], loop.learned[name].detach().numpy().copy()
    weights, direction = random.standard_normal(found.shape), random.standard_normal(value.shape)

    def loss(values):
        return np.real((1 + 0.5j) * weights * values).sum()

    def moved(by):
        if is_float32 and by:
            loop.learned[name].data = torch.tensor(value + by * direction)
            return loop(samples=samples)[signal].detach().numpy()
        changed = replace(graph, {name: (value + by * direction)[()]})
        return simulate(changed, samples=samples, record=signal, engine=engine)[signal]

    assert_allclose(found.detach().numpy(), moved(0.0), rtol=1e-5, atol=1e-6)
    ((1 + 0.5j) * torch.tensor(weights) * found).real.sum().backward()
    return float((loop.learned[name].grad.numpy() * direction).sum()), (loss(moved(reach)) - loss(moved(-reach))) / (
        2 * reach
    )


@pytest.mark.parametrize("name", ["y.step", "y.initial", "y.leak", "y.model"])
def test_fxlms_has_the_gradients_of_finite_differences_across_checkpoints(name, monkeypatch):
    monkeypatch.setattr(sweeps, "SHORTEST_STRETCH", 500)
    rule = b.FxLMS(S, 8, 0.3, leak=0.999, initial=np.linspace(0, 0.1, 8))
    found, expected = slopes(system(rule, noise(400), TOY.but(snr_db=30, speaker_eta2=1.0)), name)
    assert found == pytest.approx(expected, rel=1e-6)


def through_a_block(cls, folder):
    """All that the block reads is scaled by one learned gain."""
    g = used(cls, folder)
    scaled = g._changed({})
    scaled.scale = b.Gain(0.9)(b.WhiteNoise(0.1, 5))
    return replace(scaled, {"x": scaled.scale[0], "e": 0.5 * scaled.scale[1], "v": scaled.scale[2:]})


def block_outcome(cls, folder):
    try:
        found, expected = slopes(
            through_a_block(cls, folder),
            "scale.gain",
            "y",
            200,
            engine="python",
            is_float32=cls.__module__.endswith("layers"),
        )
    except AntiphaseError as error:
        return f"refused: {error}"
    except RuntimeError as error:
        if "does not require grad" not in str(error) and "element 0" not in str(error):
            raise
        return "not reached"
    return "right" if found == pytest.approx(expected, rel=1e-6, abs=1e-7) else f"WRONG: {found} for {expected}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls", some_in_ci([b.Biquads, b.DCBlocker, b.FxNLMS, b.Spectrum, b.RLSFilter, b.AtRate, b.Dense], 3)
)
def test_a_built_in_block_has_the_gradient_of_finite_differences(cls, tmp_path):
    assert block_outcome(cls, tmp_path) == "right"


def body_outcome(body):
    """One that has a step or a corner at the given numbers, or is not finite there, cannot be judged."""
    shape = bodies.in_numpy(body).shape[1:]
    place = f"[:].reshape({shape})[...]" if shape else "[0]"
    source = bodies._function(0, body) + bodies.BLOCK.replace(
        "CALLS", f"        self.result{place} = f0({bodies.ARGUMENTS})"
    )
    scope = bodies.loaded(source.replace("SIZE", str(int(np.prod(shape)))), f"body{abs(hash(body))}.py")
    rows = bodies.GIVEN + np.random.default_rng(SEED).uniform(0.01, 0.05, bodies.GIVEN.shape)
    g = Graph(4000)
    g.row = b.Gain(1.0)(b.NoiseSource(rows))
    g.y = scope["Body"]()(g.row)
    try:
        with warnings.catch_warnings(action="ignore"):
            found, expected = slopes(g, "row.gain", "y", len(rows), engine="python")
    except AntiphaseError as error:
        return f"refused: {error}"
    is_right = found == pytest.approx(expected, rel=1e-6, abs=1e-6)
    return "right" if is_right else f"WRONG: {found} for {expected}"


def smooth_bodies(count, seed):
    random, found = plain_random.Random(seed), []
    while len(found) < count:
        body = bodies.generated(random)
        values = bodies.in_numpy(body)
        if "float32" not in body and np.isfinite(values).all() and 0 < abs(values).max(initial=0) < 1e4:
            found.append(body)
    return found


@pytest.mark.slow
def test_generated_bodies_have_the_gradients_of_finite_differences():
    outcomes = {body: body_outcome(body) for body in ["np.linalg.lstsq(M, z[:2])[0] * x", *smooth_bodies(3, SEED)]}
    assert not {body: said for body, said in outcomes.items() if said.startswith("WRONG")}
    assert "right" in outcomes.values()


class Winding(Block):
    """Every way of leaving a loop."""

    gain: float
    memory: float = state(0.3)

    def output(self, x: Sample) -> Sample:
        total, k = self.memory, 0
        while True:
            k += 1
            if k == 2:
                continue
            for j in range(k, 0, -1):
                total = np.sin(total * self.gain + j * x)
                if total > 0.9:
                    return total * x
                if total < -0.3:
                    break
            if k > 3:
                break
        self.memory = total
        return total * total


def test_a_users_block_with_branches_and_a_first_value():
    g = Graph(TOY.fs)
    g.e = Winding(1.3)(b.WhiteNoise(0.3)() + 0.2 * b.Delay(1)(g.e))
    found, expected = slopes(g, "e.gain", samples=60, reach=1e-7, engine="python")
    assert found == pytest.approx(expected, rel=1e-6)
    loop = Differentiable(g, ["e.memory"])
    loop(samples=3)["e"].sum().backward()
    with torch.no_grad():
        before = loop(samples=3)["e"].sum()
        loop.learned["e.memory"] += 1e-7
        assert float(loop(samples=3)["e"].sum() - before) / 1e-7 == pytest.approx(
            float(loop.learned["e.memory"].grad), rel=1e-4
        )


class Stepper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.3, 0.5], dtype=torch.float64))

    def forward(self, spectra, state=None):
        moved = self.gain[0] * spectra[0, 0].conj() * spectra[0, 1] + (0 if state is None else self.gain[1] * state)
        return moved[None, None], moved


class Learning(Wiring):
    model: Array
    net: object

    def wire(self, g, x, e):
        spectra = (np.fft.rfft(b.FrameBuffer(8)(signal)) for signal in (b.FIR(self.model)(x), e))
        g.w = b.Register((8,), 8)(g.w) + np.fft.irfft(b.Torch(self.net)(*spectra))
        return b.VariableFIR()(x, g.w)


@pytest.mark.long
@pytest.mark.parametrize("is_in_loop", [True, False])
def test_a_networks_weights_are_learned_and_pieces_carry_its_state(is_in_loop, monkeypatch):
    monkeypatch.setattr(sweeps, "SHORTEST_STRETCH", 2000)
    net = Stepper() if is_in_loop else torch.nn.Conv1d(1, 1, 4).double()
    graph = system(Learning(S, net) if is_in_loop else b.Torch(net, memory=3), noise(200), TOY)
    loop, weight = Differentiable(graph), next(net.parameters())
    whole = loop()["e"]
    whole.square().sum().backward()
    assert_allclose(torch.cat([piece["e"] for piece in loop.pieces(0.0031)]).detach(), whole.detach(), atol=1e-12)
    losses = []
    for by in (1e-6, -2e-6):
        weight.data += by
        losses.append(np.square(simulate(graph)["e"]).sum())
    assert float(weight.grad.sum()) == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6)


class Opaque(PythonBlock):
    def output(self, x: Sample) -> Sample:
        return float(str(x))


@pytest.mark.parametrize(
    ("onward", "learn", "message"),
    [
        (lambda x: Opaque()(x), "a.gain", r"test_gradients.py:\d+: .*has no gradient"),
        (lambda x: b.ToFixed(16)(x) * 1.0, "a.gain", r"test_gradients.py:\d+: .*fixed point has no gradient"),
        (lambda x: b.Torch(torch.nn.Conv1d(1, 1, 1))(x), "a.gain", "only at the frame rate"),
        (lambda x: b.Delay(2)(x), "y.samples", "only finite real numbers"),
        (lambda x: x, "a.gian", "no parameter or state variable 'gian'"),
    ],
)
def test_what_has_no_gradient_is_refused(onward, learn, message):
    g = Graph(TOY.fs)
    g.a = b.Gain(0.5)(b.WhiteNoise())
    g.y = onward(g.a)
    with pytest.raises(AntiphaseError, match=message):
        Differentiable(g, learn)(samples=4)


def test_train_learns_a_step_and_a_start_that_are_saved_and_run_like_any_model(tmp_path):
    def rule(model):
        return b.FxLMS(model, 8, 0.003)

    plants = [TOY.with_latency(late) for late in (0, 1)]
    options = {"learn": ["step", "initial"], "seconds": 0.1, "unroll": 0.05, "steps": 20, "rate": 0.05}
    train(rule, [noise(4000)], plants, **options).save(tmp_path)
    before, after = (evaluate(system(rule, b.WhiteNoise(0.1), TOY, trained=m), seconds=0.1) for m in (None, tmp_path))
    assert after.whole_run_db < before.whole_run_db - 3


if __name__ == "__main__":  # every block, or so many bodies from a seed
    import pathlib
    import tempfile

    def told(work, *given):
        try:
            return work(*given)
        except Exception as error:
            return f"ERROR {error!r}"

    if sys.argv[1] == "blocks":
        for cls in BLOCKS[int(sys.argv[2]) :: int(sys.argv[3])]:
            print(cls.__name__, told(block_outcome, cls, pathlib.Path(tempfile.mkdtemp()))[:300], flush=True)
    else:
        for body in smooth_bodies(*map(int, sys.argv[1:])):
            print(told(body_outcome, body)[:300], "<-", body, flush=True)
