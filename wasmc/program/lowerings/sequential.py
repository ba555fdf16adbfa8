"""Lowers the primitives that take part in no fusion."""

from __future__ import annotations

from wasmc.base.dims import product
from wasmc.graph.primitives.ordering import Argsort, Scatter
from wasmc.graph.primitives.reduction import Accumulate
from wasmc.kernels import sequential
from wasmc.program.kernel import KernelBuilder, lower


@lower.register
def _accumulate(op: Accumulate, k: KernelBuilder) -> None:
    shape = k.operand_types[0].shape
    outer, inner = product(shape[: op.axis]), product(shape[op.axis + 1 :])
    sequential.accumulate(k, op.fn, k.result_from(0), outer, shape[op.axis], inner)


@lower.register
def _scatter(op: Scatter, k: KernelBuilder) -> None:
    (rows, *row), (count,) = k.operand_types[0].shape, k.operand_types[1].shape
    sequential.scatter(k, op.fn, k.result_from(0), rows, product(row), k.operand(1), k.operand(2), count)


@lower.register
def _argsort(op: Argsort, k: KernelBuilder) -> None:
    *rows, length = k.operand_types[0].shape
    sequential.argsort(k, k.operand(0), k.result(), product(rows), length, op.descending)
