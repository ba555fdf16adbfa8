"""Reads the body of a branch or loop into a graph of its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wasmc.frontend.onnx.frame import Frame
from wasmc.frontend.onnx.scope import Scope
from wasmc.frontend.onnx.values import map_tensors
from wasmc.graph import ops
from wasmc.graph.core import Tensor


class Captures:
    """What bodies take from the scope around them.

    Constants and sizes go in as they are, so that folding goes on inside. The rest become parameters.
    """

    def __init__(self, scope: Scope, names: Iterable[str]) -> None:
        self._scope = scope
        self._sources: dict[Tensor, Tensor] = {}
        self._names = {name: map_tensors(value, self.add) for name, value in scope.visible(names).items()}

    @property
    def operands(self) -> list[Tensor]:
        return list(self._sources.values())

    def enter(self, own: Sequence[Tensor] = ()) -> Scope:
        """The scope of a new body, whose inputs are its `own` parameters and then the captured ones."""
        frame = Frame([*own, *self._sources], self._scope.frame, self._sources)
        return replace(self._scope, frame=frame, names=dict(self._names))

    def add(self, x: Tensor) -> Tensor:
        """What stands for `x` inside."""
        if ops.value_of(x) is not None or ops.sizes_in(x) is not None:
            return x
        parameter = ops.stand_in(x)
        self._sources[parameter] = x
        return parameter
