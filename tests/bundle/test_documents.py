"""Types, the README's example, and names that try to be code."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.bundle.affine import affine, echo, expected, feed
from wasmc.base.dtypes import DType
from wasmc.base.errors import InputError
from wasmc.bundle.bundle import Bundle
from wasmc.runner.engine_runner import EngineRunner

TSC = Path(__file__).parents[2] / "node_modules" / ".bin" / "tsc"
HOSTILE = [
    ("__proto__", "constructor", "toString", "hasOwnProperty"),
    ("a\"b'c\\", "`${process.exit(3)}`\n```", "__proto__", "*/</script><!--\u2028|{{ 1 }}\ud800\U0001f600"),
]
SIZE = "*/ n`\n|"

APPLICATION = """
import { load, type Model } from "affine";
import { load as inline } from "affine/inline";
import { load as threaded } from "affine/worker";
import "hostile-0";
import "hostile-1";

const model: Model = await load({ variant: "simd", onProgress: ({ loaded, total }) => loaded / total });
const x = { data: new Float32Array(4), dims: [1, 4] };
const ids = { data: [1n], dims: [1], type: "int64" };
const { y, count } = model.run({ x, ids });
const row: Float32Array = y.data;
const dims: [[number, 4], []] = [y.dims, count.dims];
(await inline()).run({ x: y, ids: { data: new Int32Array(1), dims: [1] } });
const later: Promise<{ y: { data: Float32Array } }> = (await threaded()).run({ x, ids });
// @ts-expect-error: an input is missing
model.run({ x });
// @ts-expect-error: floats are no ids
model.run({ x, ids: x });
// @ts-expect-error: there is no such output
model.run({ x, ids }).z;
// @ts-expect-error: there is no such variant
load({ variant: "avx" });
"""


@pytest.mark.parametrize("names", HOSTILE)
def test_hostile_names_stay_text(session, tmp_path, names):
    Bundle(affine(names=names, size=SIZE)).save(tmp_path / "model")
    assert Bundle.load(tmp_path / "model").interface.outputs[1].name == names[3]
    assert "</script" not in (tmp_path / "model" / "index.js").read_text()
    runner = EngineRunner(session, tmp_path / "model")
    outputs = runner.run(dict(zip(names, feed(3).values(), strict=False)))
    assert list(outputs) == list(names[2:])
    np.testing.assert_array_equal(outputs[names[2]], expected(feed(3)))
    with pytest.raises(InputError, match=re.escape(names[0])):
        runner.run({})


@pytest.mark.parametrize(
    "artifact", [affine(), echo(DType.F16), *(affine(names=n, size=SIZE) for n in HOSTILE)]
)
def test_the_example_in_the_readme_runs(tmp_path, artifact):
    package = Bundle(artifact).save(tmp_path / "node_modules" / "model")
    (example,) = re.findall(r"```js\n(.*?)\n```", package.files["README.md"].decode(), re.DOTALL)
    (tmp_path / "example.mjs").write_text(example)
    assert example == package.usage
    assert subprocess.check_output(["node", tmp_path / "example.mjs"]).startswith(b"Float32Array(")


def test_the_types_are_exact(tmp_path):
    Bundle(affine(profiled=True)).save(tmp_path / "node_modules" / "affine")
    for index, names in enumerate(HOSTILE):
        Bundle(affine(names=names, size=SIZE)).save(tmp_path / "node_modules" / f"hostile-{index}")
    (tmp_path / "application.mts").write_text(APPLICATION)
    options = ["--strict", "--noEmit", "--skipDefaultLibCheck", "--module", "nodenext", "--target", "es2022"]
    result = subprocess.run([TSC, *options, "application.mts"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
