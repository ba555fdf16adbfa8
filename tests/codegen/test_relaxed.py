"""wasmtime keeps a NaN through relaxed minima and maxima. Browsers do not, so only they can tell."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.compiled import assert_close, trace, weights
from wasmc.base.dtypes import DType
from wasmc.bundle.bundle import Bundle
from wasmc.compiler import compile_graph
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.runner.engine_runner import EngineRunner
from wasmc.runner.session import Session


def selections(x, y, wide):
    clipped = [ops.minimum(ops.maximum(z, -1), 6) for z in (x, wide)]
    picked = [ops.where(x < y, y, x), ops.where(x < y, x, y), ops.where(wide < 2, 2, wide)]
    product = ops.matmul(ops.reshape(x, (8, 8)), ops.constant(weights(8, 8)))
    return [*clipped, *picked, ops.exp(x), ops.tanh(x), ops.softmax(ops.reshape(x, (4, 16))), product]


GRAPH = trace(selections, (64,), (64,), (DType.F64, 64))


@pytest.fixture(scope="module")
def artifact():
    return compile_graph(GRAPH, variants=["relaxed"])


def test_the_only_relaxed_instructions_are_multiply_adds(artifact):
    tool = shutil.which("wasm2wat") or pytest.skip("wabt is not installed")
    text = subprocess.check_output([tool, "--enable-all", "-"], input=artifact.modules["relaxed"]).decode()
    assert {"f32x4.pmin", "f32x4.pmax", "f64x2.pmin", "f64x2.pmax"} <= set(text.split())
    assert set(re.findall(r"relaxed_\w+", text)) <= {"relaxed_madd", "relaxed_nmadd", "relaxed_fma"}


@pytest.mark.browser
@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_a_browser_keeps_nan(engine, artifact, tmp_path):
    x, y = 4 * weights(64), 4 * weights(64, seed=2)
    x[:20:3] = y[:30:5] = np.nan
    feed = {"x0": x, "x1": y, "x2": x.astype(np.float64)}
    Bundle(artifact).save(tmp_path / "bundle")
    with Session(engine) as session:
        results = EngineRunner(session, tmp_path / "bundle", "relaxed").run(feed)
    for name, expected in evaluate(GRAPH, feed).items():
        assert np.isnan(expected).any()
        assert_close(results[name], expected, note=name)
