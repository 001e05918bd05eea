"""Exported systems build cleanly, pass their self-tests, and cancel as the simulation does."""

import re

import numpy as np
import pytest
import scipy
from c_tools import STRICT, needs, on_cortex, output_of, self_test, sources
from numpy.testing import assert_allclose
from support import BENT, ROOT, TOY, S, db, generated_ears, noise, some_in_ci, trained_toy

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, Exported, export, export_system, system
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import AntiphaseError, Block, Sample, Wiring, simulate, state
from antiphase.studies import design_feedback

pytestmark = needs("gcc")
X = scipy.signal.lfilter([1], [1, -0.5], noise(12_000))
WIDE = b.Plant(np.pad(noise((3, 2, 6), 1, 0.5), [(0, 0), (0, 0), (4, 0)]), noise((3, 2, 3), 2, 0.5), 4000, taps=16)
CASES = {
    **dict.fromkeys(("fxlms", "fxnlms", "asl-fxlms", "self-tuning", "fxrls"), TOY),
    **dict.fromkeys(("wiener", "cnn-gru", "hybrid", "vmd-gbdt"), BENT),
    "fxnlms, several channels": WIDE,
    "fxnlms, with feedback": TOY.but(feedback=[0, 0, 0.3]),
}
HAS_NETWORK = ("cnn-gru", "hybrid")


@pytest.mark.parametrize("case", some_in_ci(CASES, 2))
@pytest.mark.slow
def test_a_system_in_c_is_clean_and_cancels_as_its_simulation_does(case, tmp_path):
    name, plant = case.partition(",")[0], CASES[case]
    options = {"trained": trained_toy(kind)} if (kind := SYSTEMS[name].training) else {}
    x = X if plant.sources == 1 else noise((12_000, 2))
    for precision in ("float64", "float32")[name in HAS_NETWORK :]:
        block = export_system(name, plant, tmp_path / precision, precision, **options).block
        for level in (1, 0.001) if precision == "float32" else (1,):
            run, e = simulate(system(name, level * x, plant, **options)), simulate(system(block, level * x, plant))["e"]
            if precision == "float64":
                assert_allclose(e, run["e"], atol=1e-9, rtol=0)
            found, expected = (max(db(error[8000:], run["d"][8000:]), -50) for error in (e, run["e"]))
            assert found == pytest.approx(expected, abs=0.5)
    self_test(tmp_path / "float32", flags=["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"])
    code = "".join((tmp_path / "float32" / file).read_text() for file in ("controller.c", "controller.h"))
    assert not re.search(r"\bdouble\b|alloc", re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL))
    if needs("clang").args[0] is False:
        output_of("clang", *STRICT, "-fsyntax-only", "selftest.c", "controller.c", folder=tmp_path / "float32")


def test_it_has_no_mutable_globals_and_its_cost_table_is_true(tmp_path):
    rows = {row["block"]: row for row in export(b.FxNLMS(noise(128), 256, 0.1), tmp_path).costs}
    output_of("gcc", *STRICT, "-O2", "-c", *sources(tmp_path), folder=tmp_path)
    symbols = output_of("nm", "-S", "controller.o", "controller_tables.o", folder=tmp_path)
    assert not re.search(r" [bBdDC] ", symbols)
    assert sum(int(size, 16) for size in re.findall(r" (\w+) R ", symbols)) == rows["(all)"]["constant_bytes"]
    (tmp_path / "size.c").write_text(
        '#include "controller.h"\n#include <stdio.h>\nint main(void) { printf("%zu", sizeof(controller_state)); }'
    )
    output_of("gcc", "size.c", "-o", "size", folder=tmp_path)
    assert int(output_of("./size", folder=tmp_path)) == rows["(all)"]["ram_bytes"]
    assert rows["xf"]["mean_operations"] == pytest.approx(2 * 128, abs=12)
    assert rows["(output)"]["worst_operations"] < 40


def test_the_self_test_fails_on_code_that_is_wrong_and_the_block_runs_that_code(tmp_path):
    export(b.FIR([0.5, 0.25]), tmp_path)
    code = tmp_path / "controller_tables.c"
    code.write_text(code.read_text().replace("0.5f", "0.51f"))
    with pytest.raises(AssertionError, match="FAIL"):
        self_test(tmp_path)
    for engine in ("numba", "python"):
        assert_allclose(Exported(tmp_path).process([1, 0, 0], engine=engine), [0.51, 0.25, 0])


def test_an_earbud_design_goes_from_its_folder_to_c(tmp_path):
    ear = generated_ears(1)[0]
    (design := design_feedback([ear], biquads=3, band=(50, 1000))).save(tmp_path / "design")
    block = export_system(tmp_path / "design", ear, tmp_path, prefix="left_ear").block
    self_test(tmp_path, prefix="left_ear")
    assert db(*(simulate(system(one, X, ear))["e"] for one in (block, design.block))) == pytest.approx(0, abs=0.01)
    assert "arm_biquad_cascade_df2T_init_f32" in (tmp_path / "cmsis_tables.h").read_text()
    with pytest.raises(AntiphaseError, match="exported for 16000 Hz"):
        simulate(system(block, X, TOY))


@needs("clang")
def test_the_tutorials_controller_exports_and_runs_clean_under_clang(tmp_path):
    source = re.search(r"title=mine.py\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(source, "utf-8")
    name = f"{tmp_path}/mine.py:LimitedFxNLMS"
    block = export_system(name, TOY, tmp_path / "c", "float64").block
    self_test(tmp_path / "c", "clang")
    assert_allclose(*(simulate(system(one, X, TOY))["e"] for one in (block, name)), atol=1e-9, rtol=0)


class Awkward(Block):
    """Ends a comment */ #error "run" /* and has a trigraph ??/
    \\"""

    double: float = 0.5
    static: float = state(1.0)

    def output(self, int: Sample, μ: Sample) -> Sample:
        sin, I, work = self.double * int, μ + self.static, 2.0  # noqa: E741
        self.static = np.sin(sin) * I / work
        return self.static

    def caption(self):
        return "<b>*/ | _x_"


class Named(Wiring):
    def wire(self, g, default, état):
        g.state, g.output = Awkward()(default, état), Awkward(0.3)(g.state, g.信号)
        g.信号 = b.Delay(2)(g.state)
        return g.output


def test_users_names_and_text_stay_text(tmp_path):
    export(Named(), tmp_path)
    self_test(tmp_path)
    assert "float default_;\n    float etat;" in (tmp_path / "controller.h").read_text()
    export(Awkward(), tmp_path)
    assert r"\<b>\*/ \| \_x\_" in (tmp_path / "README.md").read_text()


def test_the_shapes_of_several_channels_are_found_and_an_earlier_export_leaves_nothing(tmp_path):
    export(b.MultichannelFxLMS(noise((3, 2, 20)), 8), tmp_path)
    assert "float x;\n    float e[3];" in (tmp_path / "controller.h").read_text()
    assert (tmp_path / "controller_tables.c").exists()
    export(b.Gain(2.0), tmp_path)
    assert sources(tmp_path) == ["controller.c"]


def test_without_a_compiler_it_exports_and_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    found = export(b.FIR(S), tmp_path)
    assert "not counted" in str(found)
    with pytest.raises(AntiphaseError, match="no C compiler"):
        _ = found.block


class Humming(Wiring):
    def wire(self, g, e):
        return e * b.Tone(100)


@pytest.mark.parametrize(
    ("controller", "options", "reason"),
    [
        (Humming(), {}, "Tone .* is a source"),
        (b.Dot(), {}, "give export some samples"),
        (b.Gain(1), {"prefix": "a b"}, "plain C name"),
        (b.Gain(1), {"precision": "half"}, "float32 or float64"),
        ("fxlms", {}, "a block or a wiring"),
    ],
)
def test_what_cannot_be_exported_says_why_and_writes_nothing(controller, options, reason, tmp_path):
    with pytest.raises(AntiphaseError, match=reason):
        export(controller, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


TIMED = """
#include <stdint.h>
#include <stdio.h>
#include "controller.h"
#define TICKS ((volatile uint32_t *)0xE000E010)
enum { TAPS = 256, MODEL = 128, SAMPLES = 512 };
static controller_state state;
float w[TAPS], s[MODEL], xs[2 * TAPS], xfs[2 * TAPS];
volatile float sent, heard = 0.1f;
static int at;

__attribute__((noinline)) static void by_hand(void)
{
    float y = 0, xf = 0;
    at = (at ? at : TAPS) - 1;
    xs[at] = xs[at + TAPS] = heard;
    for (int k = 0; k < TAPS; k++) y += w[k] * xs[at + k];
    sent = y;
    for (int k = 0; k < MODEL; k++) xf += s[k] * xs[at + k];
    xfs[at] = xfs[at + TAPS] = xf;
    float scale = 1e-4f * heard;
    for (int k = 0; k < TAPS; k++) w[k] += scale * xfs[at + k];
}

__attribute__((noinline)) static void exported(void)
{
    controller_inputs in = {heard, heard};
    controller_outputs out;
    controller_output(&state, &in, &out);
    sent = out.y;
    controller_update(&state, &in);
}

static unsigned long instructions(void (*step)(void))
{
    TICKS[1] = 0xFFFFFF, TICKS[2] = 0, TICKS[0] = 5;
    step();
    uint32_t start = TICKS[2];
    for (int n = 0; n < SAMPLES; n++) step();
    return (start - TICKS[2]) * 40ul / SAMPLES;
}

int main(void)
{
    controller_init(&state);
    printf("%lu %lu", instructions(exported), instructions(by_hand));
}
"""


@needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_on_a_cortex_m4_it_passes_and_takes_no_more_instructions_than_c_by_hand(tmp_path):
    """The emulator counts instructions, so this does not depend on the machine's speed."""
    for name in ("fxnlms", "asl-fxlms"):
        export(prepare(name, TOY).controller, tmp_path / name)
        assert on_cortex(tmp_path / name, "selftest.c").startswith("PASS")
    export(b.FxLMS(noise(128), 256, 1e-4), tmp_path)
    (tmp_path / "timed.c").write_text(TIMED)
    exported, by_hand = map(int, on_cortex(tmp_path, "timed.c").split())
    print(exported, by_hand)
    assert 3000 < by_hand < 4000
    assert exported < 2792
