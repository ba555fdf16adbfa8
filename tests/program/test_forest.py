"""Random forests of every layout: a plain walk checks the evaluator, and that checks the kernel."""

import numpy as np
import pytest

from wasmc.base.dtypes import DType
from wasmc.base.errors import ModelError
from wasmc.compiler import compile_graph
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import build_graph
from wasmc.graph.trees import LinearLeaf, Tree, sum_trees
from wasmc.kernels.forest.layout import ForestSchedule
from wasmc.program.forest_tables import pack_forest
from wasmc.runner.wasmtime_runner import WasmtimeRunner

EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-45, -1e-45, 1e39, 0.1, 1.7e9 + 0.5]

# What is special about each forest, and what its layout must therefore be.
CASES = {
    "stumps and bare leaves": ({"splits": 1, "trees": 70}, {"ranked": True}),
    "groups, one empty": ({"trees": 150, "groups": 4}, {"ranked": True}),
    "more cuts than a byte": ({"splits": 255, "trees": 20, "features": 2}, {"ranked": True}),
    "many features": ({"splits": 99, "features": 400}, {"column": DType.U32}),
    "vector leaves": ({"width": 7, "groups": 2}, {"width": 7}),
    "categories": ({"categories": 12, "compared": np.float64}, {"ranked": True, "long_sets": False}),
    "254 categories": ({"categories": 254, "trees": 40}, {"ranked": True, "long_sets": True}),
    "more sets than a byte": ({"categories": 30, "trees": 99, "features": 2}, {"ranked": True}),
    "too many categories": ({"categories": 900, "trees": 40}, {"ranked": False}),
    "linear": ({"linear": True, "summed": np.float64, "groups": 2}, {"linear": True}),
    "deep": ({"splits": 256, "width": 2, "summed": np.float64}, {"ranked": False}),
    "deep float64": (
        {"splits": 400, "compared": np.float64, "categories": 5, "linear": True},
        {"ranked": False},
    ),
    "steps in nodes": ({"splits": 12_000, "trees": 2}, {"counts_nodes": True}),
    "steps in 32 bits": ({"splits": 70_000, "trees": 1}, {"child": DType.I32}),
}


def random_tree(rng, splits, pool, features, categories, linear, width, group):
    nodes, open_leaves = 2 * splits + 1, [0]
    left, right = np.full(nodes, -1), np.full(nodes, -1)
    for i, choice in enumerate(rng.random(splits)):
        node = open_leaves.pop(0 if i < 3 else int(choice * len(open_leaves)))
        right[node], left[node] = 2 * i + 1, 2 * i + 2
        open_leaves += [2 * i + 1, 2 * i + 2]
    feature = rng.integers(0, features, nodes)
    asked = np.flatnonzero((feature < 2) & (rng.random(nodes) < 0.6)) if categories else []
    sets = {node: np.flatnonzero(rng.random(categories) < rng.random()) * 3 - 6 for node in asked}
    terms = {leaf: rng.permutation(features)[: rng.integers(3)] for leaf in open_leaves} if linear else {}
    models = {leaf: LinearLeaf(rng.normal(), own, rng.normal(size=len(own))) for leaf, own in terms.items()}
    values = rng.normal(size=(nodes, width)).round(1 if width > 1 else 9)
    return Tree(
        feature, rng.choice(pool, nodes), left, right, rng.random(nodes) < 0.5, values, group, sets, models
    )


def random_forest(
    rng,
    splits=30,
    trees=11,
    features=5,
    categories=0,
    linear=False,
    width=1,
    groups=1,
    compared=np.float32,
    summed=np.float32,
):
    pool = np.concatenate([rng.normal(size=2000).astype(np.float32), rng.normal(size=500), EDGES * 20])
    sizes = [splits, *rng.integers(0, splits + 1, trees - 1)]
    owners = rng.choice([group for group in range(groups) if (group, groups) != (1, 4)], trees)
    made = [
        random_tree(rng, n, pool, features, categories, linear, width, g)
        for n, g in zip(sizes, owners, strict=True)
    ]
    x = rng.choice(pool, (1100, features))
    if categories:
        x[::2, :2] = rng.integers(-1, categories + 1, (550, 2)) * 3 - 6
    with np.errstate(over="ignore"):
        return made, rng.normal(size=(groups, width)).astype(summed), x.astype(compared)


def walked(trees, base, row, strict):
    total, number = base.copy(), base.dtype.type
    for tree in trees:
        node = 0
        while tree.left[node] >= 0:
            value, threshold = float(row[tree.feature[node]]), float(tree.threshold[node])
            if value != value:
                left = tree.missing_left[node]
            elif node in tree.categories:
                left = value in tree.categories[node]
            else:
                left = value < threshold if strict else value <= threshold
            node = tree.left[node] if left else tree.right[node]
        worth = tree.values[node].astype(number)
        if (leaf := tree.linear.get(node)) and not np.isnan(row[leaf.features]).any():
            worth = number(leaf.intercept)
            for feature, weight in zip(leaf.features, leaf.weights, strict=True):
                worth += number(row[feature]) * number(weight)
        total[tree.group] += worth
    return total.ravel()


@pytest.mark.parametrize("name", CASES)
def test_every_layout_gives_the_same_bits(name, rng):
    options, wanted = CASES[name]
    trees, base, x = random_forest(rng, **options)
    strict = list(CASES).index(name) % 2 == 1
    given = ops.parameter("x", DType.of(x.dtype), ["rows", x.shape[1]])
    result = sum_trees(given, trees, base, strict)
    layout = pack_forest(result.op, x.shape[1], ForestSchedule()).layout
    assert {key: getattr(layout, key) for key in wanted} == wanted

    graph = build_graph([given], {"y": result})
    expected = evaluate(graph, {"x": x})["y"]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(expected[:60], [walked(trees, base, row, strict) for row in x[:60]])
    artifact = compile_graph(graph, variants=("simd", "scalar"))
    for variant in artifact.modules:
        runner = WasmtimeRunner(artifact, variant)
        for rows in 0, 1, 7, 8, 31, 32, 127, 128, 159, 160, 265, 1024, 1100:
            np.testing.assert_array_equal(runner.run({"x": x[1100 - rows :]})["y"], expected[1100 - rows :])


def test_a_chain_of_splits_needs_no_recursion():
    depth = 3000
    nodes = np.arange(2 * depth + 1)
    inner = (nodes % 2 == 0) & (nodes < 2 * depth)
    chain = Tree(
        nodes * 0, nodes // 2, np.where(inner, nodes + 1, -1), nodes + 2, nodes * 0, nodes[:, None] // 2
    )
    given = ops.parameter("x", DType.F32, [3, 1])
    artifact = compile_graph(build_graph([given], {"y": sum_trees(given, [chain], np.zeros((1, 1)))}))
    found = WasmtimeRunner(artifact).run({"x": np.array([[-1], [1234.5], [1e9]], np.float32)})
    assert found["y"].ravel().tolist() == [0, 1235, depth]


@pytest.mark.parametrize(
    ("left", "right", "feature", "message"),
    [(0, 2, 0, "two parents"), (1, 1, 0, "two parents"), (1, 3, 0, "does not have"), (1, 2, 4, "feature 4")],
)
def test_what_is_no_tree(left, right, feature, message):
    three = np.zeros(3)
    tree = Tree(three + feature, three, np.array([left, -1, -1]), three + right, three, three[:, None])
    with pytest.raises(ModelError, match=message):
        sum_trees(ops.parameter("x", DType.F32, ["rows", 4]), [tree], np.zeros((1, 1)))
