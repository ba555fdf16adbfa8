"""What the compiler hands to runners and to the bundle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from wasmc.program.interface import Interface


@dataclass(frozen=True)
class Artifact:
    """`modules` holds the WebAssembly of each variant: "relaxed", "simd" and "scalar", the fastest first.

    With threads, "relaxed-threads" and "simd-threads" precede them. All share the interface and the weights.
    """

    interface: Interface
    modules: Mapping[str, bytes]
    weights: bytes
