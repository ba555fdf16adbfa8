"""Lowers a fused group: picks the template of its anchor, and hands it the prologue and the epilogue."""

from __future__ import annotations

from functools import partial

from wasmc.graph.core import Tensor
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.lowered import Canvas, Fused, Gemm, Paste
from wasmc.graph.primitives.reduction import Normalize, Reduce, Softmax
from wasmc.kernels import gemm, pointwise, reduction
from wasmc.loop.expr import Expr
from wasmc.loop.indices import Index, flatten
from wasmc.loop.stmt import Store
from wasmc.program.kernel import KernelBuilder, lower
from wasmc.program.lowerings.elements import Elements, result_index


class Group:
    def __init__(self, body: Graph, k: KernelBuilder) -> None:
        self.k = k
        (self.root,) = body.outputs
        pasting = isinstance(self.root.op, Paste)
        self.value = self.root.inputs[1] if pasting else self.root
        self.result = k.result_from(body.inputs.index(self.root.inputs[0])) if pasting else k.result()
        read = {x for node in body.nodes for x in node.inputs[isinstance(node.op, Paste) :]}
        self.stored = {x: k.operand(position) for position, x in enumerate(body.inputs) if x in read}
        self.elements = Elements(self.stored)
        self._readers = {x: node.outputs[0] for node in body.nodes for x in node.inputs}

    def store(self, index: Index, value: Expr) -> Store:
        place = index if self.value is self.root else result_index(self.root, index)
        return Store(self.result + flatten(place, self.root.shape), value)

    def sink(self, anchor: Tensor, index: Index, value: Expr) -> None:
        """Follows an element of the anchor to its place in the result, and stores it there."""
        x = anchor
        while x != self.value:
            x = self._readers[x]
            index = result_index(x, index)
        store = self.store(index, Elements(self.stored, {anchor: value})(x, index))
        self.k.store(store.pointer, store.value)


@lower.register
def _fused(op: Fused, k: KernelBuilder) -> None:
    group = Group(op.body, k)
    for node in op.body.nodes:
        (anchor,) = node.outputs
        if _template(anchor, group):
            k.name = type(anchor.op).__name__.lower()
            return
    k.name = "pointwise"
    x = group.value
    pointwise.pointwise(
        k, x.shape, lambda i: group.store(i, group.elements(x, i)), pointwise.PointwiseSchedule()
    )


def _template(anchor: Tensor, group: Group) -> bool:
    """Writes the kernel if `anchor` has a template."""
    if not anchor.inputs:
        return False
    k, x = group.k, anchor.inputs[0]
    source, sink = partial(group.elements, x), partial(group.sink, anchor)
    match op := anchor.op:
        case Gemm():
            panels = anchor.inputs[1]
            width = panels.shape[-1]
            assert isinstance(width, int)
            shape = gemm.GemmShape(*op.split(x, panels), op.columns, width)
            gemm.gemm(k, shape, source, group.stored[panels], sink, gemm.default_schedule(k.target))
        case Reduce():
            reduction.reduce(k, op.fn, x.shape, op.axes, source, sink, reduction.ReduceSchedule())
        case Softmax():
            reduction.softmax(k, x.shape, x.dtype, source, sink)
        case Normalize():
            reduction.normalize(k, x.shape, x.dtype, op.epsilon, source, sink)
        case Canvas():
            pointwise.margins(k, group.result, op.shape, op.before, op.after, source(()))
        case _:
            return False
    return True
