"""Reads the inputs that a model declares, with the sizes and values that the user has fixed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import InputError, ModelError, UnsupportedError, WasmcError
from wasmc.base.limits import MAX_DIM
from wasmc.frontend.onnx.structure import text
from wasmc.frontend.onnx.tensors import dtype_of, type_name
from wasmc.graph import ops
from wasmc.graph.core import Tensor

Declared = list[int | str]

_NO_NAME = re.compile(r"[-?*\s\d]*|none|null|unk|unknown|dynamic", re.IGNORECASE)


def describe_ports(model: onnx.ModelProto) -> tuple[dict[str, str], dict[str, str]]:
    """The declared type of each input and of each output, as text."""
    fed = _fed(model.graph)
    shapes = _declared_shapes(fed)
    outputs = {
        info.name: [_size(dim) for dim in info.type.tensor_type.shape.dim] for info in model.graph.output
    }
    return (
        {text(info.name): _describe(info.type, shapes[info.name]) for info in fed},
        {text(info.name): _describe(info.type, outputs[info.name]) for info in model.graph.output},
    )


def read_inputs(
    graph: onnx.GraphProto, dims: Mapping[str, int], constants: Mapping[str, Any]
) -> dict[str, Tensor]:
    """A parameter for each input, or a constant for one that is bound."""
    fed = _fed(graph)
    shapes = _declared_shapes(graph.input)
    _check_names("input", constants, shapes)
    _check_names("dimension", dims, (s for info in fed for s in shapes[info.name] if isinstance(s, str)))
    for name, size in dims.items():
        if not isinstance(size, int | np.integer) or not 0 <= size <= MAX_DIM:
            raise InputError(
                f"the dimension {name!r} must be a whole number up to {MAX_DIM:,}, not {size!r}."
            )
    inputs = {}
    for info in [*fed, *(info for info in graph.input if info.name in constants)]:
        shape = [int(dims[n]) if isinstance(n, str) and n in dims else n for n in shapes[info.name]]
        try:
            inputs[info.name] = _input(info, shape, constants)
        except WasmcError as error:
            raise type(error)(f"input {text(info.name)!r}: {error}") from None
    return inputs


def _fed(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs."""
    weights = {t.name for t in graph.initializer} | {s.values.name for s in graph.sparse_initializer}
    fed = [info for info in graph.input if info.name not in weights]
    if len({text(info.name) for info in fed}) < len(fed):
        raise ModelError("the graph is damaged: two inputs have the same name.")
    return fed


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return "?" if _NO_NAME.fullmatch(text(dim.dim_param)) else text(dim.dim_param)


def _declared_shapes(infos: Iterable[onnx.ValueInfoProto]) -> dict[str, Declared]:
    shapes = {info.name: [_size(dim) for dim in info.type.tensor_type.shape.dim] for info in infos}
    taken = {size for shape in shapes.values() for size in shape}
    for name, shape in shapes.items():
        for axis in (axis for axis, size in enumerate(shape) if size == "?"):
            symbol = f"{text(name)}_{axis}"
            while symbol in taken:
                symbol += "_"
            shape[axis] = symbol
            taken.add(symbol)
    return shapes


def _describe(type_: onnx.TypeProto, shape: Declared) -> str:
    if not type_.HasField("tensor_type"):
        return (type_.WhichOneof("value") or "unknown").removesuffix("_type").replace("_", " ")
    sizes = ", ".join(map(str, shape)) if type_.tensor_type.HasField("shape") else "..."
    return f"{type_name(type_.tensor_type.elem_type)}[{sizes}]"


def _check_names(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    names = list(dict.fromkeys(known))
    for name in given:
        if name not in names:
            listed = ", ".join(map(repr, names[:20])) or "none"
            raise InputError(f"the model has no {kind} named {name!r}. It has: {listed}.")


def _input(info: onnx.ValueInfoProto, shape: Declared, constants: Mapping[str, Any]) -> Tensor:
    if not info.type.HasField("tensor_type"):
        raise UnsupportedError(
            f"its type is {_describe(info.type, shape)}, and a bundle takes only tensors. "
            "Export the model with one input for each tensor."
        )
    dtype, ranked = dtype_of(info.type.tensor_type.elem_type), info.type.tensor_type.HasField("shape")
    if info.name in constants:
        array = _converted(constants[info.name], dtype)
        return ops.constant(_shaped(array, shape) if ranked else array)
    if not ranked:
        raise UnsupportedError(
            "the model does not say how many axes it has. Export it with a shape; the sizes may be dynamic."
        )
    return ops.parameter(text(info.name), dtype, shape)


def _converted(value: object, dtype: DType) -> Array:
    try:
        given = np.asarray(value)
    except ValueError:
        given = np.asarray(None)
    if given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            array = given.astype(dtype.numpy)
        if (np.isinf(array) == np.isinf(given) if dtype.is_float else array == given).all():
            return array
    raise InputError(f"it holds {dtype.value}, and cannot be bound to {value!r:.60}.")


def _shaped(array: Array, shape: Declared) -> Array:
    """A flat list, as the command line gives it, takes the declared shape if there is only one way."""
    wanted = [size if isinstance(size, int) else -1 for size in shape]
    if array.ndim == len(shape) and all(w in (-1, n) for w, n in zip(wanted, array.shape, strict=True)):
        return array
    if array.ndim <= 1:
        try:
            return array.reshape([1] * len(shape) if array.size == 1 and set(wanted) <= {1, -1} else wanted)
        except ValueError:
            pass
    raise InputError(
        f"it has the shape {shape}, and cannot be bound to a value of shape {list(array.shape)}."
    )
