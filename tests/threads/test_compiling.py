"""What `threads=True` adds to a build."""

import numpy as np
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper, save

import wasmc
from tests.compiled import assert_close, weights
from wasmc.bundle.bundle import Bundle
from wasmc.cli import main
from wasmc.compiler import compile_graph

THREADED = ("relaxed-threads", "simd-threads", "relaxed", "simd", "scalar")


@pytest.fixture
def model():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 256]) for name in "xy")
    table = numpy_helper.from_array(weights(256, 256), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", [x], [y], [table])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def test_the_command_verifies_on_real_threads(model, tmp_path):
    save(model, tmp_path / "model.onnx")
    result = CliRunner().invoke(
        main, ["compile", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "dist"), "--threads"]
    )
    assert "on 3 threads in Node" in " ".join(result.output.split())
    bundle, x = wasmc.load(tmp_path / "dist"), weights(20, 256)
    assert bundle.variants == THREADED
    assert_close(bundle.run({"x": x})["y"], x.astype(np.float64) @ weights(256, 256))


def test_without_node_the_build_says_what_it_could_not_check(model, tmp_path, monkeypatch):
    monkeypatch.setenv("WASMC_NODE", str(tmp_path / "absent"))
    with pytest.warns(UserWarning, match="checked on one thread only"):
        assert wasmc.compile(model, threads=True).variants == THREADED


def test_other_modules_and_other_bundles_do_not_change(graph, bundle):
    plain = Bundle(compile_graph(graph, variants=("simd",)))
    assert plain.artifact.modules["simd"] == bundle.artifact.modules["simd"]
    assert plain.artifact.weights == bundle.artifact.weights
    files = plain.package("plain").files
    assert "thread.js" not in files
    assert b"Worker" not in files["index.js"]
