"""Reads a file of records the way a schema asks for them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError
from wasmc.data import Column, read_table, read_texts
from wasmc.records.schema import Schema


def read_records(path: Path, schema: Schema) -> dict[str, Array]:
    """The columns that the model reads, by name."""
    every = [Column(c.name, "any" if c.kind == "unused" else c.kind, c.categories) for c in schema.columns]
    if schema.form == "single" and every[0].kind == "text" and every[0].name == "text":
        return {"text": np.array(read_texts(path), object)}
    used = [column for column in every if column.kind != "any"]
    by_position = schema.form != "named" and (schema.form != "single" or every[0].kind != "text")
    if by_position or not used or (used != every and not _has_names(path, used)):
        return read_table(path, every, by_position).columns
    return read_table(path, used).columns


def header_of(path: Path, schema: Schema) -> list[str] | None:
    """The names that the file gives to the columns of a model that has none."""
    read_records(path, schema)  # its errors know what the model expects
    try:
        table = read_table(path)
    except InputError:
        return None
    return list(table.columns) if table.named and len(table.columns) == len(schema.columns) else None


def _has_names(path: Path, used: list[Column]) -> bool:
    try:
        return read_table(path, used).named
    except InputError as error:
        return "no names" not in str(error)
