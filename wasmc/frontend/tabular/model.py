"""Turns a fitted object into a graph and the schema of its records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wasmc.base import dims
from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import InputError, UnsupportedError
from wasmc.frontend.tabular.columns import Field, Input
from wasmc.frontend.tabular.prediction import Labels, Prediction
from wasmc.frontend.tabular.registry import METHODS, entry_for
from wasmc.frontend.tabular.scope import Scope
from wasmc.frontend.tabular.sparse import Sparse
from wasmc.frontend.tabular.table import Data, Table
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.graph import Graph, GraphBuilder
from wasmc.graph.primitives.movement import Movement
from wasmc.records.schema import RECORDS, Column, Label, Method, Schema

Form = Literal["named", "positional", "single", "sparse"]

_MAX_BLOCK = 1024
_BLOCK_BYTES = 1 << 23  # of the largest tensor in one run


@dataclass(frozen=True)
class RecordModel:
    graph: Graph
    schema: Schema
    fields: tuple[Field, ...]


class Conversion:
    """One model's way from raw columns to a graph: convert `x` within `scope`, then `finish`."""

    def __init__(self, fields: Sequence[Field], form: Form) -> None:
        self.fields = tuple(fields)
        self.form = form
        self.scope = Scope()
        self.records = ops.parameter(RECORDS, DType.F64, ["rows", len(fields)])
        columns = tuple(Input(self.records, i, field) for i, field in enumerate(fields))
        names = tuple(field.name for field in fields) if form == "named" else None
        table = Table(columns, self.records.shape[0], names, flat=form == "single")
        self.x: Data = Sparse.from_dense(table.dense()) if form == "sparse" else table

    def finish(self, prediction: Prediction, methods: Sequence[str] = METHODS) -> RecordModel:
        results = [
            _output(name, found) for name in methods if (found := getattr(prediction, name)) is not None
        ]
        if not results:
            raise UnsupportedError(f"the model has none of {', '.join(METHODS)}")
        collected = self.scope.collected
        texts = [x for _, counts in collected.texts for x in (counts.rows, counts.columns, counts.values)]
        builder = GraphBuilder([self.records, *texts])
        for tensor, label in collected.steps:
            builder.add(tensor, label=label)
        graph = builder.finish([x for _, x in results], [method.name for method, _ in results])
        schema = Schema(
            tuple(map(_column, self.fields)),
            self.form,
            tuple(method for method, _ in results),
            tuple(text for text, _ in collected.texts),
            self._block(graph),
        )
        return RecordModel(graph, schema, self.fields)

    def _block(self, graph: Graph) -> int:
        rows = self.records.shape[0]
        assert isinstance(rows, dims.Symbol)
        stored = [x for node in graph.nodes if not isinstance(node.op, Movement) for x in node.outputs]
        strides = ((dims.stride_of(x.size, rows), x.dtype.itemsize) for x in (self.records, *stored))
        widest = max(stride * size for stride, size in strides if isinstance(stride, int))
        return max(1, min(_MAX_BLOCK, _BLOCK_BYTES // max(widest, 1)))


def convert_model(model: Any, sample: Any = None) -> RecordModel:
    """`sample` is a DataFrame, a Series, an array, a sparse matrix or a list of texts."""
    conversion = Conversion(*_inputs(model, sample))
    prediction = conversion.scope.convert(model, conversion.x)
    declared = [name for name in METHODS if hasattr(model, name)]
    return conversion.finish(prediction, METHODS if entry_for(model).call or not declared else declared)


def call_original(model: Any, method: str, data: Any) -> Any:
    call = entry_for(model).call
    return call(model, method, data) if call else getattr(model, method)(data)


def _inputs(model: Any, sample: Any) -> tuple[list[Field], Form]:
    given = [str(name) for name in sample.columns] if hasattr(sample, "columns") else None
    shape = None if sample is None else sample.shape if hasattr(sample, "shape") else np.shape(sample)
    columns = _columns(model, given)
    dtypes = [str(dtype) for dtype in sample.dtypes] if given else [str(getattr(sample, "dtype", ""))]
    if columns is None:
        if shape is None or len(shape) == 1 or (shape[1] == 1 and dtypes[0] in ("str", "object")):
            return [Field(given[0] if given else "text", dtypes[0])], "single"
        columns = given or int(shape[1])
    if not isinstance(columns, int):
        by_name = dict(zip(given, dtypes, strict=True)) if given else dict.fromkeys(columns, dtypes[0])
        return [Field(str(name), by_name.get(name, "")) for name in columns], "named"
    if shape is not None and shape[1:] != (columns,) and (len(shape), columns) != (1, 1):
        raise InputError(f"the model takes {columns} columns, and the sample has the shape {list(shape)}")
    if given and all(isinstance(name, str) for name in sample.columns):
        return list(map(Field, given, dtypes)), "named"
    fields = [Field(str(i), dtypes[i if given else 0]) for i in range(columns)]
    return fields, "sparse" if hasattr(sample, "tocsr") else "positional"


def _columns(model: Any, given: Sequence[str] | None) -> Sequence[str] | int | None:
    try:
        hook = entry_for(model).columns
    except UnsupportedError:
        return None  # the conversion says so, with the name of the class
    if hook:
        return hook(model, given)
    names = getattr(model, "feature_names_in_", None)
    return getattr(model, "n_features_in_", None) if names is None else list(names)


def _column(field: Field) -> Column:
    words = tuple(field.vocabulary.codes)
    return Column(field.name, field.kind, words, field.missing, field.infinite, field.unseen, field.dtype)


def _output(name: str, result: Tensor | Labels | Data | tuple[Tensor, ...]) -> tuple[Method, Tensor]:
    if isinstance(result, Labels):
        dtype = np.result_type(*result.classes)
        labels = tuple(map(_labels, result.classes))
        return Method(name, labels, dtype.name if dtype.kind in "biuf" else "object"), result.positions
    if isinstance(result, tuple):
        widths = tuple(dims.resolve(x.shape[1], {}) for x in result)
        return Method(name, splits=widths), ops.concat([ops.cast(x, DType.F64) for x in result], 1)
    if isinstance(result, Tensor):
        return Method(name), result if result.dtype.is_float else ops.cast(result, DType.F64)
    flat = isinstance(result, Table) and result.flat
    return Method(name), ops.squeeze(result.dense(), 1) if flat else result.dense()


def _labels(classes: Array) -> tuple[Label, ...]:
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in classes)
    for label in labels:
        number = isinstance(label, int | float) and abs(label) <= 2**53 and classes.dtype.kind not in "mM"
        if not (number or label is None or isinstance(label, str)):
            raise UnsupportedError(f"the class label {label!r} is no string, bool or number that JSON holds")
    return labels
