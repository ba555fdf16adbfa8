"""Moves work on weights from every run to the moment of loading."""

from __future__ import annotations

from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.graph import GraphBuilder
from wasmc.graph.primitives.lowered import Once
from wasmc.graph.primitives.sources import Constant


def precomputed(x: Tensor) -> Tensor:
    """`x`, computed once if it depends on weights alone."""
    if isinstance(x.op, Constant | Once) or not x.node.is_fixed:
        return x
    return ops.apply(Once(GraphBuilder(()).finish([x])))
