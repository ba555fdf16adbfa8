"""Large graphs stay inside the limits of engines, of Python's stack and of 32-bit indices."""

import numpy as np
import pytest

from benchmarks.scaling import build, largest
from tests.compiled import Compiled, compiled, trace, weights
from tests.frontend.onnx.oracle import assert_same, normal, onnxruntime_session
from tests.fuzz.faults import find_fault
from tests.fuzz.graphs import random_case
from wasmc.base.dims import Symbol, total
from wasmc.base.dtypes import DType
from wasmc.base.errors import InputError, UnsupportedError
from wasmc.compiler import compile_graph
from wasmc.frontend.onnx import read_onnx
from wasmc.graph import ops
from wasmc.loop import splitting
from wasmc.runner.wasmtime_runner import WasmtimeRunner

N, M = Symbol("n"), Symbol("m")


@pytest.mark.parametrize(
    ("family", "nodes", "variant"),
    [("fan", 1200, "simd"), ("ports", 500, "simd-threads"), ("branches", 400, "scalar")],
)
def test_functions_stay_short(family, nodes, variant):
    model = build(family, nodes)
    artifact = compile_graph(read_onnx(model), variants=[variant])
    most = largest(artifact.modules[variant])
    assert most.code_bytes < 16_000 and most.locals < 500 and most.parameters < 200
    runner, session = WasmtimeRunner(artifact), onnxruntime_session(model)
    for rows in (1, 5):
        feed = {x.name: normal(rows, 8, seed=i) for i, x in enumerate(model.graph.input)}
        assert_same(runner.run(feed).values(), session.run(None, feed), 1e-3)


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(splitting, "_WHOLE_STATEMENTS", 0)
    monkeypatch.setattr(splitting, "_PART_STATEMENTS", 8)


@pytest.mark.parametrize("operator", ["If", "Loop", "Compress"])
def test_any_cut_keeps_the_answer(tiny_parts, operator):
    cases = map(random_case, range(1000))
    case = next(case for case in cases if any(x.node.op_type == operator for x in case.inner))
    assert find_fault(case, ["scalar"]) is None


def test_a_failure_returns_through_every_part(tiny_parts):
    model = compiled(lambda x, y: ops.softmax(x, -1) + y, (N,), (M,), variants=["scalar"])
    with pytest.raises(InputError, match="cannot broadcast"):
        model.check({"x0": normal(2), "x1": normal(3)}, oracle=lambda x, y: x)
    model.check(n=3, m=1)


def test_long_chains_need_no_deep_stack():
    def halves(x):
        for _ in range(70):
            x = -x
        return x

    def views(x):
        for _ in range(600):
            x = ops.reshape(ops.transpose(x, (1, 0)), (2, 3))
        return ops.matmul(x, ops.constant(weights(3, 4)))

    compiled(halves, (DType.F16, 1), variants=["scalar"]).check()
    compiled(views, (2, 3), variants=["scalar"]).check()


def test_a_kernel_with_too_many_sizes_is_refused():
    sizes = [Symbol(f"n{i}") for i in range(1000)]
    graph = trace(lambda *_: ops.constant(total(sizes)), *[(size,) for size in sizes])
    with pytest.raises(UnsupportedError, match="dynamic sizes"):
        compile_graph(graph, variants=["scalar"])


def last_of_square(x):
    """The last row of `x` repeated, which is never stored."""
    (n,) = x.shape
    square = ops.reshape(ops.expand(ops.unsqueeze(x, 0), (n, n)), (n // 16, 16 * n))
    return ops.reduce_sum(ops.narrow(square, 0, n // 16 - 1, 1), 1)


def test_a_fused_tensor_cannot_overflow_an_index():
    model = Compiled(trace(last_of_square, (N,)), ["scalar"])
    model.check({"x0": np.ones(46_336, np.float32)}, oracle=lambda x: np.float32([16 * len(x)]))
    with pytest.raises(InputError, match="count to 4294967296"):
        model.runners["scalar"].run({"x0": np.ones(65_536, np.float32)})
    with pytest.raises(UnsupportedError, match="4,294,967,296 elements"):
        compile_graph(trace(last_of_square, (65_536,)))


def test_a_small_size_cannot_overflow_on_the_way():
    model = compiled(lambda x: ops.iota(N * N // 2**28), (N,), variants=["scalar"])
    model.check(n=40_000)
    with pytest.raises(InputError, match="count to 4900000000"):
        model.check(n=70_000)
