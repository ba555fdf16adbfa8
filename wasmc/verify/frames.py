"""Records in the forms that the original, a bundle and JavaScript take."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError
from wasmc.frontend.tabular.columns import Field
from wasmc.frontend.tabular.model import RecordModel
from wasmc.records import dates
from wasmc.records.columns import records_in
from wasmc.records.encoder import is_missing, to_number
from wasmc.records.schema import Schema
from wasmc.verify.hard_rows import Rows


def rows_of(sample: Any, schema: Schema, limit: int) -> Rows:
    """At most `limit` rows, in runs from all over the sample."""
    records = records_in(sample, schema)
    if not records.count:
        raise InputError("it has no rows")
    pieces = 1 if records.count <= limit else min(limit, 16)
    starts, length = np.arange(pieces) * (records.count // pieces), min(records.count, limit) // pieces
    rows = np.zeros((pieces, length, len(schema.columns)), object)
    for target, start in zip(rows, starts.tolist(), strict=True):
        block = records.block(start, start + length)
        for i, values in enumerate(block.T if isinstance(block, np.ndarray) else block):
            kind = schema.columns[i].kind
            if values is None or kind == "unused":
                continue
            if kind == "number" and values.dtype.kind in "biuf":
                target[:, i] = values.astype(np.float64)
            elif kind == "date" and values.dtype.kind == "M":
                target[:, i] = list(map(dates.iso_text, dates.microseconds_in(values)))
            else:
                cells = (_cell(value, kind, schema.columns[i].name) for value in values.tolist())
                target[:, i] = np.fromiter(cells, object, length)
    return rows.reshape(pieces * length, -1)


def _cell(value: Any, kind: str, name: str) -> Any:
    if is_missing(value):
        return np.nan if kind == "number" else None
    if kind == "date" and (moment := dates.read_date(value)) is not None:
        return dates.iso_text(moment)
    cell = to_number(value) if kind == "number" else value if isinstance(value, str) else None
    if cell is None:
        raise InputError(f"column {name!r} has {value!r}, and the model expects a {kind}")
    return cell


def for_bundle(rows: Rows, schema: Schema) -> Any:
    if all(column.kind in ("number", "unused") for column in schema.columns):
        return rows.astype(np.float64)
    pairs = zip(schema.columns, rows.T, strict=True)
    return {c.name: values.astype(np.float64) if c.kind == "number" else values for c, values in pairs}


def for_javascript(rows: Rows, schema: Schema) -> list[Any]:
    if schema.form == "named":
        names = [column.name for column in schema.columns]
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    return list((rows[:, 0] if schema.form == "single" else rows).tolist())


def for_original(rows: Rows, model: RecordModel) -> Any:
    """With the sample's types, as far as they hold these values."""
    columns = [_typed(values, field) for values, field in zip(rows.T, model.fields, strict=True)]
    if model.schema.form == "single":
        return columns[0].tolist() if model.fields[0].kind == "text" else columns[0]
    framed = model.schema.form == "named" or any(field.dtype == "category" for field in model.fields)
    if framed and find_spec("pandas"):
        import pandas as pd

        frame = pd.concat([_series(*pair) for pair in zip(columns, model.fields, strict=True)], axis=1)
        names = [field.name for field in model.fields]
        return frame.set_axis(names, axis=1) if model.schema.form == "named" else frame
    matrix = np.column_stack(columns)
    if model.schema.form == "sparse":
        from scipy.sparse import csr_matrix

        return csr_matrix(matrix)
    return matrix


def _typed(values: Array, field: Field) -> Array:
    if field.kind == "date":
        return values.astype(field.dtype if field.dtype.startswith("datetime64") else object)
    if field.kind in ("category", "text") or field.dtype == "object":
        levels = {float(level): level for level in field.levels}
        spelled = (field.null if is_missing(value) else levels.get(value, value) for value in values)
        return np.fromiter(spelled, object, len(values))
    numbers = values.astype(np.float64)
    try:
        dtype = np.dtype(field.dtype.lower().replace("boolean", "bool") or np.float64)
    except TypeError:
        return numbers
    if dtype.kind not in "biuf" or dtype == np.float16:
        return numbers
    with np.errstate(all="ignore"):
        narrow = numbers.astype(dtype)
        if dtype.kind == "f" or np.array_equal(narrow, numbers):
            return narrow
        return numbers


def _series(values: Array, field: Field) -> Any:
    import pandas as pd

    if field.dtype != "category" or field.kind == "unused":
        return pd.Series(values, dtype=values.dtype)
    known = list(field.categories or field.vocabulary.codes or field.levels)
    cells = [None if is_missing(value) else value for value in values.tolist()]
    if all(isinstance(value, int) for value in known):
        cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    categories = [value for value in dict.fromkeys([*known, *cells]) if value is not None]
    return pd.Series(pd.Categorical(cells, categories))
