import itertools

import numpy as np
import pytest

from tests.compiled import compiled
from wasmc.base.dtypes import DType
from wasmc.base.functions import TRANSCENDENTAL, Fn, accepts
from wasmc.graph import ops

UNARY = {Fn.NEG, Fn.ABS, Fn.NOT, Fn.FLOOR, Fn.CEIL, Fn.ROUND, Fn.TRUNC, Fn.SQRT}


def awkward(dtype):
    if dtype.is_float:
        values = [0, -0.0, 0.5, 1.5, -2.5, 3, 300.7, -7e4, 3e9, 1e19, -1e19, np.inf, -np.inf, np.nan]
        with np.errstate(over="ignore"):
            return np.array(values, dtype.numpy)
    values = [0, 1, -1, 2, -7, 7, 8, 31, 32, 64, dtype.lowest, dtype.highest]
    return np.array([v for v in values if dtype.lowest <= v <= dtype.highest], dtype.numpy)


@pytest.mark.parametrize("dtype", DType)
def test_every_exact_function_and_cast_on_awkward_values(dtype):
    functions = [fn for fn in Fn if accepts(fn, dtype) and fn not in TRANSCENDENTAL and fn is not Fn.SELECT]

    def everything(a, b):
        results = [ops.elementwise(fn, *([a] if fn in UNARY else [a, b])) for fn in functions]
        return [*results, ops.where(a < b, a, b), ops.maximum(a, 1), *(ops.cast(a, other) for other in DType)]

    a, b = map(np.array, zip(*itertools.product(awkward(dtype), repeat=2), strict=True))
    kernels = compiled(everything, ("n",), ("n",), dtype=dtype, variants=["relaxed", "scalar"])
    kernels.check({"x0": a, "x1": b}, tolerance=0)


def test_integer_division_truncates_and_never_traps():
    divide = compiled(lambda a, b: (a / b, ops.fmod(a, b)), (5,), (5,), dtype=DType.I32)
    feed = {"x0": np.int32([7, -7, 7, 5, -(2**31)]), "x1": np.int32([2, 2, -2, 0, -1])}
    divide.check(feed, lambda a, b: ([3, -3, -3, 0, -(2**31)], [1, -1, 1, 0, 0]))


def test_every_length_across_vectors_and_blocks():
    kernel = compiled(lambda x, row: (x * 2 + 1, x - row), ("m", "n"), ("n",))
    for m, n in [*((2, n) for n in range(19)), (0, 5), (1, 4095), (1, 4096), (3, 4097)]:
        kernel.check(oracle=lambda x, row: (x * 2 + 1, x - row), m=m, n=n)


def test_views_compose():
    def moved(x):
        y = ops.reshape(ops.transpose(x + 1, (2, 0, 1)), (4, -1, 3))
        z = ops.pad(ops.slice_axis(y, 1, -1, 0, -2), [1, 0, 2], [0, 3, 1], 7)
        return ops.concat([z, z * 2, ops.narrow(z, 2, 1, 2)], 2), ops.reshape(y, (-1,))

    def oracle(x):
        y = (x + 1).transpose(2, 0, 1).reshape(4, len(x) * 4, 3)
        z = np.pad(y[:, -1:0:-2], [(1, 0), (0, 3), (2, 1)], constant_values=7)
        return np.concatenate([z, z * 2, z[..., 1:3]], 2), y.reshape(-1)

    kernel = compiled(moved, ("n", 6, 8))
    for n in (0, 1, 2, 5):
        kernel.check(oracle=oracle, n=n)
