import numpy as np
import pytest

from tests.compiled import trace, weights
from wasmc.base.dtypes import DType
from wasmc.base.errors import InputError, ModelError
from wasmc.base.functions import Fn
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import GraphBuilder
from wasmc.graph.printer import format_graph

BOUNDS = [None, -(2**63), -7, -1, 0, 2, 7, 2**63 - 1]


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slices_of_a_symbolic_axis_follow_python(step):
    cuts = [(start, stop) for start in BOUNDS for stop in BOUNDS]
    graph = trace(lambda x: [ops.slice_axis(x, 0, *cut, step) for cut in cuts], ("n",))
    for n in (0, 1, 5, 9):
        x = weights(n)
        for (start, stop), actual in zip(cuts, evaluate(graph, {"x0": x}).values(), strict=True):
            assert actual.tolist() == x.tolist()[start:stop:step]


def test_arithmetic_on_a_shape_happens_while_building():
    x = ops.parameter("x", DType.F32, ["b", "n", 6])
    shape = ops.constant(np.array(x.shape, object))
    length = ops.size_from(ops.take(shape, ops.constant(1)) * 6 / 2)
    assert length == 3 * x.shape[1]
    assert ops.reshape(x, (x.shape[0], length, -1)).shape[-1] == 2


def test_a_check_outlives_the_node_that_asked_for_it():
    a, b = ops.parameter("a", DType.F32, ["m"]), ops.parameter("b", DType.F32, ["n"])
    builder = GraphBuilder([a, b])
    builder.add(ops.with_shape(a, b.shape))
    with pytest.raises(InputError, match="size 2 where 3"):
        evaluate(builder.finish([b]), {"a": weights(2), "b": weights(3)})


def test_shapes_that_can_never_fit_are_refused_while_building():
    x = ops.parameter("x", DType.F32, [2, 3])
    for build in (lambda: x + ops.reshape(x, (3, 2)), lambda: ops.reshape(x, (4,)), lambda: ops.matmul(x, x)):
        with pytest.raises(ModelError):
            build()


@pytest.mark.parametrize(("fn", "oracle"), [(Fn.MAX, np.argmax), (Fn.MIN, np.argmin)])
def test_the_position_of_an_extreme_follows_numpy(fn, oracle):
    x = np.float32([[1, 3, 3, 1], [2, np.nan, 5, np.nan]])
    assert evaluate(trace(lambda x: ops.arg_reduce(fn, x, 1), (2, 4)), {"x0": x})["y0"].tolist() == list(
        oracle(x, 1)
    )


def test_the_printer_shows_types_constants_and_attributes():
    graph = trace(lambda x: ops.softmax(ops.matmul(x, ops.constant(weights(4, 9))) * 2), ("n", 4))
    assert format_graph(graph).splitlines() == [
        "graph(%x0: f32[n, 4])",
        "  %0: f32[n, 9] = MatMul(%x0, <float32[4, 9]>)",
        "  %1: f32[n, 9] = Elementwise(%0, 2., fn=mul)",
        "  %2: f32[n, 9] = Softmax(%1, axis=1)",
        "  return y0=%2",
    ]
