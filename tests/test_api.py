import logging
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

import wasmc
from tests.small_models import dense, dense_weights, parse, switched
from wasmc.base.folders import cache_folder

X = np.float32([[1, 2, 3, 4], [0.1, 0, -0.2, 0.3]])


def test_compile_save_load_run(tmp_path, caplog):
    onnx.save(dense(), tmp_path / "model.onnx")
    with caplog.at_level(logging.INFO, "wasmc"):
        wasmc.compile(str(tmp_path / "model.onnx")).save(tmp_path / "dist")
    assert "worst error" in caplog.text
    result = wasmc.load(tmp_path / "dist").run({"x": X})
    np.testing.assert_allclose(result["y"], np.tanh(X @ dense_weights()), atol=1e-6)


@pytest.mark.parametrize("sample", [X, X.astype(float), {"x": X}, X.tolist(), pd.DataFrame(X), "sample.npy"])
def test_a_sample_never_narrows_the_bundle(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("sample.npy", X)
    assert wasmc.compile(dense(), sample=sample).run({"x": np.ones((7, 4), "f")})["y"].shape == (7, 3)


def test_dims_and_constants_narrow_it():
    sample = {"x": X[:, :2], "rate": 8000}
    bundle = wasmc.compile(switched(), dims={"n": 2}, constants={"rate": 8000}, sample=sample)
    assert [(port.name, port.shape) for port in bundle.interface.inputs] == [("x", (2, 2))]
    np.testing.assert_array_equal(bundle.run({"x": X[:, :2]})["y"], 3 * X[:, :2])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {}, "cannot compile a value of type NoneType"),
        (dense().graph, {}, "expected an onnx.ModelProto, not a GraphProto"),
        ("absent.onnx", {}, "absent.onnx: no such file"),
        (dense(), {"dims": {"m": 1}}, "no dimension named 'm'"),
        (dense(), {"dims": [1]}, "dims must be a dict"),
        (dense(), {"sample": X.T}, r"sample does not fit.*\[n, 4\]"),
        (dense(), {"sample": ["text"]}, "sample does not fit.*not text"),
        (switched(), {"sample": X}, "a dict with an array for each input: 'x', 'rate'"),
    ],
)
def test_failures_are_wasmc_errors(model, options, message):
    with pytest.raises(wasmc.WasmcError, match=message):
        wasmc.compile(model, **options)


def test_a_weak_check_is_a_warning():
    with pytest.warns(UserWarning, match="says little about 'y'"):
        wasmc.compile(parse("(float[n] x) => (float[n] y) { y = Sub(x, x) }"))


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, wasmc.cli; print({'numpy', 'onnx', 'llvmlite', 'wasmtime', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_environment_names_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("WASMC_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path
