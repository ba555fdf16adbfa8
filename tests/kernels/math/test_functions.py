import itertools
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.compiled import compiled
from tests.kernels.math.derive import derive
from tests.kernels.math.reference import arguments, oracle, ulps
from wasmc.base.dtypes import DType
from wasmc.base.functions import TRANSCENDENTAL, Fn
from wasmc.graph import ops
from wasmc.graph.ops.arithmetic import elementwise
from wasmc.kernels.math import coefficients

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = sorted([*TRANSCENDENTAL, Fn.REM], key=str)
FLOATS = [DType.F32, DType.F64]


def documented_bound(fn, dtype):
    page = (Path(__file__).parents[3] / "docs" / "numerics.md").read_text()
    row = re.search(rf"^\|[^|]*`{fn.value}`[^|]*\| ([\d.]+) \| ([\d.]+) \|", page, re.MULTILINE)
    return float(row[1 + FLOATS.index(dtype)])


@cache
def kernel(fn, dtype):
    return compiled(lambda *xs: elementwise(fn, *xs), *[("n",)] * (1 + (fn in (Fn.POW, Fn.REM))), dtype=dtype)


@pytest.fixture(scope="module", autouse=True)
def release_kernels():
    yield
    kernel.cache_clear()


def results(model, *operands):
    """The result of each variant."""
    feed = {f"x{at}": operand for at, operand in enumerate(operands)}
    return [runner.run(feed)["y0"] for runner in model.runners.values()]


def assert_within_bound(fn, dtype, operands):
    expected = oracle(fn, operands)
    for actual in results(kernel(fn, dtype), *operands):
        errors = ulps(actual, expected)
        worst = errors.argmax()
        assert errors[worst] <= documented_bound(fn, dtype), ([x[worst] for x in operands], actual[worst])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("fn", FUNCTIONS, ids=str)
def test_error_is_within_the_documented_bound(fn, dtype):
    assert_within_bound(fn, dtype, arguments(fn, dtype.numpy, 20_000 if dtype is DType.F32 else 600))


@pytest.mark.large
@pytest.mark.parametrize("fn", sorted(TRANSCENDENTAL - {Fn.POW}, key=str), ids=str)
def test_one_float32_in_61(fn):
    for start in range(0, 2**32, 2**26):
        assert_within_bound(fn, DType.F32, [np.arange(start, start + 2**26, 61, np.uint32).view(np.float32)])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("fn", "x", "y"),
    [
        (Fn.EXP, [0, -1e4, -np.inf], [1, 0, 0]),
        (Fn.EXPM1, [0, -50], [0, -1]),
        (Fn.LOG, [1], [0]),
        (Fn.COS, [0], [1]),
        (Fn.SIGMOID, [0, 40, -1e4], [0.5, 1, 0]),
        (Fn.TANH, [20, -20, 1e30], [1, -1, 1]),
        (Fn.ERF, [6, -6, -1e30], [1, -1, -1]),
    ],
)
def test_exact_values(fn, x, y, dtype):
    for actual in results(kernel(fn, dtype), np.array(x * 9, dtype.numpy)):
        assert actual.tolist() == y * 9


@pytest.mark.parametrize("fn", [Fn.TANH, Fn.ERF, Fn.SIGMOID], ids=str)
def test_activations_never_pass_one(fn):
    for actual in results(kernel(fn, DType.F32), np.linspace(-20, 20, 200_001, dtype=np.float32)):
        assert abs(actual).max() == 1


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_power_that_the_type_holds_is_exact(dtype):
    info = np.finfo(dtype.numpy)
    pairs = itertools.product(range(-300, 300), range(54))
    cases = [(x, y, x**y) for x, y in pairs if abs(x**y) <= 2 ** (info.nmant + 1)]
    cases += [(2, y, 2.0**y) for y in range(info.minexp - info.nmant, info.maxexp)]
    cases += [(x * x, 0.5, x) for x in range(4000)]
    x, y, expected = np.array(cases, dtype.numpy).T.copy()
    for actual in results(kernel(Fn.POW, dtype), x, y):
        np.testing.assert_array_equal(actual, expected)


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float16_converts_as_in_numpy(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(dtype.numpy)
    for actual in results(compiled(lambda x: ops.cast(x, dtype), (DType.F16, "n")), halves):
        assert_same_bits(actual, wide)
    ties = np.append((wide[1:] + wide[:-1]) / 2, np.array([65520, -65520], dtype.numpy))
    neighbours = [np.nextafter(ties, side) for side in (-np.inf, np.inf)]
    x = np.concatenate([wide, ties, *neighbours, *arguments(Fn.EXP, dtype.numpy, 1000)])
    for actual in results(compiled(lambda x: ops.cast(x, DType.F16), (dtype, "n")), x):
        assert_same_bits(actual, x.astype(np.float16))


def test_the_coefficients_are_the_derived_ones():
    stored = {name: value for name, value in vars(coefficients).items() if name.isupper()}
    assert stored == {name: values for name, values, _ in derive()}
