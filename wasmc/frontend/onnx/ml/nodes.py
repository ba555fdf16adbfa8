"""Turns the one table of nodes in which ONNX keeps an ensemble into trees."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.graph.core import expect
from wasmc.graph.trees import Tree, largest_going_left

MODES = (
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
    "LEAF",
)
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))

_MAX_COPIES = 8  # of the table, when nodes with several parents are written out for each


@dataclass(frozen=True)
class Weights:
    """Arrays with an entry for each weight of any leaf."""

    leaves: Array
    targets: Array
    values: Array


@dataclass(frozen=True)
class Nodes:
    """Arrays with an entry for each node of any tree."""

    mode: Array
    feature: Array
    threshold: Array
    missing_is_true: Array
    branches: Array
    """`[nodes, 2]`: the node for true, and that for false."""
    members: dict[int, Array]
    weights: Weights


def trees_of(nodes: Nodes, roots: Array, compared: DType, targets: int, blank: float = 0.0) -> list[Tree]:
    """Each leaf holds all targets, with `blank` for those that it has no weight for."""
    count = len(nodes.mode)
    leaves, owners, amounts = nodes.weights.leaves, nodes.weights.targets, nodes.weights.values
    columns = (nodes.feature, nodes.threshold, nodes.missing_is_true, nodes.branches)
    expect(all(len(column) == count for column in columns), "its lists of nodes differ in length")
    expect(len(leaves) == len(owners) == len(amounts), "its lists of weights differ in length")
    expect(bool(np.all((owners >= 0) & (owners < targets))), f"a weight is for none of the {targets} targets")
    linked = np.concatenate([roots, nodes.branches[nodes.mode != LEAF].ravel(), leaves])
    expect(bool(np.all((linked >= 0) & (linked < count))), "it refers to a node that it does not have")
    expect(bool(np.all((nodes.mode >= 0) & (nodes.mode <= LEAF))), "a node has an unknown mode")

    nodes = _with_sets(nodes)
    mode, flipped = nodes.mode, np.isin(nodes.mode, (GTE, GT, NEQ))
    below, at_most = (largest_going_left(nodes.threshold, compared, strict) for strict in (True, False))
    threshold = np.where((mode == LT) | (mode == GTE), below, at_most)
    threshold = np.where(flipped & np.isnan(nodes.threshold), np.inf, threshold)
    missing_left = (nodes.missing_is_true | (mode == NEQ)) != flipped
    children = np.where(flipped[:, None], nodes.branches[:, ::-1], nodes.branches)
    values = np.full((count, targets), blank)
    values[leaves, owners] = 0
    np.add.at(values, (leaves, owners), amounts)
    is_set = np.isin(mode, (EQ, NEQ, MEMBER))
    return [
        Tree(
            nodes.feature[own],
            threshold[own],
            left,
            left + 1,
            missing_left[own],
            values[own],
            categories={int(i): nodes.members[own[i]] for i in np.flatnonzero(is_set[own])},
        )
        for own, left in _unfolded(children, mode == LEAF, roots)
    ]


def _with_sets(nodes: Nodes) -> Nodes:
    """Gives each test for equality its set. Exporters write one as a chain of them with one true branch."""
    (equal,) = np.nonzero(np.isin(nodes.mode, (EQ, NEQ)))
    members = nodes.members | {int(node): nodes.threshold[node : node + 1] for node in equal}
    branches, missing = nodes.branches.copy(), nodes.missing_is_true.copy()
    true, false = nodes.branches[equal].T
    chained = (nodes.mode[equal] == EQ) & (nodes.mode[false] == EQ) & (nodes.branches[false, 0] == true)
    chained &= nodes.feature[false] == nodes.feature[equal]
    following = dict(zip(equal[chained].tolist(), false[chained].tolist(), strict=True))
    for head in following.keys() - following.values():
        chain = [head]
        while chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        members[head], missing[head] = nodes.threshold[chain], nodes.missing_is_true[chain].any()
        branches[head, 1] = nodes.branches[chain[-1], 1]
    return replace(nodes, members=members, branches=branches, missing_is_true=missing)


def _unfolded(children: Array, is_leaf: Array, roots: Array) -> list[tuple[Array, Array]]:
    """For each tree, its nodes level by level, and where each one's left child is. The right one is next."""
    levels, owners, budget = [roots], [np.arange(len(roots))], _MAX_COPIES * len(children) + 1000
    while (inner := ~is_leaf[levels[-1]]).any():
        levels.append(children[levels[-1][inner]].ravel())
        owners.append(np.repeat(owners[-1][inner], 2))
        budget -= len(levels[-1])
        expect(budget > 0 and len(levels) <= len(children), "its nodes form cycles, or share too many others")
    owner = np.concatenate(owners)
    order = np.concatenate(levels)[np.argsort(owner, kind="stable")]
    trees = np.split(order, np.cumsum(np.bincount(owner)))[:-1]
    return [(own, np.where(is_leaf[own], -1, 2 * np.cumsum(~is_leaf[own]) - 1)) for own in trees]
