"""The JavaScript entry points of a bundle."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping

from wasmc.bundle.binaries import Binaries, Binary, checksum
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
_HOST_MODEL = Symbol("worker-host.js", "hostModel")


def write_entries(
    name: str, interface: Interface, model: Mapping[str, object], binaries: Binaries, inline: bool
) -> dict[str, str]:
    """The source of each script, by file name."""
    entries = _Entries(interface, model, binaries)
    holder = "inline.js" if inline else "embedded.js"
    scripts = {
        "index.js": entries.fetching(_OPEN_URL),
        holder: entries.inline() if inline else entries.embedded(),
        "worker.js": render("worker.js", runtime=link([Symbol("worker-client.js", "loadInWorker")])),
        "worker-host.js": render("worker-host.js", runtime=link([_HOST_MODEL])),
        "worker-embedded.js": entries.embedded_worker(holder),
    }
    if not inline:
        scripts["installed.js"] = entries.fetching(Call(_OPEN_INSTALLED, (name,)))
    if entries.pool:
        scripts[THREAD_SCRIPT] = str(entries.pool["source"])
    return scripts


class _Entries:
    """The entries share one loader, and differ in how it comes by the files."""

    def __init__(self, interface: Interface, model: Mapping[str, object], binaries: Binaries) -> None:
        self._interface, self._model, self._binaries = interface, model, binaries
        self._checksums = {file.name: checksum(file.content) for file in binaries.all()}
        self._names = list(self._checksums)
        self.pool = describe_pool(binaries)

    def fetching(self, opener: Symbol | Call) -> str:
        pool = self.pool and {**self.pool, "fromFile": FROM_FILE}
        return self._script("entry.js", self._spec(opener, _url, pool), imports=(), files=None)

    def inline(self) -> str:
        texts = (base64.b64encode(file.content).decode() for file in self._binaries.all())
        files = ",".join(f'()=>{_FROM_BASE64.name}("{text}")' for text in texts)
        return self._script("entry.js", self._holding(), _FROM_BASE64, imports=(), files=files)

    def embedded(self) -> str:
        files = ",".join(f"()=>${position}" for position in range(len(self._names)))
        return self._script("entry.js", self._holding(), imports=self._names, files=files)

    def embedded_worker(self, holder: str) -> str:
        """The worker starts from text, and is sent the files that the entry `holder` has."""
        spec = self._spec(
            _OPEN_EMBEDDED, lambda file: f"()=>files[{self._names.index(file.name)}]", self.pool
        )
        host = self._script("worker-embedded-host.js", spec, _HOST_MODEL)
        runtime = link([Symbol("worker-client.js", "loadInEmbeddedWorker")])
        return render("worker-embedded.js", holder=holder, runtime=runtime, host=host)

    def _holding(self) -> dict[str, object]:
        return self._spec(_OPEN_EMBEDDED, lambda file: f"files[{self._names.index(file.name)}]", self.pool)

    def _spec(
        self, opener: Symbol | Call, source: Callable[[Binary], str], pool: Mapping[str, object] | None
    ) -> dict[str, object]:
        files = describe_files(self._interface, self._binaries, self._checksums, source)
        return {**self._model, "openFile": opener, **files, **({"pool": pool} if pool else {})}

    def _script(self, template: str, spec: Mapping[str, object], *uses: Symbol, **values: object) -> str:
        loader = LOAD_THREADED if self.pool else _LOAD
        runtime = link([loader, *uses, *symbols_in(spec)])
        return render(template, runtime=runtime, loader=loader.name, spec=literal(spec), **values)


def _url(file: Binary) -> str:
    """Bundlers look for exactly this `new URL`, and copy the file that it names."""
    return f'()=>new URL("./{file.name}",import.meta.url)'
