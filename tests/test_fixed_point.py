"""Filters on integers, against CMSIS-DSP and plain loops, and bit for bit in C."""

import re

import cmsisdsp
import numpy as np
import pytest
import scipy
from c_tools import needs, output_of, self_test
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, S, db, fxlms_loop, noise

from antiphase import blocks as b
from antiphase.graphs import export, feedforward
from antiphase.runtime import AntiphaseError, Wiring, simulate
from antiphase.studies import evaluate, sweep

TAPS = np.clip(noise(21, level=0.3), -0.99, 0.99)
SOS = scipy.signal.cheby1(4, 1, 0.3, output="sos")


def words(bits, level):
    return b.ToFixed(bits).process(noise(600, 1, level))


def table(block, folder):
    """What a user would hand to CMSIS-DSP."""
    export(block, folder)
    text = (folder / "cmsis_tables.h").read_text()
    sizes = {name: int(size) for name, size in re.findall(r"_Y_(\w+) (\d+)", text)}
    return np.array(re.search(r"= \{(.*?)\}", text, re.DOTALL)[1].replace("f", "").split(","), float), sizes


@pytest.mark.parametrize(("bits", "level"), [(16, 0.05), (16, 0.9), (32, 0.1)])
def test_the_fir_and_the_biquads_equal_cmsis_dsp_bit_for_bit(bits, level, tmp_path):
    """In Q31 it wraps where these saturate, so only Q15 is driven that hard."""
    x, q = words(bits, level), f"q{bits - 1}"
    taps, sizes = table(block := b.FixedFIR(TAPS, bits), tmp_path)
    theirs = getattr(cmsisdsp, f"arm_fir_instance_{q}")()
    getattr(cmsisdsp, f"arm_fir_init_{q}")(theirs, sizes["TAPS"], taps.astype(int), np.zeros(len(taps) + len(x), int))
    assert_array_equal(block.process(x), getattr(cmsisdsp, f"arm_fir_{q}")(theirs, x))
    rows, sizes = table(block := b.FixedBiquads(SOS, bits), tmp_path)
    theirs = getattr(cmsisdsp, f"arm_biquad_casd_df1_inst_{q}")()
    getattr(cmsisdsp, f"arm_biquad_cascade_df1_init_{q}")(
        theirs, sizes["STAGES"], rows.astype(int), np.zeros(8, int), sizes["POST_SHIFT"]
    )
    assert_array_equal(block.process(x), getattr(cmsisdsp, f"arm_biquad_cascade_df1_{q}")(theirs, x))


def test_the_tables_of_float_filters_suit_cmsis_dsp(tmp_path):
    x, fir, cascade = noise(200), cmsisdsp.arm_fir_instance_f32(), cmsisdsp.arm_biquad_cascade_df2T_instance_f32()
    cmsisdsp.arm_fir_init_f32(fir, len(TAPS), table(b.FIR(TAPS), tmp_path)[0], np.zeros(220))
    assert_allclose(cmsisdsp.arm_fir_f32(fir, x), scipy.signal.lfilter(TAPS, 1, x), atol=1e-6)
    cmsisdsp.arm_biquad_cascade_df2T_init_f32(cascade, 2, table(b.Biquads(SOS), tmp_path)[0], np.zeros(4))
    assert_allclose(cmsisdsp.arm_biquad_cascade_df2T_f32(cascade, x), scipy.signal.sosfilt(SOS, x), atol=1e-6)


@pytest.mark.parametrize("bits", [8, 16, 24, 32])
def test_a_sum_is_exact_and_saturates_however_loud(bits):
    x, half = words(bits, 3.0), 2 ** (bits - 1)
    taps = np.round(5 * TAPS * half / 4).astype(int).astype(object)
    exact = np.convolve(x.astype(object), taps)[: len(x)] >> (bits - 3)
    assert_array_equal(b.FixedFIR(5 * TAPS, bits).process(x), np.clip(exact, -half, half - 1).astype(int))


def test_a_converter_rounds_to_the_nearest_and_clips():
    x = np.array([0.12, 0.13, -0.13, 0.9, -1.5])
    assert_array_equal(b.Converter(3).process(x), [0, 0.25, -0.25, 0.75, -1])
    assert_array_equal(b.ToFixed(3, 2.0).process(2 * x), [0, 1, -1, 3, -4])


def test_fxlms_in_q31_is_the_textbook_rule():
    x = noise(2000)
    e = simulate(feedforward(x, TOY, b.InFixedPoint(b.FixedFxLMS(S, 16, 0.3, 32))))["e"]
    assert_allclose(e, fxlms_loop(x, TOY.primary, S, 16, 0.3), atol=1e-6)


def test_a_sweep_shows_what_each_word_length_costs():
    rows = sweep(b.InFixedPoint(b.FixedFxLMS(S, 16, 0.3)), [noise(8000)], {"bits": [8, 12, 16]}, TOY, workers=1).rows
    assert (np.diff([row["nmse_db"] for row in rows]) < -3).all()


def test_sections_that_rounding_makes_unstable_are_refused():
    with pytest.raises(AntiphaseError, match="with 16 bits a section is unstable"):
        b.FixedBiquads(scipy.signal.butter(2, 10, "highpass", fs=48000, output="sos")).process([0])


@needs("gcc")
@pytest.mark.parametrize("bits", [16, 32])
def test_they_export_bit_for_bit_with_no_floats(bits, tmp_path):
    x, e = words(bits, 0.9), words(bits, 0.5)[::-1]
    for block in (b.FixedFIR(TAPS, bits), b.FixedBiquads(SOS, bits), b.FixedFxLMS(S, 16, 0.3, bits)):
        inputs = dict(zip(block.interface().inputs, (x, e), strict=False))
        assert_array_equal(export(block, tmp_path, inputs=inputs).block.process(**inputs), block.process(**inputs))
        self_test(tmp_path)
        assert "float" not in (tmp_path / "controller.c").read_text()


class Mixed(Wiring):
    bits: int

    def wire(self, g, x, e):
        return b.FixedFIR([0.9], self.bits)(x.astype(int)) + b.Delay(1)(b.FixedFIR([0.9], self.bits)(e.astype(int)))


class Squared(Wiring):
    def wire(self, g, x):
        return b.FixedFIR([0.9], 32)(x.astype(int)) ** 2


@needs("gcc")
@pytest.mark.parametrize("bits", [12, 16, 32])
def test_a_sum_of_words_saturates_alike_in_every_engine_and_the_self_test_is_loud_enough_to_see_it(bits, tmp_path):
    x, half, block = words(bits, 0.6), 2 ** (bits - 1), Mixed(bits)
    each = b.FixedFIR([0.9], bits).process(x)
    expected = np.clip(each + np.append(0, each[:-1]), -half, half - 1)
    exported = export(block, tmp_path, inputs={"x": x // 100, "e": x // 100}).block
    for found in (block.process(x, x), block.process(x, x, engine="python"), exported.process(x, x)):
        assert_array_equal(found, expected)
    self_test(tmp_path)
    assert re.search(rf"test_out_y.*\b{half - 1}\b", (tmp_path / "selftest_vectors.h").read_text(), re.DOTALL)


@needs("gcc")
def test_an_output_that_passes_32_bits_keeps_them(tmp_path):
    x = words(32, 0.01)
    assert_array_equal(export(Squared(), tmp_path, inputs={"x": x}).block.process(x), Squared().process(x))


def test_a_result_says_where_it_saturated():
    quiet, loud = (
        evaluate(feedforward(noise(4000, 0, level), TOY, b.InFixedPoint(b.FixedFIR([2.0])))) for level in (0.01, 0.2)
    )
    assert not quiet.saturations
    assert loud.saturations == {"y.inner": np.sum(abs(noise(4000, 0, 0.2)) > 0.5)}
    assert "times in 'y.inner'" in str(loud)


@pytest.mark.parametrize("seed", range(12))
def test_sections_in_any_order_and_scale_neither_vanish_nor_clip_inside(seed):
    random = np.random.default_rng(seed)
    kind = random.choice(["low", "high", "bandpass", "bandstop"])
    edges = random.uniform(0.05, 0.3) * (np.array([1, 2]) if "band" in kind else 1)
    sos = random.permutation(
        scipy.signal.iirfilter(4, edges, 1, 50, kind, ftype=random.choice(["butter", "cheby1", "ellip"]), output="sos")
    )
    scales = 10 ** random.uniform(-3, 3, len(sos))
    sos[:, :3] *= (scales / scipy.stats.gmean(scales))[:, None]
    x = 0.7 * scipy.signal.chirp(np.arange(8000), 0.001, 8000, 0.499, phi=90)
    assert db(b.InFixedPoint(b.FixedBiquads(sos)).process(x) - scipy.signal.sosfilt(sos, x), x) < -40


def test_a_low_pass_whose_gain_is_all_in_its_first_section_is_the_filter_that_was_asked_for():
    sos, x = scipy.signal.butter(4, 1000, fs=48000, output="sos"), 0.25 * np.sin(np.arange(24000) * np.pi / 240)
    assert db(b.InFixedPoint(b.FixedBiquads(sos)).process(x) - scipy.signal.sosfilt(sos, x), x) < -35


@needs("gcc")
def test_a_narrow_notch_stays_deep_in_float32_or_the_export_says_that_it_does_not(tmp_path):
    notch, x = scipy.signal.iirnotch(50, 10, 48000), 0.2 * np.sin(np.arange(240_000) * np.pi / 480)
    code = export(b.Biquads([np.concatenate(notch)]), tmp_path, fs=48000)
    assert db(code.block.process(x, fs=48000)[-48000:], x[-48000:]) < -80
    assert ["CMSIS" in warning for warning in code.warnings] == [True]
    assert re.search(
        r"In float32, the response of 'y' is off by -\d+ dB", str(export(b.IIR(*notch), tmp_path, fs=48000))
    )
    assert not export(b.Biquads(SOS), tmp_path).warnings


@needs("clang")
def test_no_product_is_taken_in_16_bits_where_that_is_an_int(tmp_path):
    for name in ("math.h", "string.h"):
        (tmp_path / name).write_text("#include <stddef.h>\nvoid *memset(void *, int, size_t);")
    for block in (b.FixedFIR(TAPS), b.FixedBiquads(SOS), b.FixedFxLMS(S, 16, 0.3)):
        export(block, tmp_path)
        flags = ["--target=msp430", "-ffreestanding", "-I.", "-w", "-S", "-emit-llvm", "-o", "-"]
        assert not re.search(
            r"(mul|shl|add|sub)( nsw)? i16", output_of("clang", *flags, "controller.c", folder=tmp_path)
        )


@pytest.mark.parametrize(("block", "multiple"), [(b.FIR(TAPS), 4), (b.FixedFIR(TAPS), 8), (b.FixedFIR(TAPS, 32), 4)])
def test_fir_tables_end_in_the_zeros_that_helium_reads(block, multiple, tmp_path):
    taps, sizes = table(block, tmp_path)
    assert len(taps) % multiple == 0
    assert not taps[sizes["TAPS"] :].any()
