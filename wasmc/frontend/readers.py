"""Finds the frontend for a model. A frontend is imported only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

from wasmc.base.errors import InputError, UnsupportedError, WasmcError
from wasmc.frontend.files import Format, identify
from wasmc.frontend.source import Request, Source
from wasmc.frontend.tabular.registry import has_converter

_RECORDS = "wasmc.frontend.tabular.source:read"

OBJECT_READERS: Mapping[str, str] = {
    "onnx": "wasmc.frontend.onnx.source:read",
    "sklearn": _RECORDS,
    "xgboost": _RECORDS,
    "lightgbm": _RECORDS,
}
"""By the package that defines the model's class or one of its bases: a function `(model, request)`."""

FILE_READERS: Mapping[Format, str] = {
    Format.ONNX: "wasmc.frontend.onnx.source:read_file",
    Format.PICKLE: "wasmc.frontend.sklearn.files:read_pickle",
    Format.SKOPS: "wasmc.frontend.sklearn.files:read_skops",
    Format.JSON: "wasmc.frontend.tabular.source:read_xgboost",
    Format.UBJSON: "wasmc.frontend.tabular.source:read_xgboost",
    Format.LIGHTGBM: "wasmc.frontend.tabular.source:read_lightgbm",
}
"""By the file's format: a function `(path, request)`."""


def read_source(model: object, request: Request) -> Source:
    """`model` is a path, or the model itself."""
    for option, given in (("dims", request.dims), ("constants", request.constants)):
        if not isinstance(given, Mapping):
            raise InputError(f"{option} must be a dict by name, not a {type(given).__name__}.")
    if isinstance(model, str | os.PathLike):
        model = Path(model)
        reader = _file_reader(model, request)
    else:
        reader = _object_reader(model)
    source: Source = resolve_name(reader)(model, request)
    return source


@contextmanager
def naming(model: object) -> Iterator[None]:
    """Makes each failure start with the model's file, if it has one."""
    try:
        yield
    except WasmcError as error:
        if isinstance(model, str | os.PathLike) and not str(error).startswith(prefix := f"{Path(model)}: "):
            error.args = (f"{prefix}{error}",)
        raise


def _file_reader(path: Path, request: Request) -> str:
    found = identify(path)
    if found is Format.PICKLE and not request.trust_pickle:
        raise InputError(
            "the file is a pickle, and loading one runs whatever code it holds. If you trust where it came "
            "from, pass --trust-pickle (in Python, trust_pickle=True). A skops file needs no such trust."
        )
    if found not in FILE_READERS:
        raise UnsupportedError(f"the file is {found.value}, which wasmc does not read. Export it to ONNX.")
    return FILE_READERS[found]


def _object_reader(model: object) -> str:
    if has_converter(model):
        return _RECORDS
    for base in type(model).__mro__:
        if reader := OBJECT_READERS.get(base.__module__.partition(".")[0]):
            return reader
    raise UnsupportedError(
        f"wasmc cannot compile a value of type {type(model).__name__}. Give the path of a model file, or a "
        f"model from one of these packages: {', '.join(OBJECT_READERS)}."
    )
