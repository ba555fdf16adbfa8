"""Installed elsewhere with only its required dependencies, wasmc compiles and runs a model."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.small_models import dense, dense_weights

pytestmark = pytest.mark.install

ROOT = Path(__file__).parent.parent


def call(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options["env"] = environment | options.get("env", {})
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a git repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("wasmc", "runtime_js", "templates"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Copy"]):
        call("git", *settings, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of programs of an empty environment."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=os.name != "nt")
    return folder / ("Scripts" if os.name == "nt" else "bin")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_compiles_and_runs_outside_the_checkout(origin, repository, programs, tmp_path):
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, repository)  # by way of the sdist
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{repository.as_uri()}"
    pip = [sys.executable, "-m", "pip", "--python", shutil.which("python", path=programs)]
    call(*pip, "uninstall", "--yes", "wasmc")
    call(*pip, "install", "--no-compile", requirement)

    x = [[1, 2, 3, 4]]
    expected = np.tanh(x @ dense_weights())
    onnx.save(dense(), tmp_path / "model.onnx")
    (tmp_path / "x.json").write_text(json.dumps(x))
    bare = {"cwd": tmp_path, "env": {"PATH": str(programs)}}  # no compiler, no linker and no Node
    printed = call(programs / "wasmc", "compile", "model.onnx", "-o", "dist", **bare)
    assert "verified against ONNX's reference evaluator" in printed
    printed = call(programs / "wasmc", "run", "dist", "x.json", **bare)
    np.testing.assert_allclose(json.loads(printed)["y"], expected, atol=1e-6)

    (tmp_path / "use.mjs").write_text(
        'import { load } from "./dist/index.js";\n'
        "const { y } = (await load()).run({ x: { data: Float32Array.of(1, 2, 3, 4), dims: [1, 4] } });\n"
        "console.log(JSON.stringify([...y.data]));\n"
    )
    np.testing.assert_allclose(json.loads(call("node", "use.mjs", cwd=tmp_path)), expected[0], atol=1e-6)
