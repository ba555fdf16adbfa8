"""Finds a model's input columns, and what a sample says about each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wasmc.base.errors import InputError
from wasmc.frontend.tabular.columns import Field
from wasmc.frontend.tabular.registry import input_columns
from wasmc.records.encoder import is_missing
from wasmc.records.schema import Form

_INSPECTED = 100_000


def fields_for(model: Any, sample: Any) -> tuple[list[Field], Form]:
    seen, shape, named = _describe(sample)
    names = [field.name for field in seen] if named else None
    columns = input_columns(model, names)
    if columns is None:
        if shape is None or len(shape) == 1 or (shape[1] == 1 and seen[0].holds_strings):
            return [seen[0] if named else replace(seen[0] if seen else Field(""), name="text")], "single"
        columns = len(seen)
    if not isinstance(columns, int):
        if not named and len(seen) == len(columns):
            seen = [replace(field, name=str(name)) for field, name in zip(seen, columns, strict=True)]
        by_name = {field.name: field for field in seen}
        return [by_name.get(str(name)) or Field(str(name)) for name in columns], "named"
    if shape is not None and len(seen) != columns:
        raise InputError(f"the model takes {columns} columns, and the sample has the shape {list(shape)}")
    fields = seen or [Field(str(i)) for i in range(columns)]
    return fields, "named" if named else "sparse" if hasattr(sample, "tocsr") else "positional"


def _describe(sample: Any) -> tuple[list[Field], tuple[int, ...] | None, bool]:
    """The sample's columns, its shape, and whether the columns have names."""
    if sample is None:
        return [], None, False
    if hasattr(sample, "tocsr"):
        return [Field(str(i), sample.dtype.name) for i in range(sample.shape[1])], sample.shape, False
    if isinstance(sample, list | tuple) and sample and all(isinstance(row, Mapping) for row in sample):
        sample = {name: [row.get(name) for row in sample] for name in sample[0]}
    if isinstance(sample, Mapping) or hasattr(sample, "columns"):
        keys = list(sample if isinstance(sample, Mapping) else sample.columns)
        if len(set(keys)) < len(keys):
            raise InputError(f"the sample has the column {max(keys, key=keys.count)!r} twice")
        fields = [_field(str(key), sample[key]) for key in keys]
        count = np.size(sample[keys[0]]) if keys else 0
        return fields, (count, len(keys)), all(isinstance(key, str) for key in keys)
    array = np.asarray(sample, None if hasattr(sample, "dtype") else object)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            "the sample must be a DataFrame, a matrix, or a list of records or texts, with at least one row"
        )
    columns = [sample] if array.ndim == 1 else array.T if hasattr(sample, "dtype") else array.T.tolist()
    return [_field(str(i), values) for i, values in enumerate(columns)], array.shape, False


def _field(name: str, values: Any) -> Field:
    dtype = getattr(values, "dtype", None)
    field = Field(name, "" if dtype is None else str(dtype), holds_strings=False)
    if field.dtype == "category":
        field.categories = tuple(values.dtype.categories.tolist())
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return field
    if isinstance(dtype, np.dtype) and dtype.kind == "U":
        field.dtype = "object"
    cells = np.asarray(values, object).ravel()[:_INSPECTED]
    present = [cell for cell in (*field.categories, *cells) if not is_missing(cell)]
    field.holds_strings = any(isinstance(cell, str) for cell in present) if present else None
    if dtype is not None and (nulls := [cell for cell in cells if is_missing(cell)]):
        field.null, field.null_in_sample = next((null for null in nulls if null is not None), None), True
    return field
