"""`run`, in real engines: what it takes, what it gives, and what it refuses."""

import numpy as np
import pytest

from tests.bundle.affine import affine, echo, expected, feed, table
from wasmc.base.dtypes import DType
from wasmc.base.errors import InputError
from wasmc.bundle.bundle import Bundle
from wasmc.runner.engine_runner import EngineRunner, runnable_variants

ENTRY = "./affine/index.js"
ROW = table()[99].tolist()


@pytest.fixture
def echoing(node, tmp_path):
    def start(dtype):
        Bundle(echo(dtype)).save(tmp_path / "echo")
        return EngineRunner(node, tmp_path / "echo")

    return start


def test_each_variant_at_sizes_that_grow_the_memory(session, saved):
    for variant in runnable_variants(session):
        with EngineRunner(session, saved, variant) as runner:
            for n in (3, 0, 1, 20_000, 2):
                outputs = runner.run(feed(n))
                np.testing.assert_array_equal(outputs["y"], expected(feed(n)), strict=True)
                np.testing.assert_array_equal(outputs["count"], np.array(n, np.int32), strict=True)


def test_results_stay_valid(session):
    assert session.call("loading.js", "resultsAfterGrowth", ENTRY, feed(20_000)) == ROW


def test_memory_is_flat_over_ten_thousand_calls(session):
    before, after = session.call("loading.js", "memoryOverCalls", ENTRY, [feed(n) for n in (1, 50, 7)])
    assert before == after == 65536


@pytest.mark.parametrize("entry", ["index.js", "worker.js"])
def test_what_else_a_feed_may_be(node, entry):
    for source in (
        "{ x, ids: { data: Int32Array.of(99), dims: Int32Array.of(1) } }",
        "{ x: { data: [1, 1, 1, 1], dims: [1, 4] }, ids: { data: [99n], dims: [1], type: 'int64' } }",
        "{ x: { data: Float32Array.of(7, 1, 1, 1, 1, 7).subarray(1, 5), dims: [1, 4] }, ids }",
        "{ x: new (class { get data() { return x.data; } dims = x.dims; })(), ids }",
        "{ x: { ...x, data: "
        "process.getBuiltinModule('vm').runInNewContext('Float32Array.of(1,1,1,1)') }, ids }",
    ):
        answer = node.call("loading.js", "attempt", f"./affine/{entry}", source)
        assert answer["outputs"]["y"].tolist() == [ROW], source


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("undefined", 'input "x" is missing; expected { data: Float32Array (float32), dims: [n, 4] }'),
        ("{ x }", 'input "ids" is missing'),
        ("{ x, ids, mask: x }", 'unknown input "mask"; expected x, ids'),
        ("{ x: x.data, ids }", 'input "x" lacks data or dims'),
        ("{ x: { ...x, dims: [4] }, ids }", 'input "x" has dims [4]'),
        ("{ x: { ...x, dims: [2, 2] }, ids }", 'input "x" has dims [2,2]'),
        ("{ x: { ...x, dims: [-1, 4] }, ids }", 'input "x" has dims [-1,4]'),
        ("{ x: { data: [1, 1], dims: [0.5, 4] }, ids }", 'input "x" has dims [0.5,4]'),
        ("{ x: { ...x, dims: ['1', 4] }, ids }", 'input "x" has dims [1,4]'),
        ("{ x: { data: { length: 8e9 }, dims: [2e9, 4] }, ids }", 'input "x" has dims [2000000000,4]'),
        ("{ x: { ...x, dims: [2, 4] }, ids }", 'input "x" has 4 values, but dims [2,4] need 8'),
        ("{ x, ids: { data: [1, 2], dims: [2] } }", 'input "ids" has dims [2], but n is 1'),
        ("{ x: { ...x, data: new Uint8Array(4) }, ids }", 'input "x" has data of type Uint8Array'),
        ("{ x: { ...x, data: '1234' }, ids }", 'input "x" has data of type string'),
        ("{ x: { ...x, data: [1, 2, '3', 4] }, ids }", 'input "x" has the string 3 at index 2'),
        ("{ x, ids: { ...ids, data: Float32Array.of(1) } }", 'input "ids" has data of type Float32Array'),
        ("{ x, ids: { ...ids, data: [1.5] } }", 'input "ids" has the number 1.5 at index 0'),
        ("{ x, ids: { ...ids, data: [2 ** 53] } }", 'input "ids" has the number 9007199254740992'),
        ("{ x, ids: { ...ids, data: [2n ** 64n] } }", 'input "ids" has the bigint 18446744073709551616'),
        ("{ x, ids: { ...ids, data: [-7] } }", "ids: the id -7 is not below 100"),
    ],
)
def test_a_wrong_feed_is_named_and_the_next_call_works(session, source, message):
    answer = session.call("loading.js", "attempt", ENTRY, source)
    assert message in answer["error"]
    assert answer["next"] == ROW


def test_an_error_crosses_from_the_worker(session):
    answer = session.call("loading.js", "attempt", "./affine/worker.js", "{ x }")
    assert 'input "ids" is missing' in answer["error"] and answer["next"] == ROW


@pytest.mark.parametrize("dtype", DType)
def test_the_extremes_of_each_element_type(echoing, dtype):
    runner = echoing(dtype)
    x = np.array([dtype.lowest, dtype.highest, 0, 1], dtype.numpy)
    for given in (x, {"data": x.tolist(), "dims": [4]}):
        assert runner.run({"x": given})["y"].tolist() == x.tolist()
    if not dtype.is_float:
        for outside in (dtype.lowest - 1, dtype.highest + 1):
            with pytest.raises(InputError, match=f"{outside} at index 0"):
                runner.run({"x": {"data": [outside], "dims": [1]}})


def test_null_is_nan(echoing):
    assert np.isnan(echoing(DType.F32).run({"x": {"data": [None], "dims": [1]}})["y"]).all()


def test_float16_converts_as_numpy_does(echoing):
    runner = echoing(DType.F16)
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(runner.run({"x": halves})["y"], halves.astype(np.float32))
    finite = halves[:0x7C00].astype(np.float32)
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32(65520))
    x = np.concatenate([finite, -finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        assert runner.run({"x": x})["y"].tobytes() == x.astype(np.float16).astype(np.float32).tobytes()


def test_a_profiled_bundle_times_its_kernels(node, saved, tmp_path):
    Bundle(affine(profiled=True)).save(tmp_path / "profiled")
    runner = EngineRunner(node, tmp_path / "profiled")
    runner.run(feed(1000))
    (step,) = runner.call("profile")
    assert (step["kernel"], step["layer"]) == ("scale", "layer one") and step["ms"] > 0
    assert runner.call("profile")[0]["ms"] == 0
    assert "tick" not in (saved / "index.js").read_text()
