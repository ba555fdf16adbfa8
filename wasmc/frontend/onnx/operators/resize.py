"""Resize, one axis at a time. Coordinates are computed in float32, as onnxruntime computes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.errors import ModelError
from wasmc.frontend.onnx.arguments import along, choose, one_of, scalar, sizes
from wasmc.frontend.onnx.registry import operator
from wasmc.frontend.onnx.windows import channels_first, channels_last
from wasmc.graph import ops
from wasmc.graph.core import Requirement, Tensor

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: ops.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: ops.floor(x + 0.5),
    "floor": ops.floor,
    "ceil": ops.ceil,
}
_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
_CROPPING = "tf_crop_and_resize"
_UNROLLED_TAPS = 4


@dataclass(frozen=True)
class _Axis:
    size: Dim
    length: Dim  # of the result
    scale: Tensor
    region: tuple[Tensor, Tensor] | None
    exact: bool  # whether the scale is length / size


def _real(size: Dim) -> Tensor:
    return ops.as_tensor(size, DType.F32)


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return ops.where(distance <= 1, near, ops.where(distance < 2, far, 0))


@dataclass(frozen=True)
class _Method:
    """Its fields are the attributes of the operator."""

    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    antialias: int = 0

    def coordinates(self, axis: _Axis) -> Tensor:
        """Where each element of the result is in the input."""
        i, last, several = ops.iota(axis.length, DType.F32), _real(axis.size - 1), _real(axis.length) > 1
        centred, gaps = (i + 0.5) / axis.scale - 0.5, _real(dims.maximum(axis.length - 1, 1))
        if axis.region is not None:
            start, end = axis.region
            spread = start * last + i * (end - start) * last / gaps
            return ops.where(several, spread, (start + end) * 0.5 * last)
        modes = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + (_real(axis.size) - _real(axis.length) / axis.scale) / 2,
            "pytorch_half_pixel": ops.where(several, centred, 0),
            "align_corners": i * last / gaps,
            "asymmetric": i / axis.scale,
            "tf_half_pixel_for_nn": (i + 0.5) / axis.scale,
        }
        return choose("coordinate_transformation_mode", self.coordinate_transformation_mode, modes)

    def repeats(self, axis: _Axis) -> int | None:
        """How often each element is repeated, if that is all that happens."""
        factor, transform = dims.floor_div(axis.length, axis.size), self.coordinate_transformation_mode
        if not (axis.exact and isinstance(factor, int) and axis.length == axis.size * factor) or axis.region:
            return None
        floors = transform in ("asymmetric", "tf_half_pixel_for_nn") and self.nearest_mode in ("floor", "old")
        rounds = transform in _CENTRED and self.nearest_mode.startswith("round")
        return factor if factor == 1 or (self.mode == "nearest" and (floors or rounds)) else None

    def resized(self, x: Tensor, position: int, axis: _Axis) -> Tensor:
        if (factor := self.repeats(axis)) is not None:
            return ops.repeat(x, position, factor)
        message = ("an empty axis cannot grow",)
        needed = Requirement(dims.minimum(axis.length, 1), axis.size, message, exact=False)
        x, source = ops.require(x, needed), self.coordinates(axis)
        if self.mode != "nearest":
            y = self._interpolated(x, position, axis, source)
        elif self.nearest_mode == "old":
            y = _read(x, ops.where(axis.scale < 1, ops.ceil(source), ops.floor(source)), position)
        else:
            y = _read(x, choose("nearest_mode", self.nearest_mode, _ROUNDINGS)(source), position)
        if axis.region is None:
            return y
        outside = along((source < 0) | (source > _real(axis.size - 1)), position, x.rank)
        return ops.where(outside, ops.cast(ops.constant(self.extrapolation_value), x.dtype), y)

    def _interpolated(self, x: Tensor, position: int, axis: _Axis, source: Tensor) -> Tensor:
        radius = choose("mode", self.mode, {"linear": 1, "bilinear": 1, "cubic": 2})
        shrink = ops.minimum(axis.scale, 1) if self.antialias else ops.constant(1, DType.F32)
        reach = ops.size_from(ops.ceil(radius / shrink))
        taps = ops.floor(source) + ops.unsqueeze(ops.iota(2 * reach, DType.F32) - (reach - 1), 1)
        distance = abs(taps - source) * shrink
        weights = ops.maximum(1 - distance, 0) if radius == 1 else cubic_weight(distance, self.cubic_coeff_a)
        if self.exclude_outside:
            weights = ops.where((taps >= 0) & (taps < axis.size), weights, 0)
        if self.exclude_outside or self.antialias:
            total = ops.reduce_sum(weights, 0)
            weights /= ops.where(ops.equal(total, 0), 1, total)
        weights = ops.reshape(ops.cast(weights, x.dtype), weights.shape + (1,) * (x.rank - 1 - position))
        if not isinstance(reach, int) or 2 * reach > _UNROLLED_TAPS:
            return ops.reduce_sum(_read(x, taps, position) * weights, position)
        rows = map(ops.constant, range(2 * reach))
        terms = (_read(x, ops.take(taps, i), position) * ops.take(weights, i) for i in rows)
        return reduce(Tensor.__add__, terms)


def _read(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    return ops.lookup(x, ops.clip(ops.cast(positions, DType.I32), 0, x.shape[axis] - 1), axis)


def _scaled(size: Dim, scale: Tensor) -> tuple[Dim, bool]:
    """The length that a scale gives, and whether it is the exact product."""
    scale = ops.validate(scale, scale > 0, "a scale must be positive")
    known = ops.value_of(scale)
    if known is not None and (ratio := Fraction(float(known))).denominator <= 64:
        return size * ratio.numerator // ratio.denominator, ratio.denominator == 1
    return ops.size_from(ops.floor(_real(size) * scale)), False


def _numbers(x: Tensor, count: int) -> list[Tensor]:
    x = ops.cast(ops.with_shape(x, (count,)), DType.F32)
    return [scalar(ops.narrow(x, 0, i, 1)) for i in range(count)]


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
    **attributes: Any,
) -> Tensor:
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", "not_larger", "not_smaller")
    method, chosen = _Method(**attributes), [ops.axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    old = [x.shape[axis] for axis in chosen]
    if lengths is not None and lengths.size != 0:
        new = [(length, True) for length in sizes(lengths)]
        factors = [_real(length) / _real(size) for (length, _), size in zip(new, old, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            pick = ops.minimum if keep_aspect_ratio_policy == "not_larger" else ops.maximum
            factors = [reduce(pick, factors)] * len(old)
            new = [(ops.size_from(ops.floor(_real(size) * factors[0] + 0.5)), False) for size in old]
    elif scales is None:
        raise ModelError("it needs scales or sizes")
    else:
        factors = _numbers(scales, len(old))
        new = [_scaled(size, factor) for size, factor in zip(old, factors, strict=True)]
    plan = {}
    cropping = method.coordinate_transformation_mode == _CROPPING
    whole = ops.constant([0] * len(old) + [1] * len(old))
    ends = _numbers(roi if cropping and roi is not None else whole, 2 * len(old))
    for i, axis in enumerate(chosen):
        region = (ends[i], ends[len(old) + i]) if cropping else None
        plan[axis] = _Axis(old[i], new[i][0], factors[i], region, new[i][1])
    return _apply(x, method, {i: axis for i, axis in plan.items() if method.repeats(axis) != 1})


def _apply(x: Tensor, method: _Method, plan: dict[int, _Axis]) -> Tensor:
    if plan and min(plan) >= 2:
        spatial = {i - 1: axis for i, axis in plan.items()}
        return channels_first(_apply_in_place(channels_last(x), method, spatial))
    return _apply_in_place(x, method, plan)


def _apply_in_place(x: Tensor, method: _Method, plan: dict[int, _Axis]) -> Tensor:
    rounds = method.mode != "nearest" and not x.dtype.is_float
    y = ops.cast(x, DType.F32 if x.dtype.itemsize < 4 else DType.F64) if rounds else x
    for position in sorted(plan, reverse=True):
        y = method.resized(y, position, plan[position])
    return ops.cast(ops.clip(ops.rint(y), x.dtype.lowest, x.dtype.highest), x.dtype) if rounds else y


@operator("Resize", "Upsample")
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest") -> Tensor:
    scales = scales if isinstance(scales, Tensor) else ops.constant(scales, DType.F32)
    return resize(x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="old")
