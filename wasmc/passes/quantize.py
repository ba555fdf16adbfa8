"""Stores weights as int8 or float16.

int8 weights have one scale for each output channel, or for each row of an embedding. Where an integer
kernel is the faster one, activations are converted on the fly, with a scale for each row or image. So no
input is ever clipped to a range that a sample happened to have. They become 7-bit numbers, which is fastest,
or int16, which adds no error to speak of.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.graph import ops
from wasmc.graph.core import Op, Tensor, concrete
from wasmc.graph.primitives.contraction import Conv, MatMul
from wasmc.graph.primitives.movement import Take
from wasmc.passes import winograd
from wasmc.passes.integers import BURST_WEIGHT, SEVEN_BITS, burst_weights, bursts
from wasmc.passes.rewriting import Uses

MODES = ("int8", "f16")

_MIN_WEIGHTS = 1024  # smaller tensors are not worth their error
_MIN_INTEGER_SIDE = 64  # for a narrower product, converting the activations costs more than it saves
_ROUNDER = 1.5 * 2**23  # adding it leaves a rounded integer in the low bits of a float32
_TINY = 1e-30
_QUIETEST = 0.5  # of the median channel


def weights_of(x: Tensor) -> Tensor | None:
    """The weights of the layer that computes `x`, if they can be quantized."""
    if x.dtype is not DType.F32 or not isinstance(x.op, MatMul | Conv | Take):
        return None
    weights = x.inputs[0 if isinstance(x.op, Take) else 1]
    value = ops.value_of(weights)
    if value is None or value.size < _MIN_WEIGHTS or not np.isfinite(value).all():
        return None
    fits = isinstance(x.op, Conv) or (value.ndim == 2 and x.op in (MatMul(), Take(0)))
    return weights if fits else None


@dataclass(frozen=True)
class Channels:
    """What a sample shows of each input channel of a layer."""

    mean: Array
    reach: Array  # the farthest that it strays from its mean


@dataclass(frozen=True)
class Quantizer:
    """A rule for the layers whose weights are `chosen`. Those in `coarse` may take 7-bit activations."""

    mode: str
    chosen: Collection[Tensor]
    coarse: Collection[Tensor] = ()
    channels: Mapping[Tensor, Channels] = field(default_factory=dict)

    def rule(self, x: Tensor, uses: Uses) -> Tensor | None:
        weights = weights_of(x)
        if weights is None or weights not in self.chosen:
            return None
        a, value, seen = x.inputs[0], np.asarray(ops.value_of(weights)), self.channels.get(weights)
        if isinstance(x.op, Take):
            return self._embedding(value, x.inputs[1])
        if self.mode == "f16":
            return ops.apply(x.op, a, ops.cast(_half(value), DType.F32))
        if not runs_on_integers(x):
            steps, scales = _int8(value, tuple(range(value.ndim - 1)))
            y = ops.apply(x.op, a, ops.cast(ops.constant(steps), DType.F32) * ops.constant(scales))
            return y if seen is None else y + _response(seen.mean, value - steps * scales)
        product = _coarse_product if weights in self.coarse else _fine_product
        if seen is None:
            return product(x.op, a, value)
        # The mean goes through the exact weights. A wide channel gives part of its range to its weights.
        heaviest = np.abs(value).max(axis=(*range(value.ndim - 2), -1))
        balance = np.sqrt(_floored(seen.reach) / _floored(heaviest))
        evened = (a - ops.constant(seen.mean)) * ops.constant(1 / balance)
        return product(x.op, evened, value * balance[:, None]) + _response(seen.mean, value)

    def _embedding(self, table: Array, positions: Tensor) -> Tensor:
        if self.mode == "f16":
            return ops.cast(ops.lookup(_half(table), positions), DType.F32)
        steps, scales = (ops.lookup(ops.constant(part), positions) for part in _int8(table, (1,)))
        return ops.cast(steps, DType.F32) * scales


def _response(mean: Array, weights: Array) -> Tensor:
    """What a layer answers to an input that is `mean` everywhere."""
    summed = weights.reshape(-1, *weights.shape[-2:]).sum(axis=0, dtype=np.float64)
    by_group = mean.reshape(-1, len(summed))
    means = np.repeat(by_group, weights.shape[-1] // len(by_group), axis=0).T
    return ops.constant((means * summed).sum(axis=0), DType.F32)


def _floored(sizes: Array) -> Array:
    """A channel that a small sample left quiet may not stay so."""
    return np.asarray(np.maximum(sizes / (np.median(sizes) or sizes.max() or 1), _QUIETEST))


def _half(value: Array) -> Tensor:
    """Weights beyond the range of float16 stay as they are."""
    fits = np.abs(value).max() <= np.finfo(np.float16).max
    return ops.constant(value, DType.F16 if fits else DType.F32)


def _int8(value: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    scales = np.maximum(np.abs(value).max(axes, keepdims=True) / np.float32(127), np.float32(_TINY))
    return np.rint(value / scales).astype(np.int8), scales


def _int8_in_bursts(value: Array) -> tuple[Array, Array]:
    """Coarser where it must be, so that the 16-bit sums of the longest burst cannot overflow."""
    burst = bursts(value.shape[-2])[0]
    _, scales = _int8(value, tuple(range(value.ndim - 1)))
    scales = np.maximum(scales, burst_weights(value, burst) / BURST_WEIGHT).astype(np.float32)
    while (heavy := burst_weights(steps := np.rint(value / scales), burst) > BURST_WEIGHT).any():
        scales[..., heavy] *= 1.01  # rounding went up
    return steps.astype(np.int8), scales


def runs_on_integers(x: Tensor) -> bool:
    if isinstance(x.op, Take) or (isinstance(x.op, Conv) and (x.op.groups > 1 or winograd.is_worthwhile(x))):
        return False
    return min(concrete(x.inputs[1].shape[-2:], {})) >= _MIN_INTEGER_SIDE


def _fine_product(op: Op, a: Tensor, weights: Array) -> Tensor:
    steps, scales = _int8(weights, tuple(range(weights.ndim - 1)))
    heaviest = int(np.abs(steps.reshape(-1, steps.shape[-1]).astype(np.int64)).sum(axis=0).max())
    limit = min(DType.I16.highest, DType.I32.highest // max(heaviest, 1))  # no sum can overflow
    step = ops.maximum(_largest(op, ops.bitcast(a, DType.I32) & 0x7FFFFFFF), _TINY) * (1 / limit)
    rounded = ops.cast(ops.cast(_rounded(a * (1 / step)), DType.I16), DType.I32)
    return _integer_product(op, rounded, steps) * step * ops.constant(scales.reshape(-1))


def _coarse_product(op: Op, a: Tensor, weights: Array) -> Tensor:
    steps, scales = _int8_in_bursts(weights)
    high = ops.maximum(_largest(op, ops.bitcast(a, DType.I32)), 0)
    low = ops.minimum(_largest(op, ops.bitcast(a, DType.U32)), 0)
    step = ops.maximum(high - low, _TINY) * (1 / SEVEN_BITS)
    sums = steps.reshape(-1, steps.shape[-1]).sum(axis=0, dtype=np.int64)
    total = _integer_product(op, _rounded((a - low) * (1 / step)) & SEVEN_BITS, steps)
    return (total * step + low * ops.constant(sums, DType.F32)) * ops.constant(scales.reshape(-1))


def _largest(op: Op, bits: Tensor) -> Tensor:
    """The float with the largest bits in each row or image.

    Floats of one sign order like their bits, which compare faster, and NaN comes out on top.
    """
    axes = range(1, bits.rank) if isinstance(op, Conv) else -1
    return ops.bitcast(ops.reduce_max(bits, axes, keepdims=True), DType.F32)


def _rounded(x: Tensor) -> Tensor:
    """An int32 whose low 16 bits are those of the nearest integer."""
    return ops.bitcast(x + _ROUNDER, DType.I32)


def _integer_product(op: Op, a: Tensor, steps: Array) -> Tensor:
    return ops.cast(ops.apply(op, a, ops.cast(ops.constant(steps), DType.I32)), DType.F32)
