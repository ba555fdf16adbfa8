"""What ONNX's own cases leave out: dynamic sizes, old opsets, ties, and arguments outside their range."""

from itertools import product

import numpy as np
import pytest

from tests.frontend.onnx.oracle import Fed, check, check_node, floats, ints, normal, one_node, parse, runner
from wasmc import InputError


def test_slice_agrees_for_constant_and_run_time_bounds():
    bounds = [-(2**63), -9, -5, -1, 0, 2, 5, 2**62]
    x = normal(5)
    model, _ = one_node("Slice", Fed(x, 0), Fed(ints(0)), Fed(ints(0)), ints(0), Fed(ints(1)))
    cases = list(product(bounds, bounds, (1, 2, -1, -3)))
    check(model, *({"x0": x, "x1": ints(a), "x2": ints(b), "x4": ints(step)} for a, b, step in cases))
    for start, stop, step in cases[::3]:
        check_node("Slice", Fed(x, 0), ints(start), ints(stop), ints(0), ints(step))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    for pads, fed in product([ints(1, 2, 0, 3), ints(0, -1, 2, 1), ints(0, 0, 0, 0)], (np.asarray, Fed)):
        check_node("Pad", Fed(normal(3, 5), 0, 1), fed(pads), mode=mode)


def test_reshape_by_data():
    model, _ = one_node("Reshape", Fed(normal(2, 3, 4), 0), Fed(ints(0, 0, 0)))
    check(model, *({"x0": normal(2, 3, 4), "x1": ints(*s)} for s in [(0, -1, 2), (-1, 0, 1), (4, 3, 2)]))
    for shape in [(5, -1, 1), (-1, -1, 2), (-2, 3, 4)]:
        with pytest.raises(InputError):
            runner(model, compiled=False)({"x0": normal(2, 3, 4), "x1": ints(*shape)})


def test_squeeze_without_axes_never_gives_the_wrong_rank():
    model, feed = one_node("Squeeze", Fed(normal(3, 1, 2), 0))
    check(model, feed, compiled=False)
    with pytest.raises(InputError, match="dynamic axis of size 1"):
        runner(model, compiled=False)({"x0": normal(1, 1, 2)})


@pytest.mark.parametrize(
    ("name", "opset", "operands", "attributes"),
    [
        ("Softmax", 11, (), {}),
        ("LogSoftmax", 11, (), {"axis": 0}),
        ("Hardmax", 11, (), {"axis": 1}),
        ("Clip", 7, (), {"min": -0.5}),
        ("Pad", 7, (), {"pads": [0, 1, 0, 2, 0, 1], "value": 3.0}),
        ("Slice", 9, (), {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Split", 11, (), {"split": [1, 3], "axis": 2, "outputs": 2}),
        ("TopK", 9, (), {"k": 2, "outputs": 2}),
        ("ReduceSum", 11, (), {"axes": [-1, 0], "keepdims": 0}),
        ("Unsqueeze", 11, (), {"axes": [-1, 1]}),
        ("Dropout", 7, (), {"ratio": 0.3}),
        ("BatchNormalization", 7, [abs(normal(3, 4, seed=i)) for i in range(4)], {"spatial": 0}),
        ("Tile", 13, [ints(2, 1, 3)], {}),
        ("CumSum", 14, [np.int64(1)], {"exclusive": 1, "reverse": 1}),
        ("Trilu", 14, [np.int64(1)], {"upper": 0}),
        ("Einsum", 12, [normal(4, 5)], {"equation": "...i,ij"}),
        ("Einsum", 12, [normal(3, 3, 5), normal(5)], {"equation": "abc,bbd,d->ca"}),
        ("Unique", 11, (), {"axis": 1, "sorted": 0, "outputs": 4}),
        ("Pow", 15, [np.float32(3)], {}),
        ("Flatten", 13, (), {"axis": -1}),
    ],
)
def test_with_dynamic_sizes(name, opset, operands, attributes):
    check_node(name, Fed(normal(2, 3, 4), 0, 1, 2), *operands, opset=opset, **attributes)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("Sinh", np.sinh),
        ("Cosh", np.cosh),
        ("Asinh", np.arcsinh),
        ("Acosh", np.arccosh),
        ("Atanh", np.arctanh),
        ("Asin", np.arcsin),
        ("Acos", np.arccos),
        ("Tan", np.tan),
        ("Sign", np.sign),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
    ],
)
def test_composed_functions_keep_their_digits_at_the_extremes(name, function):
    sizes = floats(0, 1e-30, 1e-6, 0.5, 0.999999, 1, 1.000001, 20, 89, 1e10, 1e38, np.inf, np.nan)
    model, feed = one_node(name, Fed(np.concatenate([sizes, -sizes])))
    with np.errstate(all="ignore"):
        expected = function(feed["x0"].astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(runner(model, compiled=False)(feed)["y0"], expected, rtol=2e-6, atol=1e-37)


def test_ties_and_empty_results():
    x = np.array([[3, 1, 3, 0, 1], [0, 0, 0, 0, 0]], np.float32)
    check_node("TopK", Fed(x, 0, 1), Fed(ints(3)), outputs=2, compiled=True)
    check_node("Unique", Fed(x, 0, 1), outputs=4, sorted=0)
    model, _ = one_node("NonZero", Fed(x, 0, 1))
    check(model, {"x0": x}, {"x0": x * 0}, {"x0": x[:0]})


def test_non_max_suppression(rng):
    def feed(batch, classes, count, most, threshold):
        corners = rng.uniform(0, 10, (batch, count, 4)).astype(np.float32)
        scores = rng.integers(0, 30, (batch, classes, count)).astype(np.float32) / 30
        return {"x0": corners, "x1": scores, "x2": ints(most), "x4": floats(threshold)}

    operands = (
        Fed(normal(1, 1, 4), 0, 1),
        Fed(normal(1, 1, 1), 0, 1, 2),
        Fed(ints(1)),
        floats(0.3),
        Fed(floats(0)),
    )
    sizes = [
        (2, 3, 40, 5, 0.5),
        (1, 9, 6, 2**62, 0.9),
        (1, 1, 200, 2**31, -1),
        (1, 2, 5, 0, 0),
        (1, 2, 5, 3, 2),
    ]
    check(one_node("NonMaxSuppression", *operands)[0], *(feed(*size) for size in sizes))


def test_determinants():
    model, _ = one_node("Det", Fed(normal(1, 1, 1), 0, 1, 2))
    check(model, *({"x0": x} for x in (normal(3, 5, 5), normal(2, 1, 1), np.ones((1, 3, 3), np.float32))))


@pytest.mark.parametrize("points", [1, 7, 37, 400, 2048])
def test_fourier_transforms(points):
    x = normal(2, points, 2)
    signal = x[..., 0].astype(float) + 1j * x[..., 1]
    for operand, attributes, expected in [
        (x, {}, np.fft.fft(signal)),
        (x, {"inverse": 1}, np.fft.ifft(signal)),
        (x[..., :1], {"onesided": 1}, np.fft.rfft(signal.real)),
    ]:
        model, feed = one_node("DFT", Fed(operand, 0), **attributes)
        y = runner(model, compiled=False)(feed)["y0"]
        np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=1e-6 * abs(expected).max())


def test_short_time_fourier_transform():
    check_node("STFT", Fed(normal(2, 300, 1), 0, 1), np.int64(50), normal(128), compiled=True, tolerance=1e-4)


def test_half_precision_is_computed_in_single():
    model = parse(
        """g (float16[n, 8] x) => (float16[n, 8] y, float[n, 1] mean) {
        a = Mul(x, x)
        b = Transpose(a)
        c = Transpose(b)
        y, mean = LayerNormalization(c, scale)
    }""",
        scale=normal(8).astype(np.float16),
    )
    check(model, {"x": normal(3, 8).astype(np.float16)}, tolerance=2e-3)


@pytest.mark.parametrize(
    ("name", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniformLike", {"low": -1.0, "high": 5.0}, 2, 3**0.5),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_random_numbers_follow_their_distribution(name, attributes, mean, deviation):
    x = np.full(40_000, 0.2, np.float32)
    first, again, other = (
        runner(one_node(name, Fed(x, 0), seed=seed, **attributes)[0], compiled)({"x0": x})["y0"]
        for seed, compiled in [(1.0, True), (1.0, False), (2.0, False)]
    )
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.02 * deviation)
    np.testing.assert_allclose(first, again, atol=1e-4)
    assert abs(np.corrcoef([first[1:], first[:-1], other[1:]])[0, 1:]).max() < 0.02


def test_multinomial():
    model, feed = one_node("Multinomial", Fed(np.log(floats([1, 2, 1e-30, 5]))), sample_size=20_000)
    drawn = runner(model, compiled=False)(feed)["y0"]
    np.testing.assert_allclose(np.bincount(drawn[0]) / drawn.size, [1 / 8, 2 / 8, 0, 5 / 8], atol=0.01)


def test_random_nodes_and_steps_draw_different_numbers():
    model = parse("""g (int64 n) => (float[n, 4] a, float[n, 4] b) {
        a, b = Loop(n, "") <body = step (int64 i, bool go) => (bool go, float[4] u, float[4] v) {
            u = RandomUniform <shape = [4]> ()
            v = RandomUniform <shape = [4]> ()
        }>
    }""")
    assert len(np.unique(list(runner(model, compiled=False)({"n": np.int64(3)}).values()))) == 24


def test_a_long_log_sum_exp_does_not_drift(rng):
    x = rng.integers(-8, 9, 20_000) / 4
    model, feed = one_node("ReduceLogSumExp", Fed(x.astype(np.float32), 0), keepdims=0)
    np.testing.assert_allclose(runner(model)(feed)["y0"], np.log(np.exp(x).sum()), rtol=1e-6)
