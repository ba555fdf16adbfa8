"""Applies trees to a table or a sparse matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import ModelError
from wasmc.frontend.tabular.columns import Column, Input, Numbers
from wasmc.frontend.tabular.sparse import Sparse
from wasmc.frontend.tabular.table import Data, Table
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.primitives.forest import Forest
from wasmc.graph.trees import Tree, sum_trees_of


def forest_over(
    x: Data,
    trees: Sequence[Tree],
    base: Array,
    dtype: DType,
    *,
    strict: bool = False,
    absent: float = 0.0,
    views: Sequence[Callable[[Tensor], Tensor]] = (lambda x: x,),
) -> Tensor:
    """`wasmc.graph.trees.sum_trees` on `x` as `dtype`, with `absent` where a sparse matrix has no entry.

    Feature `view * x.width + column` is that column as changed by `views[view]`.
    """
    read: list[Array] = []

    def columns(used: Array) -> Tensor:
        if used[0] < 0 or used[-1] >= len(views) * x.width:
            raise ModelError(f"a tree reads a feature that is not among its {x.width} columns")
        read.append(used % x.width)
        parts = [(view, x.select(read[0][used // x.width == i])) for i, view in enumerate(views)]
        return ops.concat([view(_dense(part, dtype, absent)) for view, part in parts if part.width], 1)

    result = sum_trees_of(columns, trees, base, strict)
    if isinstance(x, Table):
        numbers = [column.numbers() for column in x.columns]  # a record has them all, read or not
        if isinstance(result.op, Forest):
            _note_thresholds([numbers[i] for i in read[0]], result.op)
    return result


def category_codes(column: Column, names: Sequence[Any]) -> Tensor:
    """`column.encode` for a library that takes names only from a pandas column of dtype "category"."""
    codes = column.encode(names)
    if isinstance(column, Input):
        column.field.dtype, column.field.categories = "category", column.field.categories or tuple(names)
    return codes


def with_codes(x: Table, codes: Mapping[int, Tensor]) -> Table:
    """`x` with some columns replaced by int32 codes, of which the negative ones are missing."""
    columns = list(x.columns)
    for position, code in codes.items():
        columns[position] = Numbers.of(ops.where(code < 0, np.nan, ops.cast(code, DType.F32)))
    return replace(x, columns=tuple(columns))


def _dense(x: Data, dtype: DType, absent: float) -> Tensor:
    return x.dense(dtype, absent) if isinstance(x, Sparse) else x.dense(dtype)


def _note_thresholds(columns: Sequence[Numbers], forest: Forest) -> None:
    """Tells verification of the last value that goes left at each split, and the first that does not."""
    splits = forest.splits
    features = np.concatenate([splits.feature[~splits.categorical], splits.feature[splits.member_of]])
    values = np.concatenate([splits.threshold[~splits.categorical], splits.members])
    order = np.argsort(features, kind="stable")
    bounds = np.searchsorted(features[order], np.arange(1, len(columns)))
    for column, own in zip(columns, np.split(values[order], bounds), strict=True):
        last = np.unique(own)
        with np.errstate(over="ignore"):
            column.note(np.concatenate([last, np.nextafter(last, np.inf)]))
