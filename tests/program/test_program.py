import numpy as np
import pytest

from tests.compiled import Compiled, compiled, random_feed, trace, weights
from wasmc.base.dtypes import DType
from wasmc.base.errors import InputError
from wasmc.compiler import compile_graph
from wasmc.graph import ops
from wasmc.graph.graph import GraphBuilder
from wasmc.loop.stmt import reachable
from wasmc.loop.target import SIMD
from wasmc.passes.pipeline import optimize
from wasmc.program.program import lower_graph


def body(function, *operands):
    inputs = [ops.parameter(f"inner{i}", x.dtype, x.shape) for i, x in enumerate(operands)]
    return GraphBuilder(inputs).finish(function(*inputs))


def test_branches_may_differ_in_size():
    def choose(x, flag):
        then = body(lambda x: [ops.concat([x, x + 1], 0), x], x)
        otherwise = body(lambda x: [ops.narrow(ops.pad(x, [1, 0], [0, 0]), 0, 0, 1), -x], x)
        rows, same = ops.branch(flag, then, otherwise, [x * 2])
        return ops.exp(rows), same + x

    def oracle(x, flag):
        return (np.exp(np.vstack([x * 2, x * 2 + 1])), x * 3) if flag else (np.ones((1, 3)), -x)

    model = compiled(choose, ("n", 3), (DType.BOOL,))
    for n, flag in [(4, True), (4, False), (0, True), (5000, True)]:
        model.check({"x0": weights(n, 3), "x1": np.array(flag)}, oracle)


def test_a_size_from_data_is_checked():
    model = compiled(lambda n: ops.iota(ops.size_from(n)) * 2, (DType.I64,))
    for bad in (-1, 2**40):
        with pytest.raises(InputError, match=f"the size {bad} is outside"):
            model.runners["simd"].run({"x0": np.array(bad)})
    for n in (0, 9, 100_000):
        model.check({"x0": np.array(n)}, lambda n: np.arange(n) * 2)


@pytest.mark.parametrize("bad", [10, -11, 2**32, -(2**63)])
def test_an_index_out_of_range_fails_and_the_next_run_works(bad):
    table = weights(10, 4)
    ids = ops.parameter("ids", DType.I64, ["n"])
    builder = GraphBuilder([ids])
    builder.add(rows := ops.take(ops.constant(table), ids), label="embed")
    model = Compiled(builder.finish([rows]), variants=["simd"])
    for position in (0, 7, 8, 18):
        wrong = np.zeros(19, np.int64)
        wrong[position] = bad
        with pytest.raises(
            InputError, match=f"input 'ids': the index {bad} is out of range for 10 .*'embed'"
        ):
            model.runners["simd"].run({"ids": wrong})
    model.check({"ids": np.array([9, -10, 3])}, lambda ids: table[ids])


def test_sizes_that_do_not_broadcast_fail():
    model = compiled(lambda a, b: a + b, ("m",), ("n",))
    with pytest.raises(InputError, match="cannot broadcast size"):
        model.runners["simd"].run(random_feed(model.graph, m=2, n=3))
    for m, n in [(1, 9), (9, 1), (9, 9), (0, 1)]:
        model.check(oracle=np.add, m=m, n=n)


@pytest.mark.parametrize("n", [2**15, 2**16, 2**21])
def test_sizes_that_overflow_32_bits_are_refused(n):
    model = compiled(lambda x: ops.unsqueeze(x, 1) * x, ("n",), variants=["simd"])
    with pytest.raises(InputError, match="more memory"):
        model.runners["simd"].run({"x0": np.zeros(n, np.float32)})
    model.check(oracle=lambda x: np.outer(x, x), n=5)


def layers(count):
    def network(x):
        for layer in range(count):
            x = ops.tanh(ops.matmul(x, ops.constant(weights(16, 16, seed=layer))))
        return x

    return trace(network, ("n", 16))


def test_equal_layers_share_their_code_and_two_slots():
    shallow, deep = (lower_graph(optimize(layers(count)), [SIMD]).exports[SIMD] for count in (2, 12))
    assert len(reachable(*deep)) == len(reachable(*shallow))
    assert len(deep[1].body) - len(shallow[1].body) == 10


def test_narrow_weights_stay_narrow_in_the_download():
    packed = (weights(64, 64) * 30).astype(np.int8)
    graph = trace(lambda x: ops.matmul(x, ops.cast(ops.constant(packed), DType.F32) * 0.5), ("n", 64))
    assert len(compile_graph(graph, variants=["simd"]).weights) == packed.nbytes
    Compiled(graph).check(oracle=lambda x: x @ (packed * 0.5), n=3)
