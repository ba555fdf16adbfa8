"""Bundles under a Content-Security-Policy, and in the workers that an application writes itself."""

import secrets

import pytest

from tests.bundle.affine import table
from wasmc.runner.server import Response

pytestmark = pytest.mark.browser

ROW = table()[99].tolist()
PREDICT = """
const predict = async () => {
  const feed = { x: { data: [1, 1, 1, 1], dims: [1, 4] }, ids: { data: [99], dims: [1] } };
  return [...(await (await load()).run(feed)).y.data];
};
"""


def visit(session, script, policy=None):
    name = secrets.token_hex(4)
    session.write(f"{name}.js", script)
    page = f'<!doctype html><script type="module" src="{name}.js"></script>'.encode()
    headers = {"Content-Security-Policy": policy} if policy else {}
    session.server.routes[f"/{name}.html"] = lambda _: Response(page, headers=headers)
    return session.visit(f"{name}.html")


def using(entry, then='predict().catch(String).then((answer) => parent.postMessage(answer, "*"));'):
    return f'import {{ load }} from "/affine/{entry}";{PREDICT}{then}'


@pytest.mark.parametrize(
    ("entry", "allowed"),
    [("index.js", "connect-src 'self'"), ("inline.js", ""), ("worker.js", "worker-src 'self'")],
)
def test_a_strict_policy(chromium, entry, allowed):
    policy = f"default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; {allowed}"
    assert visit(chromium, using(entry), policy) == ROW


def test_a_policy_against_webassembly_is_named(chromium):
    assert "allow 'wasm-unsafe-eval'" in visit(chromium, using("index.js"), "default-src 'self'")


def test_a_module_worker(chromium):
    chromium.write("own-worker.js", using("index.js", "predict().catch(String).then(postMessage);"))
    script = """new Worker("own-worker.js", { type: "module" }).onmessage =
        ({ data }) => parent.postMessage(data, "*");"""
    assert visit(chromium, script) == ROW


def test_a_service_worker(chromium):
    answer = "onmessage = ({ ports }) => predict().catch(String).then((row) => ports[0].postMessage(row));"
    chromium.write("service/worker.js", using("index.js", answer))
    script = """
        const registration = await navigator.serviceWorker.register("service/worker.js", { type: "module" });
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = ({ data }) => parent.postMessage(data, "*");
        (registration.installing ?? registration.active).postMessage(null, [port2]);"""
    assert visit(chromium, script) == ROW
