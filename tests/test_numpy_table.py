"""Each entry of the table of NumPy gives NumPy's answer in every engine, as do bodies that are generated from it."""

import random as plain_random

import pytest
from bodies import agree, generated, in_numpy, judged, on_wires, outcomes
from c_tools import needs

from antiphase.runtime import AntiphaseError, Block, Label, Sample
from antiphase.runtime.functions.table import TABLE

ENGINES = ["numba", pytest.param("c", marks=needs("gcc"))]
BATCH = 40


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("group", TABLE)
def test_each_entry_gives_numpys_answer(group, engine):
    examples = [text for entry in TABLE[group] if entry.exports or engine != "c" for text in entry.examples]
    found = [one for k in range(0, len(examples), BATCH) for one in outcomes(examples[k : k + BATCH], engine)]
    wrong = {
        text: one if isinstance(one, str | Exception) else "differs"
        for text, one in zip(examples, found, strict=True)
        if isinstance(one, str | Exception) or not agree(one, in_numpy(text), 1e-9)
    }
    assert not wrong


@needs("gcc")
def test_what_the_table_does_not_export_is_refused_at_its_line():
    examples = [entry.examples[0] for entries in TABLE.values() for entry in entries if not entry.exports]
    assert all("no form in C" in message for message in outcomes(examples, "c"))


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "batches"), [("numba", 1), pytest.param("c", 6, marks=needs("gcc")), ("wires", 20)])
def test_generated_bodies_agree_or_are_refused_at_their_line(engine, batches):
    random = plain_random.Random(2027)
    for _ in range(batches):
        wrong, refused = judged(list({generated(random): None for _ in range(25)}), engine)
        assert not wrong
        assert len(refused) < 12


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_everyday_ways_of_writing_are_taken(engine):
    bodies = [
        "np.array([[x, 0], [1, k]])", "a = v * 1; np.add(a[::-1], u, out=a); a", "M[M > 0].sum()", "v[[0, 2]]",
        "P[[0, 1], [1, 2]]", "T[0, :, v > -9]", "v * [1, 2, 3, 4]", "sum([M[j] * j for j in range(2)])",
        "np.concatenate(([x], v[:-1]))", "np.divide(v, u, out=np.zeros(4), where=u > 0)", "np.diff(v, 0, append=x)",
        "np.array([j * a for j, a in enumerate(v, start=1)])", "np.array([j * x for j in reversed(range(1, 9, 3))])",
        "np.zeros((*M.shape, 2)) + x", "np.ones(M.shape + (2,)) * x", "(T * z).conj().mT", "z[0].conj()",
        "(v[0] > 0).astype(float)", "np.ones_like(v, int) * k", "math.log(abs(x), 2)", "min(x, float('inf'))",
        "np.fft.rfft(v, norm='ortho')", "v[[0, 2], None]", "T[[0, 1], [1, 2], None]", "T[0, None, :, [1, 0]]",
        "T[np.array([[0], [1]]), :, None]", "a = T * 1; a[[0, 1], None, [1, 2]] = v; a",
    ]  # fmt: skip
    assert judged(bodies, engine) == ({}, {})


def test_a_signal_has_an_arrays_methods():
    bodies = ["v.clip(0, 1)", "M.transpose()", "v.std() + v.cumsum()", "(v * 3).astype(dtype=int)", "divmod(v, 0.3)[1]"]
    assert judged(bodies, "wires") == ({}, {})
    assert list(judged(["v.astype(u.dtype)", "v[:1].item()"], "wires")[1]) == ["v.astype(u.dtype)", "v[:1].item()"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_floor_division_and_fmod_are_numpys_in_every_form(engine):
    bodies = [
        "np.arange(1.0, 9) // 0.1 + x", "np.floor_divide(k + 1.0, 0.1)", "a = np.ones(3) * k; a //= 0.1; a",
        "a = np.ones(4); np.floor_divide(a, a / 10, a); a * x", "np.floor_divide(v, s[::-1])", "s[::-1] // T",
        "np.arange(4) // (s * x)", "M.T // 0.3", "v.astype(np.float32) // np.float32(0.5)", "x // s", "s[1] // s[2]",
        "np.fmod(np.arange(-4, 4), k - 2)", "np.fmod(-7 - k, 3)",
    ]  # fmt: skip
    assert judged(bodies, engine) == ({}, {})


@pytest.mark.slow
def test_what_fails_late_in_compiling_is_refused_at_its_line():
    bodies = ["a = z * 1; a.real = v; a", "a, *c = v; a", "np.cos(abs(math.isfinite(x)))"]
    assert list(judged(bodies, "numba")[1]) == bodies


@pytest.mark.parametrize("engine", [*ENGINES, "wires"])
def test_what_long_runs_have_found_agrees_or_is_refused(engine):
    bodies = [
        "abs(np.roll(T > 0, 1, axis=2)) * 1", "a = np.zeros(4, np.bool_); a[k] = x > 0; abs(a) * v + (a > 0)",
        "np.interp(v, np.sort(s), z)", "min(z[0], 2.0)", "math.pow(z[0], 3.0)", "np.pad(x, 2)",
        "np.deg2rad(np.cbrt(v > 0))", "np.eye(3)[k % 3 :].sum()", "np.convolve(s[::-1], z)",
        "(-0.5) ** 0.3 * x", "math.cos(x + 3) ** 0.5", "a = T * 1; a[a > 0] *= 0.5; a",
        "np.cos(np.round(x > 0))", "np.squeeze((T * s)[:1], axis=0) <= np.int16(k)", "2 ** -k",
        "np.fmod(v > 0, u > 0) * 1.0", "(k + 1) ** -2",
        "np.all(v > 0) > 0", "np.any(v > 1) == 0", "v[np.all(v > 0) - 1]", "np.deg2rad(min(x > 0, 2.0))",
        "max(x > 0, 0.5) + max(k > 0, 0.5)", "a = [x, x]; a[0] = 1.0; np.array(a)", "np.full(3, x, bool) * 1",
        "a = v; c = (a, u); a = u * 2; np.hstack(c)", "np.arange(0, 4, 1.5, dtype=int) * x",
        "np.full(3, x * 3, int) + x", "np.full_like(np.ones(3), x) + x", "[x, 1, -2, k] // v", "(x, 1.0) ** x",
        "[x, 1, -2, k] <= v", "v == (1, 2, 3, v[3])", "(M.shape < (1, 9)) * x", "(v[: 1 + 3 * (k % 2)] * u).sum()",
        "T[np.array([True, False]), M[0] > -9].sum()", "(v[v == v.max()] - u[u > 0]).sum()",
        "a = v * 1; a[k:] = u[v == v.max()]; a", "a = v * 1; a[k:] = u[: 1 + (3 - k) * (k % 2)]; a",
        "a = v * 1; a[k:] = a[: 1 + (3 - k) * (k % 2)]; a",
        "np.linalg.lstsq(T[0].T, v, rcond=k)[0]", "np.ravel(T.T, order='K')", "T.T.reshape(-1, order='A')",
        "T[:, [1, 0], ..., 0]",
        "M / (np.zeros_like(M) + s[0])", "(np.zeros(2, complex) + math.floor(x)) ** (x < v[:1])",
    ]  # fmt: skip
    assert not judged(bodies, engine)[0]


@pytest.mark.parametrize("engine", ["python", "numba"])
def test_a_fraction_is_never_cut_to_fit_a_wire_of_integers(engine):
    class Half(Block):
        def output(self, x: Sample) -> Label:
            return x / 2

    assert list(Half().process([2.0, 4.0], engine=engine)) == [1, 2]
    with pytest.raises(AntiphaseError, match="fraction on an output of integers"):
        Half().process([2.0, 3.0], engine=engine)
    assert isinstance(on_wires("2 ** (k - 9)", engine), str)
