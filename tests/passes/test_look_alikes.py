"""Graphs that nearly match a rule, and that it would get wrong."""

import numpy as np
import pytest

from tests.compiled import assert_close, compiled, trace
from wasmc.base.dtypes import DType
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.graph.primitives.contraction import MatMul
from wasmc.passes.pipeline import simplified


def test_the_negated_lowest_int16_is_not_narrowed():
    ones = ops.constant(np.ones((4, 4), np.int32))
    model = compiled(
        lambda x: ops.matmul(0 - ops.cast(x, DType.I32), ones), (DType.I16, 1, 4), variants=["simd"]
    )
    model.check({"x0": np.full((1, 4), -32768, np.int16)}, lambda x: np.full((1, 4), 4 * 32768, np.int32))


@pytest.mark.parametrize(
    ("dtype", "zero", "product"),
    [
        (DType.U8, -255, DType.F32),
        (DType.U8, 0, DType.I32),
        (DType.U8, 255, DType.I32),
        (DType.I8, -128, DType.I32),
        (DType.I8, 127, DType.I32),
    ],
)
def test_only_a_zero_point_among_the_bytes_gives_an_integer_product(dtype, zero, product):
    def model(*operands):
        return ops.matmul(*((ops.cast(x, DType.F32) - zero) * 0.5 for x in operands))

    graph = simplified(trace(model, (1, 9000), (9000, 1), dtype=dtype))
    assert [node.outputs[0].dtype for node in graph.nodes if isinstance(node.op, MatMul)] == [product]
    row = np.full((1, 9000), dtype.highest, dtype.numpy)
    expected = [[9000 * ((dtype.highest - zero) / 2) ** 2]]
    assert_close(evaluate(graph, {"x0": row, "x1": row.T})["y0"], expected, 1e-3)


def test_float64_instance_norm_keeps_its_order():
    def model(image):
        return ops.normalize(ops.reshape(ops.move_axis(image, -1, 1), (1, 3, 35)), 1e-5)

    graph = trace(model, (1, 5, 7, 3), dtype=DType.F64)
    assert "Normalize" in [type(node.op).__name__ for node in simplified(graph).nodes]
