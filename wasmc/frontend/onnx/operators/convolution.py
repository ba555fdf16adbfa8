"""Convolutions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.frontend.onnx.arguments import fixed
from wasmc.frontend.onnx.operators.slicing import pad_or_crop
from wasmc.frontend.onnx.registry import operator
from wasmc.frontend.onnx.windows import Window, channels_first, channels_last
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect

_MAX_GROWTH = 2  # of one axis of stored weights. Sparser ones are spread out when the model loads.


def window_of(weights: Tensor, kernel_shape: Sequence[int] = (), **geometry: Any) -> Window:
    found = fixed(weights.shape, "weights' shape")[2:]
    declared = list(kernel_shape)
    expect(declared in ([], found), f"kernel_shape {declared} does not fit {weights.type}")
    return Window(found, **geometry)


@operator("Conv")
def conv(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int = 1, **geometry: Any
) -> Tensor:
    window = window_of(weights, **geometry)
    weights = ops.transpose(weights, (*range(2, weights.rank), 1, 0))
    y = ops.conv(window.padded(channels_last(x)), weights, window.strides, window.dilations, group)
    return channels_first(_biased(y, bias))


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + ops.with_shape(bias, y.shape[-1:])


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **geometry: Any,
) -> Tensor:
    """One ordinary convolution computes every phase of the stride as channels, which then move into space."""
    window, x = window_of(weights, **geometry), channels_last(x)
    batch, *space, _ = x.shape
    rank, strides = len(space), window.strides
    starts, lengths = _transposed_extent(window, space, output_padding or [0] * rank, output_shape[-rank:])
    kernel = _by_phase(weights, window, group)
    firsts = [start // stride for start, stride in zip(starts, strides, strict=True)]
    before = [taps - 1 - first for taps, first in zip(kernel.shape, firsts, strict=False)]
    after = [dims.ceil_div(starts[i] + lengths[i], strides[i]) - space[i] for i in range(rank)]
    y = ops.conv(pad_or_crop(x, (0, *before, 0), (0, *after, 0)), kernel, [1] * rank, [1] * rank, group)
    coarse, filters = y.shape[1:-1], weights.shape[1]
    y = ops.reshape(y, (batch, *coarse, group, *strides, filters))
    y = ops.transpose(y, (0, *(j for i in range(rank) for j in (1 + i, 2 + rank + i)), 1 + rank, y.rank - 1))
    fine = (n * stride for n, stride in zip(coarse, strides, strict=True))
    y = ops.reshape(y, (batch, *fine, group * filters))
    skipped = [start % stride for start, stride in zip(starts, strides, strict=True)]
    return channels_first(_biased(ops.crop(y, (0, *skipped, 0), (batch, *lengths, group * filters)), bias))


def _transposed_extent(
    window: Window, space: Sequence[Dim], extra: Sequence[int], wanted: Sequence[Dim]
) -> tuple[list[Dim], list[Dim]]:
    """Where the result starts on each axis of the full transposed convolution, and how long it is."""
    axes = zip(space, window.strides, window.spans, extra, strict=True)
    full = [(length - 1) * stride + span + more for length, stride, span, more in axes]
    if wanted:
        before, _ = window.halves([dims.maximum(a - b, 0) for a, b in zip(full, wanted, strict=True)])
        return before, list(wanted)
    before, after = window.padding(space)
    if window.auto_pad.startswith("SAME"):
        sizes = zip(full, space, window.strides, strict=True)
        before, after = window.halves([dims.maximum(whole - n * stride, 0) for whole, n, stride in sizes])
    return before, [dims.maximum(n - a - b, 0) for n, a, b in zip(full, before, after, strict=True)]


def _by_phase(weights: Tensor, window: Window, group: int) -> Tensor:
    """`[channels, filters, *window]` as `[*taps, channels / group, (group, *phase, filters)]`."""
    channels, filters, *_ = fixed(weights.shape, "weights' shape")
    rank = len(window.strides)
    taps = [-(-span // stride) for span, stride in zip(window.spans, window.strides, strict=True)]
    for axis, (count, stride, gap) in enumerate(zip(taps, window.strides, window.dilations, strict=True)):
        weights = _spread(weights, 2 + axis, gap, count * stride)
    pairs = [n for pair in zip(taps, window.strides, strict=True) for n in pair]
    weights = ops.reshape(weights, (group, channels // group, filters, *pairs))
    weights = ops.transpose(weights, (*range(3, weights.rank, 2), 1, 0, *range(4, weights.rank, 2), 2))
    weights = ops.flip(weights, *range(rank))
    return ops.reshape(weights, (*taps, channels // group, group * math.prod(window.strides) * filters))


def _spread(weights: Tensor, axis: int, gap: int, length: int) -> Tensor:
    """Puts the taps of an axis `gap` apart, among zeros. Constants stay constant, to be packed."""
    if weights.shape[axis] == length:
        return weights
    moved = ops.move_axis(weights, axis, 0)
    if (known := ops.value_of(moved)) is None or length > _MAX_GROWTH * len(known):
        zeros = ops.full((length, *moved.shape[1:]), 0, moved.dtype)
        return ops.move_axis(ops.scatter(zeros, ops.iota(moved.shape[0]) * gap, moved), 0, axis)
    spread = np.zeros((length, *known.shape[1:]), known.dtype)
    spread[: len(known) * gap : gap] = known
    return ops.move_axis(ops.constant(spread), 0, axis)
