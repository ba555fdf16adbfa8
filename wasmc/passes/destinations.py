"""Turns padding and joining into writes in place, so that the producer of each part stores it there."""

from __future__ import annotations

from wasmc.base.dims import Dim
from wasmc.graph import ops
from wasmc.graph.core import Node, Op, Tensor
from wasmc.graph.graph import Graph, GraphBuilder
from wasmc.graph.primitives.lowered import Canvas, Paste
from wasmc.graph.primitives.movement import Concat, Pad
from wasmc.graph.primitives.sources import Constant, Parameter
from wasmc.passes.rewriting import Uses, rebuilt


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


def share_padding(graph: Graph) -> Graph:
    """Lets the other readers of a padded tensor read the inside of the padded one, which saves a copy."""
    pads = {
        node.inputs[0]: node.op
        for node in reversed(graph.nodes)
        if isinstance(node.op, Pad) and isinstance(node.inputs[1].op, Constant) and not node.op.symbols
    }
    fills = {
        (node.inputs[0], node.op): node.inputs[1]
        for node in reversed(graph.nodes)
        if isinstance(node.op, Pad)
    }
    builder = GraphBuilder(graph.inputs, graph.symbols)
    new = {x: x for x in graph.inputs}
    padded: dict[tuple[Tensor, ...], Tensor] = {}
    for old in graph.nodes:
        if isinstance(old.op, Pad) and old.inputs in padded and pads[old.inputs[0]] == old.op:
            new[old.outputs[0]] = padded[old.inputs]
        else:
            node = rebuilt(old, [new[x] for x in old.inputs], share_padding)
            builder.add(node)
            new.update(zip(old.outputs, node.outputs, strict=True))
        for x in old.outputs:
            if (
                x in pads
                and graph.uses[x] > 1
                and x not in graph.outputs
                and not isinstance(x.op, Constant | Parameter)
            ):
                fill = fills[x, pads[x]]
                padded[x, fill] = _build(pads[x], new[x], fill)
                new[x] = ops.crop(padded[x, fill], pads[x].before, x.shape)
                builder.add(new[x], label=old.label)
    return builder.finish([new[x] for x in graph.outputs], graph.output_names)
