"""Operators that count distinct values."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import one_of
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect

_MAX_SKIPS = 64


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (ops.flatten(x), 0) if axis is None else (x, ops.axis_of(axis, x.rank))
    count = x.shape[axis]
    rows = ops.reshape(ops.move_axis(x, axis, 0), (count, dims.product(x.shape[:axis] + x.shape[axis + 1 :])))

    def sort_by_column(step: Dim, order: Tensor, table: Tensor) -> list[Tensor]:
        column = ops.flatten(ops.narrow(table, 1, table.shape[1] - 1 - step, 1))
        return [ops.lookup(order, ops.argsort(ops.lookup(column, order)))]

    places = ops.iota(count)
    (order,) = ops.scan(rows.shape[1], [places], [rows], sort_by_column)
    here, before = ops.lookup(rows, order), ops.lookup(rows, ops.lookup(order, ops.maximum(places - 1, 0)))
    differs = ops.not_equal(here, before) & ~(ops.isnan(here) & ops.isnan(before))
    new = ops.reduce_max(differs, 1) | ops.equal(places, 0)
    firsts = ops.lookup(order, ops.nonzero(new))
    groups = ops.scatter(places, order, ops.accumulate(Fn.ADD, ops.cast(new, DType.I32), 0) - 1)
    if not sorted:
        by_arrival = ops.argsort(firsts)
        firsts, groups = ops.lookup(firsts, by_arrival), ops.lookup(ops.argsort(by_arrival), groups)
    zeros, ones = ops.full(firsts.shape, 0, DType.I32), ops.full((count,), 1, DType.I32)
    counts = ops.scatter(zeros, groups, ones, Fn.ADD)
    return ops.lookup(x, firsts, axis), *(ops.cast(v, DType.I64) for v in (firsts, groups, counts))


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    one_of("mode", mode, "TF", "IDF", "TFIDF")
    expect(0 <= max_skip_count <= _MAX_SKIPS, f"max_skip_count must be from 0 to {_MAX_SKIPS}")
    tokens, width = ops.with_rank(ops.cast(x, DType.I64), 2), max(ngram_indexes) + 1
    counts, seen = ops.full((width, tokens.shape[0]), 0, DType.F32), 0
    for n, (start, end) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = np.reshape(np.array(pool_int64s[start:end], np.int64), (-1, n))
        columns, seen = ops.constant(ngram_indexes[seen : seen + len(grams)], DType.I32), seen + len(grams)
        if len(grams) and min_gram_length <= n <= max_gram_length:
            for gap in range(1, max_skip_count + 2 if n > 1 else 2):
                windows = ops.squeeze(ops.windows(ops.unsqueeze(tokens, 2), [n], [1], [gap]), 3)
                found = ops.reduce_min(ops.equal(windows, ops.constant(grams[:, None, None])), 3)
                counts = ops.scatter(counts, columns, ops.reduce_sum(ops.cast(found, DType.F32), 2), Fn.ADD)
    y = ops.reshape(ops.transpose(counts, (1, 0)), (*x.shape[:-1], width))
    y = ops.minimum(y, 1) if mode == "IDF" else y
    return y * ops.constant(weights, DType.F32) if weights and mode != "TF" else y
