import math

import numpy as np
import pytest

from tests.compiled import assert_close, kernel_names, random_feed, trace, weights
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.passes.pipeline import OPTIMIZATIONS, optimize, simplified


def primitives(graph):
    return [type(node.op).__name__ for node in graph.nodes]


def assert_same_values(before, after, feed=None, **sizes):
    feed = feed or random_feed(before, **sizes)
    for actual, expected in zip(evaluate(after, feed).values(), evaluate(before, feed).values(), strict=True):
        assert_close(actual, expected, 2e-5)


def constant(*shape, seed=1):
    return ops.constant(weights(*shape, seed=seed))


def conv(x, filters, size=3, seed=1):
    """On channels-first images, as the ONNX reader builds it."""
    margin = [0, size // 2, size // 2, 0]
    w = constant(size, size, x.shape[1], filters, seed=seed) / size / x.shape[1]
    return ops.move_axis(ops.conv(ops.pad(ops.move_axis(x, 1, -1), margin, margin), w, (1, 1), (1, 1)), -1, 1)


def batch_norm(x):
    mean, variance, scale, shift = (constant(x.shape[1], 1, 1, seed=seed) for seed in range(4))
    return (x - mean) / ops.sqrt(abs(variance) + 0.1) * scale + shift


def residual_block(x):
    x = ops.maximum(batch_norm(conv(x, 8)), 0)
    gate = ops.sigmoid(conv(ops.mean(x, (2, 3), keepdims=True), 8, size=1))
    y = ops.maximum(batch_norm(conv(x, 8, seed=2)) * gate + x, 0)
    return ops.concat([y, conv(y, 4, size=1)], 1)


def encoder(x):
    centred = x - ops.mean(x, -1, keepdims=True)
    x = centred / ops.sqrt(ops.mean(centred * centred, -1, keepdims=True) + 1e-5)
    q, k, v = (ops.matmul(x, constant(8, 8, seed=seed)) + constant(8, seed=seed) for seed in range(3))
    return ops.matmul(ops.softmax(ops.matmul(q, ops.move_axis(k, 1, 2)) / 8), v)


@pytest.mark.parametrize("without", [(), *((name,) for name in OPTIMIZATIONS)])
def test_passes_keep_the_values(without):
    for graph in (trace(residual_block, ("n", 3, "h", 6)), trace(encoder, ("n", "h", 8))):
        optimized = optimize(graph, without)
        for n, h in [(2, 5), (0, 1)]:
            assert_same_values(graph, optimized, n=n, h=h)


def test_constants_fold_equal_nodes_merge_and_dead_ones_go():
    def function(x):
        ops.exp(x)
        return ops.tanh(x * (constant(4) + 1)) + ops.tanh(x * (constant(4) + 1))

    assert primitives(simplified(trace(function, (4,)))) == ["Constant", *["Elementwise"] * 3]


def test_folding_does_not_grow_the_download():
    graph = simplified(
        trace(lambda x: (x + ops.full((500, 500), 2, DType.F32), ops.iota(10_000)), (500, 500))
    )
    assert (
        max(
            value.size for node in graph.nodes for x in node.outputs if (value := ops.value_of(x)) is not None
        )
        == 1
    )


def test_batch_norm_goes_into_the_convolution():
    graph = simplified(trace(lambda x: batch_norm(conv(x, 8)), (1, 3, 5, 5)))
    assert [node.op.fn for node in graph.nodes if hasattr(node.op, "fn")] == [Fn.ADD]


def test_transposes_stay_only_at_the_ends():
    graph = simplified(trace(residual_block, ("n", 3, 5, 6)))
    assert primitives(graph).count("Transpose") == 2


def test_chains_and_epilogues_are_one_kernel():
    def layer(x, skip):
        y = ops.reshape(ops.tanh(ops.matmul(x, constant(6, 8)) + constant(8)), (-1, 2, 4))
        return ops.transpose(y, (1, 0, 2)) * ops.exp(-skip)

    assert kernel_names(trace(layer, (3, 6), (2, 3, 4))) == ["gemm"]
    assert kernel_names(trace(lambda x: ops.exp(x) * x + ops.sigmoid(x - 1), ("n",))) == ["pointwise"]


def test_query_key_and_value_are_one_product():
    graph = trace(encoder, ("n", 8, 8))
    assert [name for name in kernel_names(graph) if name != "pointwise"] == ["normalize", "gemm", "attention"]


def mean(x):
    return ops.mean(x, -1, keepdims=True)


def torch_norm(x):
    return (x - mean(x)) / ops.sqrt(mean(ops.power(x - mean(x), 2)) + 1e-3) * constant(6)


def keras_norm(x):
    scale = 1 / ops.sqrt(mean((x - mean(x)) * (x - mean(x))) + 1e-3) * constant(6)
    return x * scale + (constant(6, seed=2) - mean(x) * scale)


def flax_norm(x):
    first, second = (ops.reduce_sum(y, -1) * (1 / 6) for y in (x, x * x))
    variance = ops.unsqueeze(ops.maximum(second - first * first, 0), -1)
    return (x - ops.unsqueeze(first, -1)) * (ops.power(variance + 1e-3, -0.5) * constant(6))


@pytest.mark.parametrize("spelling", [torch_norm, keras_norm, flax_norm])
def test_layer_norm_however_it_is_spelled(spelling):
    graph = trace(spelling, ("n", 3, 6))
    assert kernel_names(graph) == ["normalize"]
    assert_same_values(graph, optimize(graph), n=2)


def test_a_mean_along_another_axis_is_no_layer_norm():
    def across(x):
        centred = x - ops.unsqueeze(ops.mean(x, -1), 0)
        return centred / ops.sqrt(mean(centred * centred) + 1e-3)

    graph = trace(across, (6, 6))
    assert_same_values(graph, optimize(graph))


@pytest.mark.parametrize(
    "spellings",
    [
        (
            lambda x: x * (ops.erf(x / math.sqrt(2)) + 1) * 0.5,
            lambda x: (1 + ops.erf(0.70710677 * x)) / 2 * x,
        ),
        (
            lambda x: 0.5 * x * (1 + ops.tanh(0.7978846 * (x + 0.044715 * ops.power(x, 3)))),
            lambda x: x * (0.5 * (ops.tanh(x * 0.7978846 * (1 + x * x * 0.044715)) + 1)),
        ),
    ],
)
def test_gelu_however_it_is_spelled(spellings):
    first, second = (trace(spelling, (50,)) for spelling in spellings)
    assert simplified(first).outputs == simplified(second).outputs
    assert_same_values(first, simplified(first))


def test_a_one_hot_times_a_matrix_is_a_lookup():
    def embed(ids):
        hot = ops.equal(ops.unsqueeze(ids, -1), ops.constant(np.arange(2, 7), DType.I32))
        return ops.matmul(ops.cast(hot, DType.F32), constant(5, 4))

    graph = trace(embed, (DType.I32, "n"))
    assert "gemm" not in kernel_names(graph)
    assert_same_values(graph, optimize(graph), {"x0": np.int32([2, 6, 1, 7, -1, 4, -(2**31)])})


def test_a_dequantized_convolution_runs_on_integers():
    def layer(x):
        image = (ops.cast(x, DType.F32) - 7) * 0.1
        stored = ops.constant((weights(40, 8, 3) * 30).astype(np.int8))
        w = ops.transpose(ops.cast(stored, DType.F32) * constant(40, 1, 1), (2, 1, 0))
        return ops.conv(ops.pad(ops.move_axis(image, 1, 2), [0, 1, 0], [0, 1, 0]), w, [1], [1])

    graph = trace(layer, (DType.U8, 1, 8, 9))
    assert [
        node.outputs[0].dtype for node in simplified(graph).nodes if type(node.op).__name__ == "Conv"
    ] == [DType.I32]
    assert_same_values(graph, optimize(graph))


def test_float64_arithmetic_is_never_reordered():
    graph = trace(lambda x: ((x - 0.1) / 0.3 + 0.7) * 3 / 7, (200,), dtype=DType.F64)
    feed = random_feed(graph)
    np.testing.assert_array_equal(
        evaluate(optimize(graph), feed)["y0"], ((feed["x0"] - 0.1) / 0.3 + 0.7) * 3 / 7
    )


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_group_norm_leaves_the_image_channels_last(groups):
    def network(x):
        y = conv(x, 8)
        return conv(ops.reshape(ops.normalize(ops.reshape(y, (y.shape[0], groups, -1)), 1e-5), y.shape), 4)

    graph = trace(network, ("n", 3, "h", 5))
    assert primitives(simplified(graph)).count("Transpose") == 2
    assert_same_values(graph, optimize(graph), n=2, h=3)


def test_a_softmax_over_a_few_classes_runs_across_rows():
    graph = trace(lambda x: ops.softmax(x * 30), ("n", 5, 3))
    assert "softmax" not in kernel_names(graph)
    assert_same_values(graph, optimize(graph), n=2)
