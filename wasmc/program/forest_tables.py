"""Packs a `Forest` into the tables that its kernel reads."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import UnsupportedError
from wasmc.base.limits import MAX_TENSOR_BYTES
from wasmc.graph.primitives.forest import Forest, Splits
from wasmc.kernels.forest.layout import (
    FIRST_CODE,
    MISSING_CODE,
    RANKS,
    SHORT_SET,
    Counts,
    ForestSchedule,
    Layout,
    Tables,
)

_BYTE_CUTS = RANKS - 1


@dataclass(frozen=True)
class PackedForest:
    layout: Layout
    tables: Tables[Array]
    counts: Counts


@dataclass(frozen=True)
class _Column:
    """A column of keys, and the splits that read it."""

    feature: int
    cuts: Array
    missing: int
    splits: Array
    thresholds: Array | int


def pack_forest(forest: Forest, features: int, schedule: ForestSchedule) -> PackedForest:
    splits, run = forest.splits, schedule.walks
    sizes = np.diff(forest.roots, append=len(splits.feature))
    categories = _categories(splits)
    most_codes = max((len(cuts) + FIRST_CODE for cuts in categories.values()), default=0)
    ranked = bool(sizes.max() < RANKS and most_codes <= RANKS)
    ordered = _ordered(splits.threshold).dtype

    numeric = _in_runs(_numeric_columns(splits, ranked), run)
    columns = numeric + _in_runs(_categorical_columns(splits, categories, ranked), run)
    sets, set_offsets = _sets(splits, categories)
    children, first_leaves, values = _children(forest, sizes, merge=not ranked and not forest.linear)
    layout = Layout(
        compared=DType.of(splits.threshold.dtype),
        summed=DType.of(values.dtype),
        width=values.shape[1],
        ranked=ranked,
        column=_holding(len(columns) * (RANKS if ranked else 1) - 1),
        child=DType.I16,
        counts_nodes=False,
        set_offset=max(_holding(len(sets)), DType.U16, key=lambda t: t.itemsize) if categories else None,
        long_sets=ranked and most_codes > SHORT_SET * 8,
        linear=forest.linear is not None,
    )
    if max(children.max() * layout.node.itemsize, ~children.min()) > DType.I16.highest:
        narrow = max(children.max(), ~children.min()) <= DType.I16.highest
        layout = replace(layout, counts_nodes=True) if narrow else replace(layout, child=DType.I32)
    if len(children) * layout.node.itemsize > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"the trees have {len(children):,} splits, which take more than 2 GiB")

    nodes = np.zeros(len(children), layout.node)
    for number, column in enumerate(columns):
        if ranked:
            nodes["test"][column.splits] = number * RANKS + column.thresholds % RANKS
        else:
            nodes["column"][column.splits], nodes["threshold"][column.splits] = number, column.thresholds
    steps = np.where(
        children < 0, 0 if ranked else children, children * (layout.node.itemsize // layout.step)
    )
    nodes["left"], nodes["right"] = steps.T
    if categories:
        nodes["set"] = set_offsets
    if ranked:
        nodes["first"], nodes["middle"] = _leftmost_leaves(children)

    # The trees past the end are the first one again, for walks that have nothing else to do.
    roots = np.pad(forest.roots * layout.node.itemsize, (0, run))
    trees = np.stack([roots, np.pad(first_leaves, (0, run), constant_values=len(values))], axis=1)
    descriptions, cuts = _column_tables(columns, run, ordered)
    flat_values, terms = _leaf_tables(forest, values)
    tables = Tables(
        nodes.view(np.uint8),
        trees.astype(np.int32),
        _depths(forest, run) if ranked else np.zeros(1, np.int32),
        np.repeat(np.array([layout.child.itemsize, 0], np.uint8), [_BYTE_CUTS, RANKS] if ranked else [0, 1]),
        forest.group_starts.astype(np.int32),
        descriptions,
        cuts,
        sets,
        flat_values,
        terms,
        forest.base,
    )
    counts = Counts(features, len(numeric), len(columns), len(sizes), len(forest.base), len(values))
    return PackedForest(layout, tables, counts)


def _holding(largest: int) -> DType:
    return DType.of(np.min_scalar_type(largest))


def _ordered(values: Array) -> Array:
    """Integers that compare as the floats do. NaN is below all of them, and above the key of a NaN."""
    bits = values.view(f"i{values.itemsize}")
    limits = np.iinfo(bits.dtype)
    return np.where(np.isnan(values), limits.min + 1, np.where(bits < 0, -(bits & limits.max), bits))


def _grouped(items: Array, keys: Array) -> list[tuple[int, Array]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(items[order], starts)[1:], strict=True))


def _numeric_columns(splits: Splits, ranked: bool) -> list[_Column]:
    numeric, keys = np.flatnonzero(~splits.categorical), _ordered(splits.threshold)
    limits = np.iinfo(np.int8 if ranked else keys.dtype)
    columns = []
    for kind, own in _grouped(numeric, (splits.feature * 2 + splits.missing_left)[numeric]):
        feature, missing = kind // 2, limits.min if kind % 2 else limits.max
        if not ranked:
            columns.append(_Column(feature, keys[:0], missing, own, keys[own]))
            continue
        cuts, ranks = np.unique(keys[own], return_inverse=True)
        for window, inside in _grouped(np.arange(len(own)), ranks // _BYTE_CUTS):
            start = window * _BYTE_CUTS
            thresholds = ranks[inside] - start + limits.min
            columns.append(
                _Column(feature, cuts[start : start + _BYTE_CUTS], missing, own[inside], thresholds)
            )
    return columns


def _categories(splits: Splits) -> dict[int, Array]:
    """For each feature with categorical splits, the ordered keys of the values that they name."""
    keys, real = _ordered(splits.members), ~np.isnan(splits.members)
    named = dict(_grouped(keys[real], splits.feature[splits.member_of[real]]))
    return {int(f): np.unique(named.get(f, keys[:0])) for f in np.unique(splits.feature[splits.categorical])}


def _categorical_columns(splits: Splits, categories: dict[int, Array], ranked: bool) -> list[_Column]:
    categorical = np.flatnonzero(splits.categorical)
    return [
        _Column(f, categories[f], MISSING_CODE, own, np.iinfo(np.int8 if ranked else categories[f].dtype).max)
        for f, own in _grouped(categorical, splits.feature[categorical])
    ]


def _in_runs(columns: list[_Column], run: int) -> list[_Column]:
    """Sorted, so that a run's searches are about equally long, and filled up with columns that none reads."""
    columns = sorted(columns, key=lambda column: -len(column.cuts))
    idle = [replace(last, cuts=last.cuts[:0], splits=last.splits[:0], thresholds=0) for last in columns[-1:]]
    return columns + idle * (-len(columns) % run)


def _column_tables(columns: list[_Column], run: int, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
    descriptions, cuts, start = [], [], 0
    for number, column in enumerate(columns):
        count = len(columns[number - number % run].cuts)
        descriptions.append((column.feature, start, count, column.missing))
        cuts += [column.cuts, np.full(count + 1 - len(column.cuts), DType.of(dtype).highest, dtype)]
        start += count + 1
    return np.array(descriptions, dtype), np.concatenate(cuts)


def _sets(splits: Splits, categories: dict[int, Array]) -> tuple[Array, Array]:
    """The distinct sets end to end, and each split's offset into them."""
    offsets, stored = np.zeros(len(splits.feature), int), bytearray(1)
    known: dict[bytes, int] = {}
    real = ~np.isnan(splits.members)
    members = dict(_grouped(_ordered(splits.members)[real], splits.member_of[real]))
    for split in np.flatnonzero(splits.categorical).tolist():
        cuts = categories[splits.feature[split]]
        right = np.ones(len(cuts) + FIRST_CODE, bool)
        right[np.searchsorted(cuts, members.get(split, cuts[:0])) + FIRST_CODE] = False
        right[MISSING_CODE] = not splits.missing_left[split]
        bits = np.packbits(right, bitorder="little").tobytes()
        if bits not in known:
            known[bits] = len(stored)
            stored += bits
        offsets[split] = known[bits]
    return np.frombuffer(stored + bytes(2 * SHORT_SET), np.uint8), offsets  # a scan loads whole vectors


def _children(forest: Forest, sizes: Array, merge: bool) -> tuple[Array, Array, Array]:
    """Children as a distance in nodes or as `~n` within the tree, each tree's first leaf, and the values.

    With `merge`, a tree's leaves of equal value become one. Most leaves of a deep classifier are pure.
    """
    values, tree_of_leaf = forest.values, np.repeat(np.arange(len(sizes)), sizes + 1)
    numbers = np.arange(len(values))
    if merge:
        rows = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
        kinds = np.unique(values.ravel() if values.shape[1] == 1 else rows, return_inverse=True)[1]
        _, kept, numbers = np.unique(tree_of_leaf * len(values) + kinds, True, True)
        values, tree_of_leaf = values[kept], tree_of_leaf[kept]
    first_leaves = np.searchsorted(tree_of_leaf, np.arange(len(sizes)))
    children = forest.splits.children
    leaves = numbers[np.where(children < 0, ~children, 0)] - np.repeat(first_leaves, sizes)[:, None]
    return np.where(children < 0, ~leaves, children - np.arange(len(children))[:, None]), first_leaves, values


def _leftmost_leaves(children: Array) -> tuple[Array, Array]:
    """Of each split's two subtrees. In preorder, the way to the left leads through the very next splits."""
    left, right = children.T
    ends, own = np.flatnonzero(left < 0), np.arange(len(children))
    first = ~left[ends[np.searchsorted(ends, own)]]
    return first, np.where(right < 0, ~right, first[own + np.maximum(right, 0)])


def _depths(forest: Forest, run: int) -> Array:
    depths, level, owners = np.zeros(len(forest.roots), np.int32), forest.roots, np.arange(len(forest.roots))
    while len(level):
        depths[owners] += 1
        below = forest.splits.children[level].ravel()
        level, owners = below[below >= 0], np.repeat(owners, 2)[below >= 0]
    return np.maximum.reduceat(depths, np.arange(0, len(depths), run))


def _leaf_tables(forest: Forest, values: Array) -> tuple[Array, Array]:
    linear = forest.linear
    if linear is None:
        return values.ravel(), np.zeros(1, np.int32)
    pairs = np.stack([values[:, 0], linear.intercepts], axis=1).ravel()
    terms = np.concatenate([linear.starts + len(linear.starts), linear.features]).astype(np.int32)
    return np.concatenate([pairs, linear.weights]), terms
