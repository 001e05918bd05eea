"""Frequency responses and margins, where a part clips or integrates."""

import numpy as np
import pytest
import scipy

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import AntiphaseError
from antiphase.studies import analyse_loop, frequency_response


@pytest.mark.parametrize("level", [0.01, 0.3, 5.0])
def test_a_clipper_has_a_response_only_while_it_does_not_clip(level):
    g = Graph(4000)
    g.x = b.WhiteNoise(level)
    g.y = np.clip(g.x, -0.5, 0.5)
    if level < 0.1:
        assert frequency_response(g, "x", "y").at(100) == pytest.approx(1)
    else:
        with pytest.raises(AntiphaseError, match="not linear"):
            frequency_response(g, "x", "y")


@pytest.mark.parametrize("gain", [0.05, 0.3, 0.9, -0.1])
def test_a_loop_with_an_integrator_has_the_textbook_margins(gain):
    g = Graph(1000)
    g.total = g.e + b.Delay(1)(g.total)
    g.y = gain * g.total
    g.e = b.WhiteNoise(0.1) - b.Delay(3)(g.y)
    loop = analyse_loop(g)
    assert loop.is_stable == (np.abs(np.roots([1, -1, 0, gain])).max() < 1)
    assert loop.at(37.0) == pytest.approx(scipy.signal.freqz([0, 0, 0, gain], [1, -1], [37.0], fs=1000)[1][0])
    if loop.is_stable:  # the phase is -90 degrees - 2.5 angle, and the size gain / (2 sin(angle / 2))
        assert loop.gain_margin_db == pytest.approx(20 * np.log10(2 * np.sin(np.pi / 10) / gain), abs=0.01)
        assert loop.phase_margin_degrees == pytest.approx(90 - 5 * np.degrees(np.arcsin(gain / 2)), abs=0.05)
