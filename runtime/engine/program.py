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

START, COUNT, PASS, PIECE, TICK, CALL = range(6)  # the places in ``Program.at``
FIRST, LAST, END, BASE, AGAIN = range(5)  # the columns of ``Program.passes``
ONWARD = -1

Calls = list[list[list[Call]]]  # by stage, and then by pass


class Program(Part):
    """Stages that run in turn over one chunk.

    A stage runs its passes over one piece of the chunk after another. A piece ends where one of its slower clocks is
    next due. Its last pass names its first as ``AGAIN``, and the others have ``ONWARD`` there.

    A pass's calls are ``FIRST`` to ``LAST``. Those of the stage's fastest clock, ``BASE``, are listed again up to
    ``END``, for the rest of a piece. ``run`` returns 0, or what a call returned; ``at`` then says which.
    """

    at: Array = state()
    rows: Array = state()
    is_due: Array = state()

    def __init__(self, stages: Calls, buffers: Buffers) -> None:
        strides = list(buffers.strides)
        self.listed: list[Call] = []
        table, watched, places = [], [], []
        for stage in stages:
            paces = {call.stride for calls in stage for call in calls}
            used = paces | {strides[buffers.clock_of(w)] for calls in stage for call in calls for w in call.wires}
            base = math.gcd(*used - {NEVER})
            slow, base = (used - {base}, base) if base in paces else (paces, NEVER)
            for calls in stage:
                first = len(self.listed)
                fast = [k for k, call in enumerate(calls, first) if call.stride == base and call.method != "chunk"]
                places += [*range(first, first + len(calls)), *fast]
                self.listed += [*calls, *(calls[place - first] for place in fast)]
                table.append([first, first + len(calls), len(self.listed), strides.index(base), ONWARD])
                watched.append([stride in slow for stride in strides])
            table[-1][AGAIN] = len(table) - len(stage)
        self.passes, self.watched = np.array(table), np.array(watched)
        self.strides, self.places = np.array(strides), np.array(places)
        self.clocks = np.array([strides.index(call.stride) for call in self.listed], np.uint64)
        self.at, self.is_due = np.zeros(6, np.int64), np.zeros(len(strides), bool)
        self.rows = buffers.rows

    def invoke(self, first: int, end: int) -> tuple[int, int]:
        """Make these calls, until one does not return 0. Gives that call, and its result."""
        raise NotImplementedError

    @unchecked
    def run(self) -> int:
        """From where ``at`` says. A ``TICK`` of -1 is the start of a pass."""
        start, count = self.at[START], self.at[COUNT]
        now, piece, tick, resume = self.at[PASS], self.at[PIECE], self.at[TICK], self.at[CALL]
        while now < len(self.passes):
            first, last, end = self.passes[now, FIRST], self.passes[now, LAST], self.passes[now, END]
            base, again = self.passes[now, BASE], self.passes[now, AGAIN]
            step = self.strides[base]
            if tick < 0:
                tick, resume = -start % step if base and not piece else piece, first
            event = self.set_clocks(now, tick)
            for call in range(resume, last if tick < count else resume):
                result = self.invoke(call, call + 1)[1] if self.is_due[self.clocks[call]] else 0
                if result:
                    return self.stop(now, piece, tick, call, result)
            while last < end and tick + step < event:
                tick += step
                self.rows[base, 0] += np.uint64(1)
                call, result = self.invoke(last, end)
                if result:
                    return self.stop(now, piece, tick, self.places[call], result)
            tick = -1
            if again == ONWARD:
                now += 1
            elif event < count:
                now, piece = again, event
            else:
                now, piece = now + 1, 0
        return 0

    def set_clocks(self, now: int, tick: int) -> int:
        """Returns the end of the piece."""
        start, event, base = self.at[START], self.at[COUNT], self.passes[now, BASE]
        for clock in range(1, len(self.strides)):
            stride = self.strides[clock]
            row, phase = divmod(start % stride + tick, stride)
            self.rows[clock, 0], self.is_due[clock] = row, phase == 0
            if self.watched[now, clock]:
                event = min(event, tick + stride - phase)
        if base:
            self.rows[base, 1] = (start % self.strides[base] + event - 1) // self.strides[base] + 1
        return event

    @unchecked
    def stop(self, now: int, piece: int, tick: int, call: int, result: int) -> int:
        self.at[PASS], self.at[PIECE], self.at[TICK], self.at[CALL] = now, piece, tick, call
        return result


class Interpreted(Program):
    def __init__(self, stages: Calls, buffers: Buffers, entry: Callable[[Call], Any]) -> None:
        super().__init__(stages, buffers)
        self.entries = list(map(entry, self.listed))

    def invoke(self, first: int, end: int) -> tuple[int, int]:
        for call in range(first, end):
            self.at[CALL] = self.places[call]  # for the message, if it raises
            if result := self.entries[call]():
                return call, result
        return end, 0
