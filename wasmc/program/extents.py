"""Kernels count in 32 bits. The arena bounds each stored tensor, and this bounds the fused ones."""

from __future__ import annotations

from collections.abc import Iterator

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.errors import UnsupportedError
from wasmc.base.limits import MAX_TENSOR_BYTES
from wasmc.graph.core import Node
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.lowered import Gemm, Transform
from wasmc.graph.primitives.movement import Reshape
from wasmc.graph.primitives.reduction import Normalize, Reduce, Softmax
from wasmc.loop.expr import size
from wasmc.loop.indices import matching_axes
from wasmc.program.driver import Driver

_TOO_MANY = " elements, and the limit is 2**31 - 1"


def check_extents(body: Graph, label: str, driver: Driver) -> None:
    stored = {x.size for x in (*body.inputs, *body.outputs)}
    subject = f"a tensor of node {label!r} has " if label else "a tensor has "
    for count in dict.fromkeys(count for node in body.nodes for count in _counts(node)):
        if dims.at_most(count, MAX_TENSOR_BYTES):
            continue
        if isinstance(count, int):
            raise UnsupportedError(f"{subject}{count:,}{_TOO_MANY}")
        if not any(whole != 0 and (whole % count == 0 or dims.at_most(count, whole)) for whole in stored):
            with driver.when(size(count, DType.F64) > MAX_TENSOR_BYTES):
                driver.fail(["an intermediate tensor has ", count, _TOO_MANY])


def _counts(node: Node) -> Iterator[Dim]:
    """The ranges that one index runs over. The windows of a convolution, as a whole, may well be larger."""
    (x,) = node.outputs
    yield from x.shape
    if isinstance(node.op, Reshape):
        yield from (dims.product(x.shape[axes]) for _, axes in matching_axes(x.inputs[0].shape, x.shape))
    elif isinstance(node.op, Gemm | Softmax | Normalize):
        yield dims.product(x.shape[:-1])
    elif isinstance(node.op, Reduce | Transform):
        yield x.size
