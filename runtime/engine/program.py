"""The loop over samples: a table of calls, and the clocks that say when each is due.

It is compiled once for all graphs, so rewiring compiles nothing. The Python engine runs the same method.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..language.kernels import unchecked
from ..language.ports import Array
from ..language.state import Part, state
from .buffers import NEVER, Buffers
from .calls import Call

START, COUNT, STAGE, TICK, CALL = range(5)  # the places in ``Program.at``
FIRST, LAST, END, BASE, STEP = range(5)  # the columns of ``Program.stages``


class Program(Part):
    """Stages that run in turn over one chunk.

    A stage's calls are ``FIRST`` to ``LAST``. Those of its fastest clock, ``BASE``, are listed again up to ``END``, for
    the samples at which nothing slower is due. ``run`` returns 0, or what a call returned; ``at`` then says which.
    """

    at: Array = state()
    rows: Array = state()
    is_due: Array = state()

    def __init__(self, stages: list[list[Call]], buffers: Buffers) -> None:
        strides = list(buffers.strides)
        self.listed: list[Call] = []
        table, watched, places = [], [], []
        for calls in stages:
            used = {call.stride for call in calls} | {
                strides[buffers.clock_of(w)] for call in calls for w in call.wires
            }
            base, first = math.gcd(*used - {NEVER}), len(self.listed)
            fast = [place for place, call in enumerate(calls, first) if call.stride == base]
            places += [*range(first, first + len(calls)), *fast]
            self.listed += [*calls, *(calls[place - first] for place in fast)]
            step = NEVER if calls[0].method == "chunk" else base
            table.append([first, first + len(calls), len(self.listed), strides.index(base) if fast else 0, step])
            watched.append([stride in used and (stride != base or not fast) for stride in strides])
        self.stages, self.watched = np.array(table), np.array(watched)
        self.strides, self.places = np.array(strides), np.array(places)
        self.clocks = np.array([strides.index(call.stride) for call in self.listed], np.uint64)
        self.at, self.is_due = np.zeros(5, np.int64), np.zeros(len(strides), bool)
        self.rows = buffers.rows

    def invoke(self, call: int) -> int:
        raise NotImplementedError

    @unchecked
    def run(self) -> int:
        """From where ``at`` says. A ``TICK`` of -1 is the start of a stage."""
        start, count, tick, resume = self.at[START], self.at[COUNT], self.at[TICK], self.at[CALL]
        for stage in range(self.at[STAGE], len(self.stages)):
            first, last, end = self.stages[stage, FIRST], self.stages[stage, LAST], self.stages[stage, END]
            base, step = self.stages[stage, BASE], self.stages[stage, STEP]
            if tick < 0:
                tick, resume = -start % self.strides[base] if base else 0, first
            while tick < count:
                event = self.set_clocks(stage, tick)
                for call in range(resume, last):
                    result = self.invoke(call) if self.is_due[self.clocks[call]] else 0
                    if result:
                        return self.stop(stage, tick, call, result)
                tick, resume = tick + step if base else event, first
                while tick < event:
                    self.rows[base, 0] += np.uint64(1)
                    for call in range(last, end):
                        result = self.invoke(call)
                        if result:
                            return self.stop(stage, tick, self.places[call], result)
                    tick += step
            tick = -1
        return 0

    def set_clocks(self, stage: int, tick: int) -> int:
        """Returns the next sample at which one of the stage's slower clocks is due."""
        start, event = self.at[START], self.at[COUNT]
        for clock in range(1, len(self.strides)):
            stride = self.strides[clock]
            passed, phase = start // stride, (start + tick) % stride
            self.rows[clock, 0] = (start + tick) // stride - passed
            self.rows[clock, 1] = (start + self.at[COUNT] - 1) // stride - passed + 1
            self.is_due[clock] = phase == 0
            if self.watched[stage, clock]:
                event = min(event, tick + stride - phase)
        return event

    @unchecked
    def stop(self, stage: int, tick: int, call: int, result: int) -> int:
        self.at[STAGE], self.at[TICK], self.at[CALL] = stage, tick, call
        return result


class Interpreted(Program):
    def __init__(self, stages: list[list[Call]], buffers: Buffers, entry: Callable[[Call], Any]) -> None:
        super().__init__(stages, buffers)
        self.entries = list(map(entry, self.listed))

    def invoke(self, call: int) -> int:
        self.at[CALL] = self.places[call]  # for the message, if it raises
        return self.entries[call]()
