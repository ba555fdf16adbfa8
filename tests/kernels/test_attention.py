import numpy as np
import pytest

from tests.compiled import Compiled, kernel_names, trace
from wasmc.base.dtypes import DType
from wasmc.graph import ops


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def added_mask(scores, mask):
    return ops.softmax(scores / 3 + ops.where(mask, 0, ops.constant(-1e9, DType.F32)))


def selected_and_cleaned(scores, mask):
    weights = ops.softmax(ops.where(mask, scores * (1 / 3), -1e9))
    return ops.where(ops.isnan(weights), 0, weights)


def heads_merged(scores, mask):
    masked = ops.where(mask, scores / 3, -1e9)
    return ops.reshape(ops.softmax(ops.reshape(masked, (4, *scores.shape[2:]))), scores.shape)


@pytest.mark.parametrize("spelling", [added_mask, selected_and_cleaned, heads_merged])
def test_one_kernel_at_every_size(spelling):
    def attend(q, k, v, mask):
        mixed = ops.matmul(spelling(ops.matmul(q, ops.move_axis(k, -1, -2)), mask), v)
        return ops.move_axis(mixed, 1, 2) * 2

    def oracle(q, k, v, mask):
        return (softmax(np.where(mask, q @ k.swapaxes(-1, -2) / 3, -1e9)) @ v).swapaxes(1, 2) * 2

    graph = trace(attend, (2, 2, "m", 5), (2, 2, "n", 5), (2, 2, "n", 9), (DType.BOOL, 2, 1, 1, "n"))
    assert {"attention"} == {"attention", "gemm", "softmax"} & set(kernel_names(graph))
    model = Compiled(graph)
    for m, n in [(0, 3), (3, 0), (1, 1), (1, 9), (7, 8), (20, 3), (21, 17), (24, 4), (25, 33), (50, 7)]:
        model.check(oracle=oracle, m=m, n=n)


def test_weights_that_are_an_output_are_still_stored():
    def attend(q, k):
        weights = ops.softmax(ops.matmul(q, k))
        return ops.matmul(weights, ops.move_axis(k, -1, -2)), weights

    graph = trace(attend, (2, 3, 4), (2, 4, 9))
    Compiled(graph, ["simd"]).check(oracle=lambda q, k: (softmax(q @ k) @ k.swapaxes(1, 2), softmax(q @ k)))
