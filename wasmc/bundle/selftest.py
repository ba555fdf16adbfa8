"""Works out the known answer with which runtime_js/selftest.js tests an engine."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError
from wasmc.bundle.javascript import Call, Symbol
from wasmc.codegen.artifact import Artifact
from wasmc.program.interface import Interface
from wasmc.runner.wasmtime_runner import OutOfFuelError, WasmtimeRunner

MAX_INSTRUCTIONS = 40_000_000
"""The test delays every load, so it may take only a few milliseconds. Fuel measures that repeatably."""
MAX_INPUT_VALUES = 1 << 16
_TOLERANCE = 0.01

_Pattern = tuple[str, list[int], int, float]


def known_answer(artifact: Artifact) -> Call | None:
    """The test, or None if there is nothing to fall back to, or no cheap input that the model accepts."""
    vectorized = [variant for variant in ("simd", "relaxed") if variant in artifact.modules]
    if not vectorized or len(artifact.modules) == 1 or artifact.interface.steps:
        return None
    runners: dict[str, WasmtimeRunner] = {}
    for attempt, patterns in enumerate(_candidates(artifact.interface)):
        feed = {name: _fill(dims, levels, scale) for name, dims, levels, scale in patterns}
        results = []
        try:
            for variant in vectorized:
                if variant not in runners:
                    runners[variant] = WasmtimeRunner(artifact, variant, fuel=MAX_INSTRUCTIONS)
                results.append(runners[variant].run(feed))
        except InputError:
            continue
        except OutOfFuelError:
            if attempt:  # from here on the inputs only grow
                return None
            runners.clear()  # a module that was stopped midway has lost its stack pointer
            continue
        answers = [
            (name, *_answer([result[name] for result in results]))
            for name in results[0]
            if all(
                result[name].size and (abs(result[name].astype(float)) < 1e100).all() for result in results
            )
        ]
        if answers:
            return Call(Symbol("selftest.js", "knownAnswer"), (patterns, answers))
    return None


def example_sizes(test: Call | None) -> dict[str, list[int]]:
    """The dims of each input in a known-answer test, which the model is thus known to accept."""
    patterns = cast("list[_Pattern]", test.arguments[0]) if test else []
    return {name: dims for name, dims, _, _ in patterns}


def _candidates(interface: Interface) -> Iterator[list[_Pattern]]:
    """Sizes that fill a vector and leave a tail; the smallest; then one example that is long enough."""
    seen = []
    # The first open axis of an input is taken for a batch, unless it is also the last.
    batches = {
        next((dim for dim in port.shape[:-1] if isinstance(dim, str)), None) for port in interface.inputs
    }
    for first, others in ((5, 5), (1, 1), *((1, 2**power) for power in range(5, 11))):
        sizes = {name: first if name in batches else others for name in interface.sizes}
        patterns: list[_Pattern] = [
            (
                port.name,
                [sizes[dim] if isinstance(dim, str) else dim for dim in port.shape],
                13 if port.dtype.is_float else 2,
                0.125 if port.dtype.is_float else 1,
            )
            for port in interface.inputs
        ]
        if patterns not in seen and sum(math.prod(pattern[1]) for pattern in patterns) <= MAX_INPUT_VALUES:
            seen.append(patterns)
            yield patterns


def _fill(dims: list[int], levels: int, scale: float) -> Array:
    return ((np.arange(math.prod(dims)) * 7 + 1) % levels * scale).reshape(dims)


def _answer(outputs: list[Array]) -> tuple[float, float]:
    """A weighted sum of one output, and how far a sound engine may be from it."""
    terms = [
        (output.astype(float).ravel() * (np.arange(output.size) % 7 - 2.5)).tolist() for output in outputs
    ]
    sums = [math.fsum(values) for values in terms]
    norm = math.sqrt(math.fsum(value * value for value in terms[0]))
    tolerance = max(_TOLERANCE * norm, 4 * (max(sums) - min(sums)), 1e-6)
    return float(f"{sums[0]:.7g}"), float(f"{tolerance + 1e-6 * abs(sums[0]):.2g}")
