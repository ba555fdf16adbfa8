"""What a name in an ONNX graph can stand for. Only tensors reach the graph IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from wasmc.graph.core import Tensor


@dataclass(frozen=True)
class Coded:
    """A tensor of a type without arithmetic, such as int4 or bfloat16, decoded to a wider type."""

    values: Tensor
    element_type: int


@dataclass(frozen=True)
class Ragged:
    """A sequence whose length only a run can tell: all its elements in a row, and the shape of each."""

    elements: Tensor
    shapes: Tensor  # int32 [length, rank]
    common: tuple[int | None, ...]  # for each axis, the size that every item is known to have


Value: TypeAlias = Tensor | Coded | Ragged | list[Tensor] | None
"""A list is a sequence of known length. None is an absent input, or an optional without an element."""


def decoded(x: Tensor | Coded) -> Tensor:
    return x.values if isinstance(x, Coded) else x


def tensors_in(value: Value) -> list[Tensor]:
    if isinstance(value, Coded):
        return [value.values]
    if isinstance(value, Ragged):
        return [value.elements, value.shapes]
    return [value] if isinstance(value, Tensor) else value or []


def map_tensors(value: Value, change: Callable[[Tensor], Tensor]) -> Value:
    """`value` with each tensor changed, in the order of `tensors_in`."""
    if isinstance(value, Coded):
        return replace(value, values=change(value.values))
    if isinstance(value, Ragged):
        return replace(value, elements=change(value.elements), shapes=change(value.shapes))
    if isinstance(value, list):
        return [change(x) for x in value]
    return None if value is None else change(value)


def flattened(values: Iterable[Value]) -> list[Tensor]:
    return [x for value in values for x in tensors_in(value)]


def rebuilt(like: Iterable[Value], tensors: Sequence[Tensor]) -> tuple[Value, ...]:
    """The inverse of `flattened`, from the first of `tensors`."""
    remaining = iter(tensors)
    return tuple(map_tensors(value, lambda _: next(remaining)) for value in like)


def kind_of(value: Value) -> object:
    """All about a value that must be the same on every path to it."""
    element_type = value.element_type if isinstance(value, Coded) else None
    common = value.common if isinstance(value, Ragged) else None
    return type(value), element_type, common, [(x.dtype, x.rank) for x in tensors_in(value)]
