"""Turns a block of raw records into a module's inputs. runtime_js/records has the same rules."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError
from wasmc.records import dates
from wasmc.records.columns import quoted
from wasmc.records.schema import RECORDS, UNSEEN, Column, Schema

_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)
_WORDS = {"": math.nan, "true": 1.0, "false": 0.0}
_LISTED = 8


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value)


class _RefusedError(Exception):
    """What a column expected in place of a value."""


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._codes = [{word: code for code, word in enumerate(c.categories)} for c in schema.columns]
        self._numeric = all(column.kind in ("number", "unused") for column in schema.columns)
        self._no_nan = np.array([c.kind != "unused" and not c.missing for c in schema.columns], bool)
        self._no_infinity = np.array([c.kind != "unused" and not c.infinite for c in schema.columns], bool)
        self._vectorizers = []
        if schema.texts:
            from wasmc.records.text import vectorizer  # loads Unicode tables

            self._vectorizers = [(text, vectorizer(text.spec)) for text in schema.texts]

    def encode(self, block: Array | list[Array | None], count: int, first: int = 0) -> dict[str, Array]:
        """`block` is as `Records.block` gives it, and starts at row `first` of the user's data."""
        columns = block.T if isinstance(block, np.ndarray) else block
        if isinstance(block, np.ndarray) and block.dtype.kind in "biuf" and self._numeric:
            records = np.ascontiguousarray(block, np.float64)
        else:
            records = np.zeros((count, len(self.schema.columns)))
            for i, values in enumerate(columns):
                if values is not None and self.schema.columns[i].kind != "unused":
                    records[:, i] = self._column(i, values, first)
        if not np.isfinite(records).all():
            self._check_finite(records, first)
        feed: dict[str, Array] = {RECORDS: records}
        for text, vectorize in self._vectorizers:
            texts = columns[text.column]
            assert texts is not None
            parts = zip(("rows", "columns", "values"), vectorize(texts.tolist()), strict=True)
            feed.update({f"{text.name}.{part}": array for part, array in parts})
        return feed

    def _column(self, position: int, values: Array, first: int) -> Array | list[float]:
        column, codes = self.schema.columns[position], self._codes[position]
        if column.kind == "number" and values.dtype.kind in "biuf":
            return values
        if column.kind == "date" and values.dtype.kind == "M":
            return dates.microseconds_in(values)
        encoded: list[float] = []
        for value in values if values.dtype.kind in "mM" else values.tolist():
            try:
                known = codes.get(value) if isinstance(value, str) else None
                encoded.append(_encode(value, column, codes) if known is None else known)
            except _RefusedError as expected:
                problem = f"expected {expected}, not {quoted(value)}"
                raise _error(first + len(encoded), column, problem) from None
        return encoded

    def _check_finite(self, records: Array, first: int) -> None:
        refused = (np.isnan(records) & self._no_nan) | (np.isinf(records) & self._no_infinity)
        if refused.any():
            row, position = np.argwhere(refused)[0]
            value = "a missing value" if np.isnan(records[row, position]) else "an infinite value"
            raise _error(first + row, self.schema.columns[position], f"the model does not accept {value}")


def _error(row: int, column: Column, problem: str) -> InputError:
    return InputError(f"row {row}, column {quoted(column.name)}: {problem}")


def _encode(value: Any, column: Column, codes: dict[str, int]) -> float:
    if is_missing(value):
        return math.nan
    if column.kind == "number":
        if (number := to_number(value)) is None:
            raise _RefusedError("a number")
        return number
    if column.kind == "date":
        if (moment := dates.read_date(value)) is None:
            raise _RefusedError(dates.EXPECTED)
        return moment
    if isinstance(value, str) and (column.kind == "text" or column.unseen):
        return UNSEEN if column.kind == "category" else 0
    if column.kind == "text":
        raise _RefusedError("a string")
    if isinstance(value, Real) and (word := str(value).lower().removesuffix(".0")) in codes:
        return codes[word]
    listed = ", ".join(map(quoted, column.categories[:_LISTED]))
    raise _RefusedError("a string" if column.unseen else f"one of {listed}{', ...' * (len(codes) > _LISTED)}")


def to_number(value: Any) -> float | None:
    """None if `value` is no number. Text may hold one, or true or false; blank text is missing."""
    if isinstance(value, str):
        text = value.strip().lower()
        return float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text)
    if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            pass
    return None
