"""Turns padding and joining into writes in place, so that the producer of each part stores it there."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from wasmc.base.dims import Dim, symbols_of
from wasmc.graph import ops
from wasmc.graph.core import Node, Op, Tensor
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.lowered import Canvas, Paste
from wasmc.graph.primitives.movement import Concat, Pad, Slice
from wasmc.graph.primitives.sources import Constant
from wasmc.passes.rewriting import Replacement, Uses


def paste_parts(x: Tensor, uses: Uses) -> Tensor | None:
    if isinstance(x.op, Pad):
        part, fill = x.inputs
        return _build(Paste(x.op.before), _build(Canvas(x.shape, x.op.before, x.op.after, x.key), fill), part)
    if not isinstance(x.op, Concat):
        return None
    starts: list[Dim] = [0] * x.rank
    canvas = _build(Canvas(x.shape, tuple(starts), tuple(starts), x.key), ops.constant(0, x.dtype))
    for part in x.inputs:
        canvas = _build(Paste(tuple(starts)), canvas, part)
        starts[x.op.axis] += part.shape[x.op.axis]
    return canvas


def _build(op: Op, *inputs: Tensor) -> Tensor:
    return Node(op, inputs).outputs[0]


def share_padding(graph: Graph) -> dict[Tensor, Replacement]:
    """Lets the other readers of a padded tensor read the inside of the padded one, which saves a copy."""
    plan: dict[Tensor, Replacement] = {}
    for node in graph.nodes:
        if not isinstance(op := node.op, Pad):
            continue
        x, fill = node.inputs
        known_early = isinstance(fill.op, Constant) and op.symbols <= symbols_of(x.shape)
        computed = x.inputs and len(x.node.outputs) == 1 and x not in graph.outputs
        if known_early and computed and graph.uses[x] > 1 and x not in plan:
            plan[x] = partial(_inside_of_padded, x, op, fill)
            plan[node.outputs[0]] = partial(_padded, x)
    return plan


def _inside_of_padded(x: Tensor, op: Pad, fill: Tensor, new: Mapping[Tensor, Tensor]) -> Tensor:
    return _build(Slice(op.before, (1,) * x.rank, x.shape), _build(op, new[x], fill))


def _padded(x: Tensor, new: Mapping[Tensor, Tensor]) -> Tensor:
    return new[x].inputs[0]
