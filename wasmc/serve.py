"""Serves a bundle together with a page on which to try it."""

from __future__ import annotations

import json
from pathlib import Path

from wasmc.base.folders import shipped_folder
from wasmc.bundle.bundle import Bundle
from wasmc.bundle.manifest import Manifest
from wasmc.runner.server import Response, Route, Server

_POLICY = (
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:"
)


def serve(folder: Path, port: int) -> Server:
    """Starts serving on loopback. Port 0 picks a free one."""
    Bundle.load(folder)  # a damaged bundle is better told of here than in the page
    server = Server(folder, port=port)
    page = shipped_folder("templates") / "serve" / "index.html"
    server.routes["/index.html"] = _fixed(Response(page, headers={"Content-Security-Policy": _POLICY}))
    server.routes["/try-it/model.json"] = lambda body: Response(_describe(folder))
    for script in (shipped_folder("runtime_js") / "try-it").glob("*.js"):
        server.routes[f"/try-it/{script.name}"] = _fixed(Response(script))
    return server


def _fixed(response: Response) -> Route:
    return lambda body: response


def _describe(folder: Path) -> bytes:
    """Read anew for each visit, so that a reload shows a bundle that was compiled again."""
    manifest = Manifest.read(folder)
    inputs = [{"name": x.name, "type": x.dtype.value, "shape": x.shape} for x in manifest.interface.inputs]
    return json.dumps({"inputs": inputs, "records": manifest.extras.get("records")}).encode()
