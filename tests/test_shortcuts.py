"""The quicker ways that numba is given while it compiles blocks, against its own."""

import numba
import numpy as np
import pytest
from numba.core import compiler, ir

from antiphase.runtime.compiler import shortcuts


def tangled(values, scale=2):
    pair = values[1:], (values[:, 0] * scale, {"key": len(values)})
    for row in pair[0]:
        if row.sum() > scale:
            raise ValueError("too large")
    return np.sum(pair[1][0], axis=0)


def test_they_list_the_same_variables():
    lines = [line for block in compiler.run_frontend(tangled).blocks.values() for line in block.body]
    expected = [line.list_vars() for line in lines]
    with shortcuts.taken():
        assert [line.list_vars() for line in lines] == expected
    assert sum(map(len, expected)) > 50


def test_they_read_the_same_flags():
    flags = compiler.Flags()
    flags.boundscheck, flags.fastmath = True, True
    expected = flags.values()
    with shortcuts.taken():
        assert flags.values() == expected


def test_what_is_compiled_with_them_answers_and_raises_as_it_should():
    inner = numba.njit(lambda values, k: (values * 2)[k], boundscheck=True)
    with shortcuts.taken():
        outer = numba.njit("float64(float64[::1], int64)")(lambda values, k: inner(values[1:].copy(), k))
    assert outer(np.arange(4.0), 1) == 4
    with pytest.raises(IndexError):
        outer(np.arange(4.0), 3)


def test_they_are_gone_afterwards_even_after_an_error():
    own = ir.Inst._rec_list_vars
    with pytest.raises(ZeroDivisionError), shortcuts.taken():
        assert ir.Inst._rec_list_vars is not own
        raise ZeroDivisionError
    assert ir.Inst._rec_list_vars is own
