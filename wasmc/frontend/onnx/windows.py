"""The geometry that convolution and pooling share. ONNX is channels-first, and the graph channels-last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.frontend.onnx.arguments import one_of
from wasmc.graph import ops
from wasmc.graph.core import Operand, Requirement, Tensor, expect


def channels_last(x: Tensor) -> Tensor:
    expect(x.rank >= 3, f"{x.type} has no spatial axes")
    return ops.move_axis(x, 1, -1)


def channels_first(x: Tensor) -> Tensor:
    return ops.move_axis(x, -1, 1)


@dataclass(frozen=True)
class Window:
    """Its fields are named after the attributes, so that an operator can pass them on as they come."""

    kernel_shape: Sequence[int]
    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()
    pads: Sequence[int] = ()
    auto_pad: str = "NOTSET"

    def __post_init__(self) -> None:
        rank = len(self.kernel_shape)
        defaults = {"strides": (1,) * rank, "dilations": (1,) * rank, "pads": (0, 0) * rank}
        for name, default in defaults.items():
            given = tuple(getattr(self, name)) or default
            expect(len(given) == len(default), f"{name} {list(given)} do not fit {rank} spatial axes")
            object.__setattr__(self, name, given)
        positive = min((*self.kernel_shape, *self.strides, *self.dilations), default=0) > 0
        expect(positive, "the size, stride and dilation of a window must be positive")
        one_of("auto_pad", self.auto_pad, "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel_shape, self.dilations, strict=True)]

    def padding(self, space: Sequence[Dim]) -> tuple[list[Dim], list[Dim]]:
        """The amounts before and after each spatial axis."""
        rank = len(self.kernel_shape)
        expect(len(space) == rank, f"a window with {rank} axes does not fit {len(space)} spatial axes")
        if not self.auto_pad.startswith("SAME"):
            pads = (0, 0) * rank if self.auto_pad == "VALID" else self.pads
            return list(pads[:rank]), list(pads[rank:])
        axes = zip(space, self.strides, self.spans, strict=True)
        missing = [(dims.ceil_div(size, stride) - 1) * stride + span - size for size, stride, span in axes]
        return self.halves([dims.maximum(amount, 0) for amount in missing])

    def halves(self, totals: Sequence[Dim]) -> tuple[list[Dim], list[Dim]]:
        smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return (smaller, larger) if self.auto_pad == "SAME_UPPER" else (larger, smaller)

    def padded(self, x: Tensor, fill: Operand = 0, extra: Sequence[Dim] = ()) -> Tensor:
        """Pads a channels-last tensor, with `extra` at the ends. The run fails if no window fits."""
        before, after = self.padding(x.shape[1:-1])
        after = [a + b for a, b in zip(after, extra or [0] * len(after), strict=True)]
        for length, span, *margins in zip(x.shape[1:-1], self.spans, before, after, strict=True):
            message = ("the size ", length, f" is too small for a window of {span}")
            needed = span * dims.minimum(length, 1)
            x = ops.require(x, Requirement(needed, length + dims.total(margins), message, exact=False))
        return ops.pad(x, (0, *before, 0), (0, *after, 0), fill)
