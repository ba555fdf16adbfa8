"""The three operators for tree ensembles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import one_of
from wasmc.frontend.onnx.ml.nodes import LEAF, MEMBER, MODES, Nodes, Weights, trees_of
from wasmc.frontend.onnx.ml.scores import ML, TRANSFORMS, array, labels_at, matrix, transformed
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect
from wasmc.graph.trees import Tree, sum_trees

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


@operator("TreeEnsembleRegressor", domain=ML)
def regressor(
    x: Tensor,
    *,
    n_targets: int = 1,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **stored: Any,
) -> Tensor:
    scores = _scores(matrix(x), *_numbered_nodes(stored, "target"), n_targets, aggregate_function)
    if len(base := _numbers(stored, "base_values")):
        scores += ops.constant(base, scores.dtype)
    return transformed(ops.cast(scores, DType.F32), post_transform)


@operator("TreeEnsembleClassifier", domain=ML)
def classifier(
    x: Tensor, *, classlabels_int64s: Sequence[int], post_transform: str = "NONE", **stored: Any
) -> tuple[Tensor, Tensor]:
    (nodes, roots), base = _numbered_nodes(stored, "class"), _numbers(stored, "base_values")
    weights = nodes.weights
    one_score = len(classlabels_int64s) == 2 and len(np.unique(weights.targets)) == 1
    if one_score:  # it is that of the second class, whichever class the weights name
        nodes, base = replace(nodes, weights=replace(weights, targets=weights.targets * 0)), base[:1]
    scores = _scores(matrix(x), nodes, roots, 1 if one_score else len(classlabels_int64s), "SUM")
    if len(base):
        scores += ops.constant(base, scores.dtype)
    if one_score:
        is_share = post_transform in ("NONE", "PROBIT") and bool(np.all(weights.values >= 0))
        best = ops.squeeze(scores > (0.5 if is_share else 0), 1)
        scores = ops.concat([1 - scores if is_share else -scores, scores], 1)
    else:
        best = ops.arg_reduce(Fn.MAX, scores, 1)
    return labels_at(classlabels_int64s, best), transformed(ops.cast(scores, DType.F32), post_transform)


@operator("TreeEnsemble", domain=ML, since=5)
def ensemble(
    x: Tensor, *, n_targets: int = 1, aggregate_function: int = 1, post_transform: int = 0, **stored: Any
) -> Tensor:
    """Here splits and leaves are numbered apart. In `Nodes` the leaves follow the splits."""
    integers = partial(_integers, stored)
    mode, weights = integers("nodes_modes"), array(stored["leaf_weights"])
    branches = [
        integers(f"nodes_{b}nodeids") + integers(f"nodes_{b}leafs") * len(mode) for b in ("true", "false")
    ]
    listed = array(stored.get("membership_values"))
    sets = [own[~np.isnan(own)] for own in np.split(listed, np.flatnonzero(np.isnan(listed)))]
    asking = np.flatnonzero(mode == MEMBER).tolist()
    expect(len(sets) >= len(asking), "it has too few membership values")
    missing = integers("nodes_missing_value_tracks_true")
    after = (0, len(weights))
    nodes = Nodes(
        mode=np.pad(mode, after, constant_values=LEAF),
        feature=np.pad(integers("nodes_featureids"), after),
        threshold=np.pad(array(stored["nodes_splits"]), after),
        missing_is_true=np.pad(missing if len(missing) else mode * 0, after) != 0,
        branches=np.stack([np.pad(branch, after) for branch in branches], axis=1),
        members=dict(zip(asking, sets, strict=False)),
        weights=Weights(len(mode) + np.arange(len(weights)), integers("leaf_targetids"), weights),
    )
    known = 0 <= aggregate_function < len(_AGGREGATES) and 0 <= post_transform < len(TRANSFORMS)
    expect(known, "its aggregate_function or post_transform is unknown")
    scores = _scores(matrix(x), nodes, integers("tree_roots"), n_targets, _AGGREGATES[aggregate_function])
    return transformed(scores, TRANSFORMS[post_transform])


def _integers(stored: Mapping[str, Any], name: str) -> Array:
    return array(stored.get(name), np.int64)


def _numbers(stored: Mapping[str, Any], name: str) -> Array:
    return array(stored.get(f"{name}_as_tensor", stored.get(name)))


def _numbered_nodes(stored: Mapping[str, Any], prefix: str) -> tuple[Nodes, Array]:
    """The nodes and roots of the older operators, which know a node by its tree's number and its own."""
    integers = partial(_integers, stored)
    tree = integers("nodes_treeids")
    known, first = np.unique((tree << 32) + integers("nodes_nodeids"), return_index=True)
    expect(0 < len(known) == len(tree), "it has no nodes, or two with the same number")

    def find(trees: Array, name: str) -> Array:
        wanted = (trees << 32) + integers(name)
        at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[at] == wanted, first[at], -1)

    numbers = {name: number for number, name in enumerate(MODES) if number != MEMBER}
    missing = integers("nodes_missing_value_tracks_true")
    leaves = find(integers(f"{prefix}_treeids"), f"{prefix}_nodeids")
    nodes = Nodes(
        mode=np.array([numbers.get(name, -1) for name in stored["nodes_modes"]]),
        feature=integers("nodes_featureids"),
        threshold=_numbers(stored, "nodes_values"),
        missing_is_true=(missing if len(missing) else tree * 0) != 0,
        branches=np.stack([find(tree, "nodes_truenodeids"), find(tree, "nodes_falsenodeids")], axis=1),
        members={},
        weights=Weights(leaves, integers(f"{prefix}_ids"), _numbers(stored, f"{prefix}_weights")),
    )
    return nodes, np.sort(np.unique(tree, return_index=True)[1])


def _scores(x: Tensor, nodes: Nodes, roots: Array, targets: int, aggregate: str) -> Tensor:
    one_of("aggregate_function", aggregate, *_AGGREGATES)
    expect(0 < targets <= len(nodes.weights.values) + 2**16, f"it has {targets} targets")
    if aggregate in ("MIN", "MAX"):
        fn, blank = (Fn.MIN, np.inf) if aggregate == "MIN" else (Fn.MAX, -np.inf)
        apart = [replace(t, group=i) for i, t in enumerate(trees_of(nodes, roots, x.dtype, targets, blank))]
        each = sum_trees(x, apart, np.zeros((len(apart), targets), x.dtype.numpy))
        extreme = ops.reduce(fn, ops.reshape(each, (x.shape[0], len(apart), targets)), 1)
        return ops.where(ops.equal(extreme, blank), 0, extreme)
    trees = _narrowed(trees_of(nodes, roots, x.dtype, targets))
    width = trees[0].values.shape[1] if trees else 1
    total = sum_trees(x, trees, np.zeros((targets // width, width), x.dtype.numpy))
    return total / len(trees) if aggregate == "AVERAGE" else total


def _narrowed(trees: list[Tree]) -> list[Tree]:
    """With one value in each leaf, if each tree serves one target, as in boosting."""
    served = [np.flatnonzero(tree.values.any(axis=0)) for tree in trees]
    if any(len(own) > 1 for own in served):
        return trees
    groups = (int(own.sum()) for own in served)
    return [replace(t, values=t.values[:, g : g + 1], group=g) for t, g in zip(trees, groups, strict=True)]
