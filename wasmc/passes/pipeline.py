"""The passes, in order."""

from __future__ import annotations

from dataclasses import replace

from wasmc.graph import ops
from wasmc.graph.core import Node, Tensor
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.lowered import Once
from wasmc.graph.primitives.reduction import Softmax
from wasmc.passes import algebra, contractions, simplify
from wasmc.passes.destinations import paste_parts, share_padding
from wasmc.passes.fusion import fuse
from wasmc.passes.layout import sink_transpose, transpose_as_reshape
from wasmc.passes.rewriting import Uses, rewrite, rewrite_fully
from wasmc.passes.widen import widen_half


def optimize(graph: Graph) -> Graph:
    """An equivalent graph in which every node is a kernel, a constant, a check or control flow."""
    graph = rewrite(graph, [simplify.drop_guard, widen_half])
    graph = rewrite_fully(graph, [*simplify.RULES, sink_transpose, *algebra.RULES])
    graph = rewrite(graph, [*contractions.RULES, _softmax_on_rows])
    graph = rewrite_fully(graph, [*simplify.RULES, transpose_as_reshape])
    graph = rewrite(share_padding(graph), [paste_parts, _optimize_setup])
    return fuse(graph)


def _softmax_on_rows(x: Tensor, uses: Uses) -> Tensor | None:
    """The template works along the last axis. Along another, plain reductions vectorize better."""
    if not isinstance(x.op, Softmax) or x.op.axis == x.rank - 1:
        return None
    powers = ops.exp(x.inputs[0] - ops.reduce_max(x.inputs[0], x.op.axis, keepdims=True))
    return powers / ops.reduce_sum(powers, x.op.axis, keepdims=True)


def _optimize_setup(x: Tensor, uses: Uses) -> Tensor | None:
    return Node(replace(x.op, body=optimize(x.op.body)), ()).outputs[0] if isinstance(x.op, Once) else None
