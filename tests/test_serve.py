import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import wasmc
from tests.small_models import dense, embedding, parse
from wasmc.runner.server import Response
from wasmc.runner.session import Session
from wasmc.serve import serve

MARKUP = "<img src=x onerror=alert(1)>"

# Runs beside the page, on its origin: takes each step in the page's form, and reports what it shows then.
DRIVER = """<!doctype html><iframe src="index.html"></iframe><script type="module">
const [frame] = document.getElementsByTagName("iframe");
const part = (id) => frame.contentDocument.getElementById(id);
async function settled() {
  while (part("results")?.ariaBusy !== "false") await new Promise((resolve) => setTimeout(resolve, 20));
  const error = part("error").hidden ? "" : part("error").textContent;
  return { error, results: part("results").innerText, images: frame.contentDocument.images.length };
}
async function picture(colour) {
  const canvas = new OffscreenCanvas(4, 4);
  Object.assign(canvas.getContext("2d"), { fillStyle: colour }).fillRect(0, 0, 4, 4);
  const transfer = new DataTransfer();
  transfer.items.add(new File([await canvas.convertToBlob()], "picture.png"));
  return transfer.files;
}
const seen = [await settled()];
for (const step of STEPS) {
  for (const [label, value] of Object.entries(step)) {
    const labels = [...part("form").querySelectorAll("label")];
    const { control } = labels.find((x) => x.firstChild.textContent === label);
    if (control.type === "file") control.files = await picture(value);
    else control.value = value;
    control.dispatchEvent(new Event("change"));
  }
  part("run").click();
  seen.push(await settled());
}
parent.postMessage(seen, "*");
</script>"""


@pytest.fixture(scope="module")
def browser():
    with Session("chromium", isolated=False, timeout=60) as session:
        yield session


@pytest.fixture
def try_it(browser, tmp_path):
    def drive(bundle, *steps):
        bundle.save(tmp_path / "dist")
        with serve(tmp_path / "dist", 0) as server:
            page = DRIVER.replace("STEPS", repr(list(steps))).encode()
            server.routes["/driver.html"] = lambda body: Response(page)
            return browser.visit(f"{server.url}driver.html")

    return drive


@pytest.mark.browser
def test_runs_typed_numbers_and_recovers_from_bad_ones(try_it):
    model = embedding()
    model.graph.output[0].name = model.graph.node[0].output[0] = MARKUP
    steps = [
        {"t": "2", "numbers": "5, 1000"},
        {"numbers": "5 x"},
        {"numbers": "1 2 3"},
        {"numbers": "[5, 7]"},
    ]
    first, outside, word, many, good = try_it(wasmc.compile(model), *steps)
    assert "2, 3, 2, 3" in first["results"]
    assert "1000 is out of range" in outside["error"]
    assert "x is not a number" in word["error"]
    assert "3 numbers cannot fill 2 elements" in many["error"]
    assert (good["error"], good["images"]) == ("", 0)
    assert good["results"].split("\n")[0] == f"{MARKUP} [1, 2, 2]"
    assert "10, 11, 14, 15" in good["results"]


@pytest.mark.browser
@pytest.mark.parametrize(("shape", "axes"), [("n, 3, h, w", "2, 3"), ("n, h, w, 3", "1, 2")])
def test_takes_a_picture_in_either_layout(try_it, shape, axes):
    model = parse(f"(float[{shape}] x) => (float[n, 3] y) {{ y = ReduceMax<axes=[{axes}], keepdims=0>(x) }}")
    _, seen = try_it(
        wasmc.compile(model), {"from": "picture", "file": "rgb(10, 200, 30)", "scale": "0 to 255"}
    )
    assert "10, 200, 30" in seen["results"]


@pytest.mark.browser
def test_predicts_from_a_form(try_it):
    frame = pd.DataFrame({"size": np.arange(20.0), "cut": ["fair", "ideal"] * 10})
    encoder = make_column_transformer((OneHotEncoder(), ["cut"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(frame, ["small"] * 10 + [MARKUP] * 10)
    _, wrong, seen = try_it(
        wasmc.compile(model, sample=frame), {"size": "abc"}, {"size": "11", "cut": "ideal"}
    )
    assert "size" in wrong["error"]
    assert seen["results"].split("predictProba")[0].split(None, 1)[1].strip() == MARKUP
    assert f"{model.predict_proba(frame.iloc[[11]]).max():.5g}" in seen["results"]
    assert seen["images"] == 0


def test_the_command_serves_isolated_pages_until_it_is_interrupted(tmp_path):
    wasmc.compile(dense()).save(tmp_path / "dist")
    command = [sys.executable, "-m", "wasmc", "serve", tmp_path / "dist", "--port", "0"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            url = next(
                word for word in process.stdout.readline().split() if word.startswith("http://127.0.0.1:")
            )
            fetch = build_opener(ProxyHandler({})).open
            assert fetch(url).headers["Cross-Origin-Embedder-Policy"] == "require-corp"
            module = next((tmp_path / "dist").glob("*.wasm"))
            assert fetch(url + module.name).headers["Content-Type"] == "application/wasm"
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
