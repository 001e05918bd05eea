"""Fixed functions of each element of a signal."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ...runtime import Array, Block, Context, Real, Value, element, like, scratch


class Curve(Block):
    """Applies ``curve`` to each element of a real signal. To name its input otherwise, override ``output``."""

    memoryless: ClassVar[bool] = True
    y: Array = scratch()

    def curve(self, x: float) -> float:
        raise NotImplementedError

    def setup(self, context: Context) -> None:
        (port,) = self.interface().inputs
        self.y = np.zeros(context.length(port))
        context.produce(context.shape(port))

    def output(self, x: Real[Value]) -> Value:
        return self.each(x)

    def applied(self, values: Array) -> Array:
        """To a whole array, outside any graph."""
        return self.process(values.ravel()).reshape(values.shape)

    def each(self, x: Value) -> Value:
        for k in range(len(self.y)):
            self.y[k] = self.curve(element(x, k))
        return like(self.y, x)
