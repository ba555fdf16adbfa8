"""Runs one variant of an artifact in this process."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections.abc import Mapping

import numpy as np
import wasmtime

from wasmc.base.dtypes import Array
from wasmc.base.errors import BundleError, InputError, WasmcError
from wasmc.codegen.artifact import Artifact
from wasmc.codegen.shared_memory import shared_pages, unshared
from wasmc.program.interface import CONTROL, DETAILS
from wasmc.runner.feeds import check_feed

_ABSENT_WORKERS = 2
"""wasmtime cannot share a memory. A threaded variant still cuts its loops up, and runs every part itself."""


class OutOfFuelError(WasmcError):
    """A run took more instructions than it was given."""


class WasmtimeRunner:
    """An instance of `variant`, by default the artifact's first. Threads may share it: runs take turns.

    With `fuel`, a run may execute about that many instructions, and relaxed SIMD
    gives the same results on every CPU.
    """

    def __init__(self, artifact: Artifact, variant: str | None = None, *, fuel: int | None = None) -> None:
        self.interface = artifact.interface
        self.variant = next(iter(artifact.modules)) if variant is None else variant
        if self.variant not in artifact.modules:
            raise BundleError(f"there is no variant {variant!r}; choose from {', '.join(artifact.modules)}")
        self._fuel = fuel
        self._lock = threading.Lock()
        self._clock = _Clock(len(self.interface.steps))

        config = wasmtime.Config()
        config.wasm_relaxed_simd = True
        config.wasm_relaxed_simd_deterministic = config.consume_fuel = fuel is not None
        engine = wasmtime.Engine(config)
        self._store = wasmtime.Store(engine)
        # At exit, wasmtime's own finalizers would run after its library is gone, and print errors.
        weakref.finalize(self, _close, self._store, engine)
        linker = wasmtime.Linker(engine)
        linker.define_func("env", "tick", wasmtime.FuncType([wasmtime.ValType.i32()], []), self._clock.tick)
        try:
            code = artifact.modules[self.variant]
            if threaded := shared_pages(code) is not None:
                code, *limits = unshared(code)
                private = wasmtime.Memory(self._store, wasmtime.MemoryType(wasmtime.Limits(*limits)))
                linker.define(self._store, "env", "memory", private)
            module = wasmtime.Module(engine, code)
            self._exports = linker.instantiate(self._store, module).exports(self._store)
        except wasmtime.WasmtimeError as error:
            raise BundleError(f"wasmtime cannot load the {self.variant} module: {error}") from None
        memory = self._exports["memory"]
        assert isinstance(memory, wasmtime.Memory)
        self._memory = memory
        weights = np.frombuffer(artifact.weights, np.uint8)
        self._view(self.interface.weights_address, weights.dtype, weights.shape)[...] = weights
        self._call("init")
        if threaded:
            hire = self._exports["hire"]
            assert isinstance(hire, wasmtime.Func)
            hire(self._store, _ABSENT_WORKERS)

    @property
    def memory_bytes(self) -> int:
        return self._memory.data_len(self._store)

    def run(self, feed: Mapping[str, object]) -> dict[str, Array]:
        arrays, sizes = check_feed(self.interface, feed)
        with self._lock:
            slot = DETAILS + len(self.interface.sizes)
            self._slots(DETAILS, slot)[:] = [sizes.get(name, 0) for name in self.interface.sizes]
            self._call("prepare")
            for array, address in zip(arrays, self._slots(slot, slot + len(arrays)), strict=True):
                self._view(int(address), array.dtype, array.shape)[...] = array
            self._call("run")
            slot += len(arrays)
            outputs = {}
            for port in self.interface.outputs:
                address, *shape = map(int, self._slots(slot, slot + 1 + len(port.shape)))
                outputs[port.name] = self._view(address, port.dtype.numpy, tuple(shape)).copy()
                slot += 1 + len(shape)
            return outputs

    def profile(self) -> list[float]:
        """The seconds that each of `Interface.steps` took in the last run of a profiled module."""
        return list(self._clock.seconds)

    def _call(self, name: str) -> None:
        function = self._exports[name]
        assert isinstance(function, wasmtime.Func)
        if self._fuel is not None:
            self._store.set_fuel(2**62 if name == "init" else self._fuel)
        try:
            status = function(self._store)
        except wasmtime.Trap as trap:
            if self._fuel is not None and self._store.get_fuel() == 0:
                raise OutOfFuelError(f"the model needs more than {self._fuel:,} instructions") from None
            raise WasmcError(f"the {self.variant} module crashed, which is a bug in wasmc: {trap}") from None
        assert isinstance(status, int)
        if status:
            raise InputError(self.interface.explain(status, self._slots(0, DETAILS).tolist()))

    def _slots(self, start: int, stop: int) -> Array:
        return self._view(CONTROL + 8 * start, np.dtype(np.float64), (stop - start,))

    def _view(self, address: int, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
        """A window on the module's memory, valid until the next call into it."""
        count = math.prod(shape)
        if count == 0:
            return np.empty(shape, dtype)
        memory = memoryview(self._memory.get_buffer_ptr(self._store))
        return np.frombuffer(memory, dtype, count, address).reshape(shape)


def _close(store: wasmtime.Store, engine: wasmtime.Engine) -> None:
    store.close()
    engine.close()


class _Clock:
    """Apart from the runner, because wasmtime keeps a callback alive, and with it all that it refers to."""

    def __init__(self, steps: int) -> None:
        self.seconds = [0.0] * steps
        self._last = 0.0

    def tick(self, step: int) -> None:
        if step < 0:
            self.seconds = [0.0] * len(self.seconds)
        else:
            self.seconds[step] += time.perf_counter() - self._last
        self._last = time.perf_counter()
