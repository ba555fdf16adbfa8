"""Branches, loops and sequences, in the evaluator and compiled."""

import numpy as np
import pytest

from tests.frontend.onnx.oracle import check, floats, ints, normal, parse, runner
from wasmc import InputError, UnsupportedError
from wasmc.compiler import compile_graph
from wasmc.frontend.onnx import read_onnx
from wasmc.runner.wasmtime_runner import WasmtimeRunner

TRUE, FALSE = np.array(True), np.array(False)
NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "first": ints(0), "last": ints(-1)}


def count(n):
    return np.array(n, np.int64)


def test_a_padded_result_of_a_size_that_its_branch_decides():
    model = parse(
        """g (bool c, float[n, 3] x) => (float[?, ?] padded, float[?, ?] positive) {
        z = If(c) <
            then_branch = a () => (float[?, ?] r) { r = MatMul(x, narrow) },
            else_branch = b () => (float[?, ?] r) { r = MatMul(x, wide) }>
        padded = Pad(z, pads)
        positive = Relu(z)
    }""",
        narrow=normal(3, 4),
        wide=normal(3, 9),
        pads=ints(1, 2, 0, 1),
    )
    check(model, *({"c": c, "x": normal(2, 3)} for c in (TRUE, FALSE)))


def test_branches_with_different_sizes():
    model = parse(
        """g (bool c, float[n, 3] x) => (float[?, ?] y) {
        doubled = Add(x, x)
        shape = Shape(x)
        z = If(c) <
            then_branch = a () => (float[?, ?] r) { r = Concat <axis = 0> (doubled, x) },
            else_branch = b () => (float[?, ?] r) { flat = MatMul(x, w) r = Reshape(flat, shape) }>
        y = Relu(z)
    }""",
        w=normal(3, 3),
    )
    check(model, *({"c": c, "x": normal(n, 3)} for c in (TRUE, FALSE) for n in (1, 4)))


def test_a_branch_that_is_invalid_at_the_fixed_sizes_fails_only_when_taken():
    model = parse(
        """g (bool c, float[1, n] x) => (float[1, 2] y) {
        y = If(c) <
            then_branch = a () => (float[1, 2] r) { r = MatMul(x, wide) },
            else_branch = b () => (float[1, 2] r) { ["narrow layer"] r = MatMul(x, narrow) }>
    }""",
        wide=normal(6, 2),
        narrow=normal(3, 2),
    )
    run, x = runner(model, dims={"n": 6}), normal(1, 6)
    with pytest.raises(InputError, match="invalid branch: node 'narrow layer'"):
        run({"c": FALSE, "x": x})
    np.testing.assert_allclose(run({"c": TRUE, "x": x})["y"], x @ normal(6, 2), rtol=1e-5)


SQUEEZE_IF_ONE = """g (float[n, 4, t] x) => (float[?, ?] y) {{
    length = Shape <start = 2> (x)
    single = Equal(length, one)
    squeezed = If(single) <
        then_branch = a () => (r) {{ r = Squeeze(x, last) }},
        else_branch = b () => (r) {{ r = Identity(x) }}>
    {}
}}"""


def test_branches_of_different_rank_when_both_can_go_on():
    model = parse(SQUEEZE_IF_ONE.format("positive = Relu(squeezed) y = Flatten(positive)"), **NUMBERS)
    check(model, {"x": normal(2, 4, 1)}, {"x": normal(2, 4, 3)})


def test_branches_of_different_rank_when_one_can_go_on():
    model = parse(SQUEEZE_IF_ONE.format("y = Gemm(squeezed, w)"), w=normal(4, 2), **NUMBERS)
    check(model, {"x": normal(3, 4, 1)})
    with pytest.raises(InputError, match="invalid branch"):
        runner(model, compiled=False)({"x": normal(3, 4, 4)})


SQUEEZE_IN_A_FUNCTION = """g (float[n, 4, 1] x, bool c) => (float[?, ?] y) {{
    doubled = Add(x, x)
    squeezed = If(always) <
        then_branch = a () => (r) {{ inner = local.Maybe(doubled, c) r = Relu(inner) }},
        else_branch = b () => (r) {{ r = Identity(x) }}>
    top = ReduceMax <keepdims = 0> (doubled)
    sum = Add(squeezed, top)
    {}
}}
<domain: "local", opset_import: ["": 18]> Maybe (v, keep) => (w) {{
    drop = Not(keep)
    last = Constant <value_ints = [-1]> ()
    u = If(drop) <
        then_branch = t () => (s) {{ s = Squeeze(v, last) }}, else_branch = e () => (s) {{ s = Neg(v) }}>
    w = Sin(u)
}}"""


def test_branches_of_different_rank_inside_a_function_and_a_decided_branch():
    model = parse(SQUEEZE_IN_A_FUNCTION.format("y = Flatten(sum)"), always=TRUE)
    check(model, *({"x": normal(3, 4, 1), "c": c} for c in (TRUE, FALSE)))
    with pytest.raises(UnsupportedError, match=r"node 'u' \(If\).*different rank"):
        read_onnx(parse(SQUEEZE_IN_A_FUNCTION.format("y = Identity(sum)"), always=TRUE))


def test_parts_of_one_repeated_length_have_that_length():
    """This is how PyTorch exports `repeat_interleave`, where a part's length decides a rank."""
    model = parse(
        """g (float[n] x, int64[n] times) => (float[?] y) {
        shape = Shape(times)
        ones = ConstantOfShape <value = int64[1] {1}> (shape)
        counts = SplitToSequence(times, ones)
        values = SplitToSequence(x, ones)
        empty = SequenceEmpty()
        n = Size(times)
        parts = Loop(n, "", empty) <body = step
                (int64 i, bool go, seq(float[?]) before) => (bool on, seq(float[?]) after) {
            on = Identity(go)
            count = SequenceAt(counts, i)
            value = SequenceAt(values, i)
            repeated = Expand(value, count)
            after = SequenceInsert(before, repeated)
        }>
        y = ConcatFromSequence <axis = 0> (parts)
    }"""
    )
    check(model, {"x": normal(3), "times": ints(2, 0, 3)}, {"x": normal(1), "times": ints(4)})


def test_an_output_without_one_rank_is_refused_unless_its_size_is_fixed():
    model = parse(SQUEEZE_IF_ONE.format("y = Relu(squeezed)"), **NUMBERS)
    with pytest.raises(UnsupportedError, match=r"different rank.*--dim"):
        read_onnx(model)
    assert read_onnx(model, dims={"t": 1}).outputs[0].rank == 2


@pytest.mark.parametrize("shape", ["", "[1]"])
def test_the_step_and_the_condition_have_the_rank_that_the_body_declares(shape):
    model = parse(
        f"""g (int64 n, bool{shape} c) => (steps, conditions) {{
        steps, conditions = Loop(n, c) <body = step
                (int64{shape} i, bool{shape} go) => (bool{shape} on, int64{shape} j, bool{shape} seen) {{
            on = Identity(go)
            j = Identity(i)
            seen = Identity(go)
        }}>
    }}"""
    )
    check(model, {"n": count(3), "c": TRUE[None] if shape else TRUE})


def test_carried_values_that_swap_and_grow():
    model = parse("""g (int64 n, float[k] a, float[k] b) => (p, q, r, sums) {
        p, q, r, sums = Loop(n, "", a, b, a) <body = step
                (int64 i, bool go, float[?] u, float[?] v, float[?] all) =>
                (bool on, float[?] v2, float[?] u2, float[?] more, float[1] sum) {
            on = Identity(go)
            v2 = Identity(v)
            u2 = Identity(u)
            more = Concat <axis = 0> (all, v)
            sum = ReduceSum(more)
        }>
    }""")
    check(model, *({"n": count(n), "a": normal(3), "b": normal(3, seed=1)} for n in (1, 2, 7, 300, 3)))
    results = runner(model)({"n": count(-1), "a": floats(1), "b": floats(2)})
    assert [x.tolist() for x in results.values()] == [[1], [2], [1], []]


UNTIL_SMALL = """g (float[n] x, float limit) => (float[n] y, float[?, n] trail) {
    top = ReduceMax <keepdims = 0> (x)
    start = Greater(top, limit)
    y, trail = Loop("", start, x) <body = step (int64 i, bool go, float[n] v)
            => (bool on, float[n] w, float[n] seen) {
        w = Sub(v, unit)
        seen = Identity(v)
        peak = ReduceMax <keepdims = 0> (w)
        on = Greater(peak, limit)
    }>
}"""


def test_a_loop_that_stops_by_its_data():
    model = parse(UNTIL_SMALL, unit=np.float32(1))
    check(model, *({"x": floats(top, 0, 2), "limit": np.array(2, np.float32)} for top in (3, 40, 5)))


def test_stacking_takes_linear_memory():
    module = WasmtimeRunner(
        compile_graph(read_onnx(parse(UNTIL_SMALL, unit=np.float32(1))), variants=("simd",))
    )
    trail = module.run({"x": np.full(16, 100_000, np.float32), "limit": np.array(0, np.float32)})["trail"]
    np.testing.assert_array_equal(trail[:, 7], np.arange(100_000, 0, -1))
    assert module.memory_bytes < 5 * trail.nbytes


def test_steps_of_different_shapes_fail_the_run():
    model = parse(
        """g (int64 n) => (int64[?, ?] y) {
        y = Loop(n, "") <body = step (int64 i, bool go) => (bool go, int64[?] r) { r = Range(zero, i, one) }>
    }""",
        **NUMBERS,
    )
    for compiled in (False, True):
        run = runner(model, compiled)
        with pytest.raises(InputError, match="different shapes"):
            run({"n": count(2)})
        assert run({"n": count(1)})["y"].shape == (1, 0)


def test_nested_loops_with_a_branch():
    model = parse(
        """g (int64 n, float[m, 2] x) => (float[?, 2] y) {
        rows = Shape <end = 1> (x)
        y = Loop(n, "", x) <body = outer (int64 i, bool go, float[?, 2] a) => (bool go, float[?, 2] b) {
            b = Loop(i, "", a) <body = inner (int64 j, bool on, float[?, 2] c) => (bool on, float[?, 2] d) {
                at = Mod(j, rows)
                row = Gather(x, at)
                total = ReduceSum <keepdims = 0> (row)
                positive = Greater(total, nought)
                d = If(positive) <
                    then_branch = t () => (float[?, 2] r) { r = Concat <axis = 0> (c, row) },
                    else_branch = e () => (float[?, 2] r) { r = Add(c, row) }>
            }>
        }>
    }""",
        nought=np.float32(0),
    )
    check(model, *({"n": count(n), "x": floats([1, 2], [-3, 1], [0.5, 0])} for n in (0, 1, 6)))


def test_scan_along_other_axes_and_backward():
    model = parse("""g (float[b] s, float[b, t] x, float[t, b] z) => (float[b] total, float[b, t] y) {
        total, y = Scan(s, x, z) <
            num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[b] a, float[b] u, float[b] v) => (float[b] c, float[b] d) {
                p = Mul(a, u)
                c = Add(p, v)
                d = Neg(c)
            }>
    }""")
    check(model, *({"s": normal(3), "x": normal(3, t), "z": normal(t, 3)} for t in (1, 5)))


@pytest.mark.parametrize("axis", [0, 1])
def test_repeat_interleave_as_pytorch_exports_it(axis):
    model = parse(
        f"""g (float[a, b] x, int64[n] repeats) => (float[?, ?] y) {{
        items = SplitToSequence <axis = {axis}> (x)
        counts = SplitToSequence(repeats)
        n = SequenceLength(items)
        empty = SequenceEmpty <dtype = 1> ()
        all = Loop(n, "", empty) <body = step (int64 i, bool go, seq(float) done)
                => (bool go, seq(float) more) {{
            item = SequenceAt(items, i)
            times = SequenceAt(counts, i)
            shape = Concat <axis = 0> ({"times, unit" if axis == 0 else "unit, times"})
            repeated = Expand(item, shape)
            more = SequenceInsert(done, repeated)
        }}>
        y = ConcatFromSequence <axis = {axis}> (all)
    }}""",
        unit=ints(1),
    )
    check(model, {"x": normal(3, 3), "repeats": ints(2, 1, 4)}, {"x": normal(2, 2), "repeats": ints(1, 3)})


def test_positions_in_a_sequence_that_the_data_chooses():
    model = parse("""g (float[n, 2] x, float[3, 2] z, int64 i, int64 j) => (float[?, 2] y, float[?, 2] item) {
        pair = SequenceConstruct(x, z, x)
        longer = SequenceInsert(pair, z, i)
        shorter = SequenceErase(longer, j)
        item = SequenceAt(shorter, j)
        y = ConcatFromSequence <axis = 0> (shorter)
    }""")
    feed = {"x": normal(1, 2), "z": normal(3, 2)}
    check(model, *({**feed, "i": count(i), "j": count(j)} for i, j in [(0, 1), (3, -1), (-1, 2)]))
    with pytest.raises(InputError, match="position 4 is out of range"):
        runner(model, compiled=False)({**feed, "i": count(4), "j": count(0)})


def test_a_sequence_of_known_length():
    model = parse(
        """g (float[n, 5] x) => (float[?, ?] y) {
        parts = SplitToSequence <axis = 1, keepdims = 0> (x)
        scaled = SequenceMap(parts, x) <
            body = each (float[n] a, float[n, 5] b) => (float[5] c) { c = MatMul(a, b) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (scaled)
    }"""
    )
    check(model, {"x": normal(3, 5)}, compiled=False)
