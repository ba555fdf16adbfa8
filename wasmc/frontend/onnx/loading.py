"""Loads an ONNX file, and the weights that it keeps in other files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.base.limits import MAX_MEMORY_BYTES
from wasmc.frontend.files import Format, identify, read_head, refuse_lookalike
from wasmc.frontend.onnx.tensors import stored_bytes

_MAX_PROTOBUF_BYTES = 2**31 - 1


def load_onnx(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """The model in a file, with its external data read in. Every error names the file."""
    path = Path(path)
    if (found := identify(path)) is not Format.ONNX:
        raise ModelError(f"{path}: the file is {found.value}, not an ONNX model.")
    model = _parse(path)
    tensors = [*_graph_tensors(model.graph), *(t for f in model.functions for t in _node_tensors(f.node))]
    try:
        _check_total(sum(map(stored_bytes, tensors)))
        for tensor in tensors:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                _read_external(tensor, path)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{path}: {error}") from None
    return model


def _parse(path: Path) -> onnx.ModelProto:
    size = path.stat().st_size
    if size > _MAX_PROTOBUF_BYTES:
        raise UnsupportedError(
            f"{path}: the file has {size / 2**30:.1f} GiB, and an ONNX file can hold only 2 GiB. Save its "
            "weights as external data; they must fit in the 4 GiB of WebAssembly's 32-bit memory."
        )
    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except DecodeError:
        raise ModelError(
            f"{path}: the file is cut short, damaged or nested too deeply: its {size:,} bytes are not a "
            "whole ONNX model. Download or export it again."
        ) from None
    if not model.HasField("graph") or not model.opset_import:
        missing = "list of operator sets" if model.HasField("graph") else "graph"
        raise ModelError(
            f"{path}: the file is cut short, or is no ONNX model: it has no {missing}. "
            "Download or export it again."
        )
    return model


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from _graph_tensors(attribute.g)


def _check_total(total: int) -> None:
    if total > MAX_MEMORY_BYTES:
        raise UnsupportedError(
            f"the weights are too large: they take {total / 2**30:,.1f} GiB, and WebAssembly's 32-bit "
            "memory holds 4 GiB. Use a quantized export or a smaller model."
        )


def _read_external(tensor: onnx.TensorProto, model: Path) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, length = entries.get("location", ""), stored_bytes(tensor)
    try:
        offset, declared = int(entries.get("offset", 0)), int(entries.get("length", length))
    except ValueError:
        offset = declared = -1
    if offset < 0 or declared not in (0, length) or not isinstance(location, str) or "\0" in location:
        raise ModelError(f"the reference to the external data of {tensor.name!r} is damaged.")
    source = _locate(location, model)
    if source.stat().st_size < offset + length:
        refuse_lookalike(model.parent / location, read_head(source))
        raise ModelError(
            f"the external data file {location!r} is cut short: it has {source.stat().st_size:,} bytes, "
            f"and {tensor.name!r} ends at byte {offset + length:,}. Download it again."
        )
    try:
        with source.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except OSError as error:
        raise ModelError(f"the external data file {location!r} cannot be read: {error.strerror}.") from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _locate(location: str, model: Path) -> Path:
    """The file that `location` names. A model must not get other files of this machine into its bundle."""
    outside = ModelError(
        f"the external data {location!r} is outside the model's folder. "
        "Copy it next to the model, and refer to it by its name alone."
    )
    relative = PureWindowsPath(location)  # which reads both kinds of separator
    if relative.anchor or Path(os.path.normpath(relative.as_posix())).parts[:1] == ("..",):
        raise outside
    for folder in (model.parent.resolve(), model.resolve().parent):
        source = Path(os.path.realpath(folder / relative.as_posix()))
        if os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            if not any(source.is_relative_to(root) for root in (folder, *_blob_stores(folder))):
                raise outside
            return source
    raise ModelError(f"the external data file {location!r} is missing. Put it next to the model.")


def _blob_stores(folder: Path) -> Iterator[Path]:
    """Where the links point to, if `folder` is part of a snapshot in the Hugging Face cache."""
    for parent in folder.parents:
        if parent.name == "snapshots" and (parent.parent / "blobs").is_dir():
            yield parent.parent / "blobs"
            if parent.parent.name.startswith("models--"):
                yield parent.parent.parent / "blobs"
