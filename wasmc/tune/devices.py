"""Where candidates run: a browser, Node or wasmtime."""

from __future__ import annotations

import platform
import re
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wasmc.base.dtypes import Array, Feed
from wasmc.codegen.artifact import Artifact
from wasmc.runner.engine_runner import runnable_variants
from wasmc.runner.engines import EngineError, available_engines
from wasmc.runner.feeds import check_feed
from wasmc.runner.session import RUNTIME, Session
from wasmc.runner.wasmtime_runner import WasmtimeRunner

_SCRIPT = f"{RUNTIME}/harness/tuning.js"
_MIN_ROUNDS = 3


class Device(Protocol):
    """Every failure of a candidate is a `WasmcError`, after which all candidates are gone."""

    name: str
    variant: str

    def load(self, slot: str, artifact: Artifact, feed: Feed, patience: float) -> Feed:
        """Replaces the module in `slot`, and gives the new one's outputs within `patience` seconds."""

    def race(self, slots: Sequence[str], seconds: float) -> list[Array]:
        """For each slot, `[rounds, steps + 1]` seconds: each profiled step, then the whole run."""

    def close(self) -> None: ...


def local_engine() -> str:
    """wasmtime ranks kernels unlike a browser does, so it is the last resort."""
    present = available_engines()
    return next((engine for engine in ("chromium", "node") if engine in present), "wasmtime")


def local_name(engine: str) -> str:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    return f"{engine} on {cpu}"


def local_device(engine: str) -> Device:
    return (
        WasmtimeDevice()
        if engine == "wasmtime"
        else EngineDevice(lambda: Session(engine), local_name(engine))
    )


class WasmtimeDevice:
    def __init__(self) -> None:
        self.name, self.variant = local_name("wasmtime"), "relaxed"
        self._slots: dict[str, tuple[WasmtimeRunner, Feed]] = {}

    def load(self, slot: str, artifact: Artifact, feed: Feed, patience: float) -> Feed:
        # Only counted instructions can stop a hang here, and counting them would spoil the timing.
        outputs = WasmtimeRunner(artifact, fuel=int(patience * 5e9)).run(feed)
        self._slots[slot] = WasmtimeRunner(artifact), feed
        return outputs

    def race(self, slots: Sequence[str], seconds: float) -> list[Array]:
        rounds: list[list[list[float]]] = [[] for _ in slots]
        end = time.monotonic() + seconds
        while len(rounds[0]) < _MIN_ROUNDS or time.monotonic() < end:
            for slot, times in zip(slots, rounds, strict=True):
                runner, feed = self._slots[slot]
                started = time.perf_counter()
                runner.run(feed)
                times.append([*runner.profile(), time.perf_counter() - started])
        return list(map(np.array, rounds))

    def close(self) -> None:
        self._slots.clear()


class EngineDevice:
    """`start` gives a session, at first and after a hang. Without a `name`, the engine is asked for one."""

    def __init__(self, start: Callable[[], Session], name: str | None = None) -> None:
        self._start = start
        self._session: Session | None = start()
        self._weights: int | None = None  # the checksum of those that the engine has
        self.variant = runnable_variants(self._session)[0]
        self.name = name or str(self._session.call(_SCRIPT, "describe"))

    def load(self, slot: str, artifact: Artifact, feed: Feed, patience: float) -> Feed:
        interface, checksum = artifact.interface, zlib.crc32(artifact.weights)
        if checksum != self._weights:
            self._call(300, "keepWeights", np.frombuffer(artifact.weights, np.uint8))
            self._weights = checksum
        arrays, sizes = check_feed(interface, feed)
        module = {
            "code": np.frombuffer(artifact.modules[self.variant], np.uint8),
            "weightsAddress": interface.weights_address,
            "sizes": [sizes[name] for name in interface.sizes],
            "inputs": [np.frombuffer(array.tobytes(), np.uint8) for array in arrays],
            "outputs": [[port.dtype.itemsize, len(port.shape)] for port in interface.outputs],
            "steps": len(interface.steps),
        }
        results = self._call(patience, "load", slot, module)
        return {
            port.name: np.asarray(result["bytes"]).view(port.dtype.numpy).reshape(result["shape"])
            for port, result in zip(interface.outputs, results, strict=True)
        }

    def race(self, slots: Sequence[str], seconds: float) -> list[Array]:
        return [np.array(rounds) / 1000 for rounds in self._call(300, "race", slots, seconds, _MIN_ROUNDS)]

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session = self._weights = None

    def _call(self, patience: float, name: str, *values: object) -> Any:
        self._session = self._session or self._start()
        self._session.timeout = patience
        try:
            return self._session.call(_SCRIPT, name, *values)
        except EngineError:
            self.close()
            raise
