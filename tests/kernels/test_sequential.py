import numpy as np
import pytest

from tests.compiled import compiled, random_feed
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.graph import ops


def test_running_totals():
    totals = compiled(lambda x: (ops.accumulate(Fn.ADD, x, 0), ops.accumulate(Fn.MUL, x, 1), x), ("m", "n"))
    for m, n in [(0, 2), (1, 1), (3, 0), (4, 9)]:
        totals.check(oracle=lambda x: (x.cumsum(0), x.cumprod(1), x), m=m, n=n)


def test_sorting_is_stable_and_puts_nan_last():
    orders = compiled(lambda x: (ops.argsort(x), ops.argsort(x, descending=True)), (2, "n"))

    def oracle(x):
        keys = np.nan_to_num(x, nan=np.inf)
        return np.argsort(keys, kind="stable"), np.argsort(-keys, kind="stable")

    for n in [*range(10), 16, 17, 100]:
        x = random_feed(orders.graph, n=n)["x0"].round()
        x[x == 1] = np.nan
        orders.check({"x0": x}, oracle)


@pytest.mark.parametrize("fn", [None, Fn.ADD])
def test_scatter_skips_positions_outside_and_leaves_its_operand(fn):
    scatter = compiled(
        lambda x, at, rows: (ops.scatter(x * 2, at, rows, fn), x * 2), (6, 5), (DType.I32, "n"), ("n", 5)
    )

    def oracle(x, at, rows):
        y = x * 2
        for position, row in zip(at, rows, strict=True):
            if 0 <= position < 6:
                y[position] = row + (y[position] if fn else 0)
        return y, x * 2

    for n in (0, 30):
        scatter.check(oracle=oracle, n=n)
