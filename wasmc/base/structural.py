"""Equality by content, at a constant price.

Expressions and graphs share subtrees, so comparing them field by field can take exponential time. Each
object instead keeps a digest of its fields. Digests are the same in every process, so sorting by them
also keeps builds reproducible.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np


class Structural:
    """Equal to whatever has the same `key`. A dataclass declared with `eq=False` gets one from its fields."""

    key: bytes

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", digest(type(self).__name__, *field_values(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structural) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def field_values(record: Any) -> list[Any]:
    """The fields of a dataclass that count towards its identity."""
    return [getattr(record, field.name) for field in fields(record) if field.compare]


def digest(*values: object) -> bytes:
    state = hashlib.sha256()
    for part in _parts(values):
        state.update(part)
    return state.digest()[:16]


def _parts(values: tuple[object, ...]) -> Iterator[bytes | memoryview]:
    for value in values:
        if isinstance(value, Structural):
            yield b"#" + value.key
        elif isinstance(value, Enum):
            yield f"{value.name}.".encode()
        elif value is None or isinstance(value, int | float | str | bytes):
            yield f"{value!r},".encode()
        elif isinstance(value, tuple):
            yield b"("
            yield from _parts(value)
            yield b")"
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype.str}{value.shape}".encode()
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        elif isinstance(value, np.generic):
            yield from _parts((value.item(),))
        elif is_dataclass(value):
            yield from _parts(((type(value).__name__, *field_values(value)),))
        else:
            raise TypeError(f"a {type(value).__name__} cannot be part of an immutable value")
