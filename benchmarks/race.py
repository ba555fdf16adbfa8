"""Times bundles and onnxruntime-web in turn in one page, and checks what each of them answers."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from benchmarks.cases import Case
from wasmc.base.errors import VerificationError, WasmcError
from wasmc.frontend.source import Feed
from wasmc.runner.session import Session
from wasmc.verify.compare import difference

PEER = "onnxruntime-web"
PEER_FOLDER = Path(__file__).parent.parent / "node_modules" / PEER / "dist"
PEER_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
"""What a page downloads for the peer's smallest build, besides the model."""
_SCRIPT = "race.js"


@dataclass(frozen=True)
class Contender:
    """`path` is a bundle's folder, or an ONNX file for the peer. `options` go to its loader."""

    name: str
    path: Path
    options: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Timing:
    ms: float
    """The median."""
    spread: float
    """Half the interquartile range, as a share of the median."""
    best: float
    """The fastest round, which suffers least from other work on the machine."""
    error: float

    @staticmethod
    def of(samples: Sequence[float], error: float) -> Timing:
        low, median, high = statistics.quantiles(samples, n=4)
        return Timing(median, (high - low) / 2 / median, min(samples), error)


class Page:
    """A new browser with one page, in which contenders are loaded."""

    def __init__(self, engine: str) -> None:
        self.session = Session(engine, timeout=3600)
        self.session.mount(_SCRIPT, Path(__file__).with_name(_SCRIPT))
        if PEER_FOLDER.is_dir():
            self.session.mount("ort", PEER_FOLDER)
        self._keys: dict[str, str] = {}
        self._opened = 0
        self._threaded = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def open(self, contender: Contender, case: Case) -> float:
        """Loads `contender`. Returns the milliseconds until its first answer, which must be right."""
        kind = "bundle" if contender.path.is_dir() else "onnxruntime"
        if kind == "onnxruntime" and not PEER_FOLDER.is_dir():
            raise WasmcError(f"{PEER} is not installed. Run `npm ci`, or pass --no-peer.")
        self._opened += 1
        self._threaded |= contender.options.get("threads", 1) != 1
        key = self._keys[contender.name] = f"contender-{self._opened}"
        self.session.mount(key, contender.path)
        first = self.session.call(_SCRIPT, "open", key, kind, key, dict(contender.options), dict(case.feed))
        _checked_error(contender.name, case, first["outputs"])
        return float(first["ms"])

    def race(self, case: Case, seconds: float) -> dict[str, Timing]:
        """Times all that are open. Their answers are checked again, now that their code is optimized."""
        feed = dict(case.feed)
        samples = self.session.call(_SCRIPT, "race", list(self._keys.values()), feed, seconds, self._threaded)
        return {
            name: Timing.of(
                times, _checked_error(name, case, self.session.call(_SCRIPT, "answer", key, feed))
            )
            for (name, key), times in zip(self._keys.items(), samples, strict=True)
        }

    def profile(self, name: str) -> list[dict[str, Any]]:
        """The kernel, layer and mean milliseconds of each step of a profiled bundle in the last race."""
        return list(self.session.call(_SCRIPT, "profile", self._keys[name]))

    def clear(self) -> None:
        while self._keys:
            self.session.call(_SCRIPT, "close", self._keys.popitem()[1])


def _checked_error(name: str, case: Case, outputs: Feed) -> float:
    tolerance, worst = case.source.tolerance, 0.0
    for output, expected in case.expected.items():
        found = difference(expected, outputs[output], tolerance)
        if found.error > tolerance:
            raise VerificationError(
                f"{case.name}: {name} is wrong by {found.error:.2g}: output {output!r} {found.detail}"
            )
        worst = max(worst, found.error)
    return worst
