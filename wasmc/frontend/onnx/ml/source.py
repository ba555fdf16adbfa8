"""Adds strings, `predict` and rows on the thresholds to the source of an ONNX-ML model."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from wasmc.base.dtypes import Array, Feed
from wasmc.frontend.onnx.arguments import fixed
from wasmc.frontend.onnx.ml.strings import CodedModel
from wasmc.frontend.source import Reference, Source
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.elementwise import Cast
from wasmc.graph.primitives.forest import Forest
from wasmc.graph.primitives.movement import Take
from wasmc.records.adapter import Adapter, RowInput
from wasmc.records.schema import Column, Method, Schema

_HARD_ROWS = 200
_BLOCK_VALUES = 1 << 20


def without_zip_maps(original: onnx.ModelProto) -> onnx.ModelProto:
    """For the references: the model with matrices in place of lists of dicts, as the bundle has them."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    zipped: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "ZipMap" or (node.op_type == "Identity" and zipped.intersection(node.input)):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
            zipped.update(node.output)
    for info in model.graph.output:
        if info.name in zipped:
            info.CopyFrom(onnx.helper.make_tensor_value_info(info.name, onnx.TensorProto.FLOAT, None))
    if zipped and not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("", 13))
    return model


def adapted(source: Source, coded: CodedModel, sample: object) -> Source:
    """`source` has the graph of `coded`, and references that run the model as it was written."""
    graph = source.graph
    inputs = _row_inputs(graph)
    methods = _methods(graph, coded) if inputs else {}
    schema = _schema(graph, coded, inputs, tuple(methods), sample) if methods else None
    outputs = {method.name: output for method, output in methods.items()}
    adapter = Adapter(coded.words, coded.ports, schema, inputs, outputs)
    references = tuple(Reference(own.name, partial(_run, own, adapter)) for own in source.references)
    return replace(
        source, references=references, adapter=adapter, hard_feeds=partial(_hard_feeds, graph, adapter)
    )


def _run(reference: Reference, adapter: Adapter, feed: Feed) -> Feed:
    return adapter.encoded(reference.run(adapter.decoded(feed)))


def _is_table(x: Tensor) -> bool:
    """Whether `x` has rows of a fixed length, as many as a run likes or else one."""
    if x.rank not in (1, 2) or not all(isinstance(size, int) for size in x.shape[1:]):
        return False
    return x.shape[0] == 1 or not isinstance(x.shape[0], int)


def _row_inputs(graph: Graph) -> tuple[RowInput, ...]:
    if not all(map(_is_table, graph.inputs)):
        return ()
    named = zip(graph.input_names, graph.inputs, strict=True)
    return tuple(RowInput(name, x.dtype.value, tuple(fixed(x.shape[1:], "row"))) for name, x in named)


def _methods(graph: Graph, coded: CodedModel) -> dict[Method, str]:
    """Exporters put the prediction first, and tell by its name what the next output holds."""
    methods: dict[str, tuple[Method, str]] = {}
    for name, x in zip(graph.output_names, graph.outputs, strict=True):
        kind = "predict_proba" if "prob" in name else "decision_function" if "score" in name else None
        kind = "predict" if name == graph.output_names[0] else kind
        has_rows = _is_table(x) and (x.shape[0] != 1 or graph.inputs[0].shape[0] == 1)
        rank = 1 if x.shape[1:] in ((), (1,)) else 2
        if kind and has_rows and not (name in coded.ports and rank > 1):
            labels = (coded.words,) if name in coded.ports else ()
            methods.setdefault(kind, (Method(kind, rank, labels, "object" * bool(labels)), name))
    return dict(methods.values())


def _schema(
    graph: Graph, coded: CodedModel, inputs: tuple[RowInput, ...], methods: tuple[Method, ...], sample: object
) -> Schema:
    """Inputs of one column each name the columns. Otherwise a sample may, or else they go by position."""
    owners = [(port.name, port.dtype) for port in inputs for _ in range(port.width)]
    given = list(getattr(sample, "columns", ()))
    if len(owners) == len(inputs) > 1:
        names = [name for name, _ in owners]
    elif len(inputs) == 1 and len(set(given)) == len(owners) and all(isinstance(name, str) for name in given):
        names = given
    else:
        names = []
    columns = tuple(
        Column(name, "category", coded.words, missing=False)
        if owner in coded.ports
        else Column(name, "number", missing=dtype[0] == "f", infinite=dtype[0] == "f")
        for name, (owner, dtype) in zip(names or map(str, range(len(owners))), owners, strict=True)
    )
    one_row = any(x.shape[0] == 1 for x in graph.inputs)
    block = 1 if one_row else max(1, min(1024, _BLOCK_VALUES // max(len(columns), 1)))
    return Schema(columns, "named" if names else "positional", methods, block=block)


def _hard_feeds(graph: Graph, adapter: Adapter) -> dict[str, Feed]:
    """Known and unknown strings, and numbers on and just above the thresholds of trees."""
    if not adapter.inputs:
        return {}
    rng, rows = np.random.default_rng(0), 1 if any(x.shape[0] == 1 for x in graph.inputs) else _HARD_ROWS
    feed = {}
    for (name, dtype, shape), x in zip(adapter.inputs, graph.inputs, strict=True):
        if not x.dtype.is_float:
            top = len(adapter.words) if name in adapter.strings else 4
            feed[name] = rng.integers(-1, top, (rows, *shape)).astype(dtype)
            continue
        feed[name] = rng.normal(size=(rows, *shape)).astype(dtype)
        for column, thresholds in _thresholds(graph, x).items() if shape else ():
            on = rng.choice(thresholds.astype(dtype), rows)
            feed[name][:, column] = np.where(rng.random(rows) < 0.5, on, np.nextafter(on, np.inf))
    return {"rows on the thresholds, with unknown strings": feed}


def _thresholds(graph: Graph, given: Tensor) -> dict[int, Array]:
    """For each column of an input that trees read as it is."""
    found = {}
    for node in graph.nodes:
        if not isinstance(node.op, Forest):
            continue
        x, splits = node.inputs[0], node.op.splits
        columns = ops.value_of(x.inputs[1]) if isinstance(x.op, Take) else None
        x = x if columns is None else x.inputs[0]
        while isinstance(x.op, Cast):
            x = x.inputs[0]
        if x != given:
            continue
        finite = np.isfinite(splits.threshold)
        for feature in np.unique(splits.feature[finite])[:_HARD_ROWS]:
            column = feature if columns is None else columns[feature]
            found[int(column)] = splits.threshold[finite & (splits.feature == feature)]
    return found
