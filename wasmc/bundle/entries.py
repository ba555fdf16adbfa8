"""The JavaScript entry points of a bundle."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence

from wasmc.bundle.binaries import Binaries, Binary
from wasmc.bundle.javascript import Call, Symbol, literal, symbols_in
from wasmc.bundle.linker import link
from wasmc.bundle.script import describe_files
from wasmc.bundle.templates import render
from wasmc.bundle.threads import FROM_FILE, LOAD_THREADED, THREAD_SCRIPT, describe_pool
from wasmc.program.interface import Interface

_LOAD = Symbol("load.js", "loadModel")
_OPEN_URL = Symbol("download.js", "openUrl")
_OPEN_INSTALLED = Symbol("relocate.js", "openInstalled")
_OPEN_EMBEDDED = Symbol("embedded.js", "openEmbedded")
_FROM_BASE64 = Symbol("embedded.js", "fromBase64")


def write_entries(
    name: str, interface: Interface, model: Mapping[str, object], binaries: Binaries, inline: bool
) -> dict[str, str]:
    """The source of each script, by file name."""
    checksums = {file.name: file.checksum() for file in binaries.all()}
    pool = describe_pool(binaries)
    loader = LOAD_THREADED if pool else _LOAD

    def entry(
        opener: Symbol | Call,
        source: Callable[[Binary], str],
        uses: Sequence[Symbol] = (),
        imports: Sequence[str] = (),
    ) -> str:
        spec = {**model, "openFile": opener, **describe_files(interface, binaries, checksums, source)}
        if pool:
            spec["pool"] = pool if opener == _OPEN_EMBEDDED else {**pool, "fromFile": FROM_FILE}
        runtime = link([loader, *uses, *symbols_in(spec)])
        return render("entry.js", imports=imports, runtime=runtime, loader=loader.name, spec=literal(spec))

    scripts = {
        "index.js": entry(_OPEN_URL, _url),
        "worker.js": render("worker.js", runtime=link([Symbol("worker-client.js", "loadInWorker")])),
        "worker-host.js": render("worker-host.js", runtime=link([Symbol("worker-host.js", "hostModel")])),
    }
    if pool:
        scripts[THREAD_SCRIPT] = str(pool["source"])
    if inline:
        scripts["inline.js"] = entry(
            _OPEN_EMBEDDED,
            lambda file: f'{_FROM_BASE64.name}("{base64.b64encode(file.content).decode()}")',
            uses=[_FROM_BASE64],
        )
    else:
        names = list(checksums)
        scripts["embedded.js"] = entry(
            _OPEN_EMBEDDED, lambda file: f"${names.index(file.name)}", imports=names
        )
        scripts["installed.js"] = entry(Call(_OPEN_INSTALLED, (name,)), _url)
    return scripts


def _url(file: Binary) -> str:
    """Bundlers look for exactly this expression, and copy the file that it names."""
    return f'new URL("./{file.name}",import.meta.url)'
