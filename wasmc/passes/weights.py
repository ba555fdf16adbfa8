"""Moves work on weights from every run to the moment of loading."""

from __future__ import annotations

from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.graph import GraphBuilder
from wasmc.graph.primitives.lowered import Once
from wasmc.graph.primitives.sources import Constant, Parameter


def precomputed(x: Tensor) -> Tensor:
    """`x`, computed once if it depends on weights alone."""
    if isinstance(x.op, Constant | Once) or not is_fixed(x):
        return x
    return ops.apply(Once(GraphBuilder(()).finish([x])))


def is_fixed(x: Tensor) -> bool:
    """Whether `x` is the same on every run."""
    pending, seen = [x.node], {x.node}
    while pending:
        node = pending.pop()
        if isinstance(node.op, Parameter) or node.op.symbols or node.op.defines or node.op.has_effect:
            return False
        fresh = [operand.node for operand in node.inputs if operand.node not in seen]
        seen.update(fresh)
        pending += fresh
    return True
