import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.compiled import Compiled, assert_close, random_feed, trace, weights
from wasmc.codegen import llvm
from wasmc.codegen.linker import link
from wasmc.codegen.module import ModuleText
from wasmc.codegen.objects import LinkError
from wasmc.graph import ops
from wasmc.loop.target import SIMD
from wasmc.passes.pipeline import optimize
from wasmc.program.memory import MemoryMap
from wasmc.program.program import lower_graph
from wasmc.runner.wasmtime_runner import WasmtimeRunner


@pytest.fixture(scope="module")
def model():
    return Compiled(
        trace(lambda x: ops.softmax(ops.matmul(ops.erf(x), ops.constant(weights(9, 7)))), ("n", 9))
    )


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize(("variant", "flags"), [("scalar", ["--disable-simd"]), ("simd", [])])
def test_each_variant_needs_only_its_own_features(model, variant, flags, tmp_path):
    (tmp_path / "m.wasm").write_bytes(model.artifact.modules[variant])
    subprocess.run([tool("wasm-validate"), *flags, tmp_path / "m.wasm"], check=True)


def test_lld_links_the_same_object_to_the_same_answers(model, tmp_path):
    program = lower_graph(optimize(model.graph), [SIMD])
    (tmp_path / "m.o").write_bytes(llvm.emit_object(str(ModuleText(program.exports[SIMD], SIMD)), SIMD))
    layout = [
        f"--global-base={program.layout.data}",
        "-z",
        "stack-size=200000",
        f"--initial-memory={1 << 20}",
    ]
    command = [tool("wasm-ld"), "--no-entry", "--no-check-features", *layout, "m.o", "-o", "m.wasm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    theirs = replace(model.artifact, modules={"simd": (tmp_path / "m.wasm").read_bytes()})
    feed = random_feed(model.graph, n=5)
    assert_close(model.runners["simd"].run(feed)["y0"], WasmtimeRunner(theirs).run(feed)["y0"], tolerance=0)


def test_a_leftover_import_fails_the_build():
    text = """define float @f(float %x) "wasm-export-name"="f" {
      %y = call float @llvm.exp(float %x)
      ret float %y
    }"""
    with pytest.raises(LinkError, match="expf"):
        link(llvm.emit_object(text, SIMD), MemoryMap(4))
