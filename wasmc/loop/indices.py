"""Arithmetic between the index of an element and its place in row-major order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from wasmc.base import dims
from wasmc.base.dims import Dim, Shape

Index: TypeAlias = "tuple[Dim, ...]"


def flatten(index: Sequence[Dim], shape: Shape) -> Dim:
    position: Dim = 0
    for i, extent in zip(index, shape, strict=True):
        position = position * extent + i
    return position


def unflatten(position: Dim, shape: Shape) -> Index:
    index: list[Dim] = []
    first = next((axis for axis, extent in enumerate(shape) if extent != 1), 0)
    for axis in reversed(range(len(shape))):
        outer = dims.floor_div(position, shape[axis]) if axis > first else 0
        index.append(position - outer * shape[axis])
        position = outer
    return tuple(reversed(index))


def reindex(index: Index, shape: Shape, other: Shape) -> Index:
    """The index in `other` of the element at `index` in `shape`, when one is a reshape of the other."""
    result: list[Dim] = []
    start = 0
    # Axes are converted in the smallest groups of equal size, so most indices need no division.
    for end in range(1, len(shape) + 1):
        wanted = dims.product(shape[start:end])
        for stop in range(len(result) + 1, len(other) + 1):
            group = other[len(result) : stop]
            if wanted != 1 and dims.product(group) == wanted:
                result += unflatten(flatten(index[start:end], shape[start:end]), group)
                start = end
                break
    return (*result, *unflatten(flatten(index[start:], shape[start:]), other[len(result) :]))


def with_axis(index: Index, axis: int, position: Dim) -> Index:
    """`index` with `position` inserted as `axis`."""
    return (*index[:axis], position, *index[axis:])
