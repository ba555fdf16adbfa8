"""A bundle keeps its threads through a bundler, and under a strict policy."""

import shutil

import numpy as np
import pytest

from tests.toolchains import REPORT, TOOLS, empty_project, page, run, webpack, write
from wasmc.runner.server import Response

pytestmark = pytest.mark.browser

MAIN = f"""
import {{ load }} from "layers";
load({{ threads: 2 }}).then(async (model) => {{
  const x0 = {{ data: new Float32Array(200 * 96).fill(1), dims: [200, 96] }};
  const {{ y0 }} = await model.run({{ x0, x1: {{ data: [0], dims: [1] }} }});
  model.dispose();
  return {{ threads: model.threads, last: [...y0.data.slice(-77)] }};
}}){REPORT}
"""
STRICT = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'"


@pytest.fixture(scope="module")
def project(bundle, engines):
    with empty_project() as project:
        bundle.save(project / "node_modules" / "layers", inline=False)
        write(
            project, {"package.json": '{"type": "module"}', "main.js": MAIN, "index.html": page("/main.js")}
        )
        engines("chromium").mount("app", project)
        yield project


@pytest.fixture
def visit(engines, bundle):
    """Opens a page under a policy, checks its answer, and gives the number of its threads."""
    session = engines("chromium")
    feed = {"x0": np.ones((1, 96), np.float32), "x1": [0]}

    def threads_of(folder, policy=None):
        headers = {"Content-Security-Policy": policy} if policy else {}
        session.server.routes[f"/app/{folder}/index.html"] = lambda _: Response(
            session.root / "app" / folder / "index.html", headers=headers
        )
        found = session.visit(f"app/{folder}/")
        assert isinstance(found, dict), found
        np.testing.assert_allclose(found["last"], bundle.run(feed)["y0"][0], rtol=1e-4)
        return found["threads"]

    return threads_of


def test_vite(project, visit):
    run(project, TOOLS / "vite", "build", "--base=./", "--outDir=vite")
    assert visit("vite", STRICT) == 2


def test_webpack(project, visit):
    webpack(project, "./main.js")
    assert visit("webpack", STRICT) == 2


def test_esbuild_copies_no_script_so_its_workers_need_blobs(project, visit):
    run(project, TOOLS / "esbuild", "main.js", "--bundle", "--minify", "--outdir=esbuild")
    write(project, {"esbuild/index.html": page("main.js")})
    assert visit("esbuild", f"{STRICT}; worker-src blob:") == 2
    assert visit("esbuild", STRICT) == 1


def test_esbuild_s_worker_entry_has_threads_too(project, visit):
    write(project, {"apart.js": MAIN.replace('"layers"', '"layers/worker"')})
    run(project, TOOLS / "esbuild", "apart.js", "--bundle", "--outdir=apart")
    write(project, {"apart/index.html": page("apart.js")})
    assert visit("apart", f"{STRICT}; worker-src blob:") == 2


def test_no_bundler(project, visit):
    shutil.copytree(project / "node_modules" / "layers", project / "plain")
    write(
        project,
        {"plain/main.js": MAIN.replace('"layers"', '"./index.js"'), "plain/index.html": page("main.js")},
    )
    assert visit("plain", STRICT) == 2
