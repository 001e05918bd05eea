"""Which compiled form stands for each of the language's kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..language import kernels
from . import forms, lanes, products, transforms

KERNELS: dict[Callable[..., Any], Any] = {
    kernels.dot: products.dot,
    kernels.add_scaled: products.add_scaled,
    kernels.add_rows: lanes.add_rows,
    kernels.add_correlation: products.add_correlation,
    kernels.dots_into: products.dots_into,
    kernels.adapt_and_filter: lanes.adapt_and_filter,
    kernels.adapt_and_filter_both: lanes.adapt_and_filter_both,
    kernels.copy_into: forms.fill,
    kernels.rfft_into: transforms.rfft_into,
    kernels.irfft_into: transforms.irfft_into,
    kernels.element: forms.element,
    kernels.squared_norm: forms.squared_norm,
    kernels.flat: forms.flat,
    kernels.like: forms.like,
    kernels.call_c: forms.call_c,
}
