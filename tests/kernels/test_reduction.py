import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiled import compiled, random_feed
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.graph import ops

LENGTHS = [*range(10), 15, 16, 17, 20, 35]


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1), (0, 1, 2)])
def test_sums_and_extremes_over_any_axes(axes):
    reductions = compiled(
        lambda x: [ops.reduce(fn, x * 2, axes) + 1 for fn in (Fn.ADD, Fn.MAX)], ("a", 3, "n")
    )

    def oracle(x):
        return (x * 2.0).sum(axes) + 1, (x * 2).max(axes, initial=-np.inf) + 1

    for n in LENGTHS:
        reductions.check(oracle=oracle, a=n % 3, n=n)


@pytest.mark.parametrize("dtype", [DType.I8, DType.U32, DType.I64, DType.F64])
def test_other_element_types(dtype):
    folds = compiled(
        lambda x: [ops.reduce(fn, x, 1) for fn in (Fn.ADD, Fn.MUL, Fn.MIN)], (3, "n"), dtype=dtype
    )
    for n in (1, 5, 19):
        folds.check(oracle=lambda x: (x.sum(1, x.dtype), x.prod(1, x.dtype), x.min(1)), n=n)


def test_any_and_all():
    folds = compiled(lambda x: (ops.reduce_max(x, 1), ops.reduce_min(x, 0)), (2, "n"), dtype=DType.BOOL)
    for n in LENGTHS:
        folds.check(oracle=lambda x: (x.any(1), x.all(0)), n=n)


def test_nan_survives_a_maximum_and_a_softmax():
    kernels = compiled(lambda x: (ops.reduce_max(x, 1), ops.reduce_min(x, 0), ops.softmax(x)), (21, 21))
    feed = random_feed(kernels.graph)
    np.fill_diagonal(feed["x0"][:20], np.nan)
    kernels.check(feed)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(axis):
    softmax = compiled(lambda x: ops.softmax(x * 50, axis) * 2, (3, "n"))

    def oracle(x):
        powers = np.exp((x * 50).astype(float))
        return powers / powers.sum(axis, keepdims=True) * 2

    for n in LENGTHS:
        softmax.check(oracle=oracle, n=n)


def test_normalization_keeps_its_accuracy_under_a_large_mean():
    norm = compiled(lambda x: ops.normalize(x + 100, 1e-5), (3, "n"))

    def oracle(x):
        x = (x + 100).astype(float)
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)

    for n in LENGTHS[3:]:
        norm.check(oracle=oracle, n=n, tolerance=1e-4)


@pytest.mark.parametrize("channels", [1, 3, 4, 21])
def test_pooling(channels):
    pools = compiled(
        lambda x: [ops.pool(fn, x, (3, 2), (2, 1), (1, 1)) for fn in (Fn.MAX, Fn.ADD)],
        (2, "h", "w", channels),
    )

    def oracle(x):
        windows = sliding_window_view(x, (3, 2), (1, 2))[:, ::2]
        return windows.max((-1, -2)), windows.sum((-1, -2))

    for h, w in [(3, 2), (4, 5), (9, 11)]:
        pools.check(oracle=oracle, h=h, w=w)
