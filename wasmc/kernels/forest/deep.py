"""Finds leaves where a key is as wide as the feature. Ranking a deep forest's thresholds would not pay."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.kernels.forest.layout import Operands
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Expr, Pointer, as_dim, const, maximum, select


def walk(
    b: Builder, forest: Operands, starts: Sequence[tuple[Dim, Pointer]], stride: int, leaves: Pointer
) -> None:
    """Takes each pair of a tree and keys down, side by side, and stores each one's leaf.

    A walk that is done stays at its last split, and repeats it until the others are done too.
    """
    layout = forest.layout

    def child(node: Pointer, keys: Pointer) -> Expr:
        key = keys[as_dim(layout.field(node, "column")) * stride]
        side = (key > layout.field(node, "threshold")).to(DType.I32)
        if layout.set_offset:  # at a categorical split, no key is above the threshold
            offset = layout.field(node, "set").to(DType.I32)
            code = select(offset.eq(0), 0, key.to(DType.I32))
            side |= forest.tables.sets[as_dim(offset + (code >> 3))].to(DType.I32) >> (code & 7) & 1
        return layout.field(node, "left", as_dim(side)).to(DType.I32)

    walks = [(b.cursor(forest.root(tree)), keys) for tree, keys in starts]
    moved = b.var(const(1, DType.I32))
    with b.repeat(moved.ne(0)):
        b.set(moved, const(0, DType.I32))
        for node, keys in walks:
            step = b.var(maximum(child(node, keys), 0))
            b.advance(node, as_dim(step) * layout.step)
            b.set(moved, moved | step)
    for lane, (node, keys) in enumerate(walks):
        b.store(leaves + lane, ~child(node, keys))
