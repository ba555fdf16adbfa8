"""Finds the frontend for a model. A frontend is imported only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

from wasmc.base.errors import InputError, UnsupportedError, WasmcError
from wasmc.frontend.files import Format, identify
from wasmc.frontend.source import TRUST_ADVICE, Request, Source
from wasmc.frontend.tabular.registry import has_converter

_RECORDS = "wasmc.frontend.tabular.source:read"
_FUNCTIONS = "wasmc.frontend.traced.source:read"

OBJECT_READERS: Mapping[str, str] = {
    "onnx": "wasmc.frontend.onnx.source:read",
    "sklearn": _RECORDS,
    "xgboost": _RECORDS,
    "lightgbm": _RECORDS,
    "keras": "wasmc.frontend.frameworks.tensorflow:read",
    "tensorflow": "wasmc.frontend.frameworks.tensorflow:read",
    "torch": "wasmc.frontend.frameworks.pytorch:read",
}
"""By the package that defines the model's class or one of its bases: a function `(model, request)`."""

FILE_READERS: Mapping[Format, str] = {
    Format.ONNX: "wasmc.frontend.onnx.source:read_file",
    Format.PICKLE: "wasmc.frontend.sklearn.files:read_pickle",
    Format.SKOPS: "wasmc.frontend.sklearn.files:read_skops",
    Format.JSON: "wasmc.frontend.tabular.source:read_xgboost",
    Format.UBJSON: "wasmc.frontend.tabular.source:read_xgboost",
    Format.LIGHTGBM: "wasmc.frontend.tabular.source:read_lightgbm",
    Format.TORCH: "wasmc.frontend.frameworks.pytorch_files:read_file",
    Format.KERAS: "wasmc.frontend.frameworks.tensorflow:read_file",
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


def format_of(path: Path) -> Format:
    """The format of a model's file, or of the folder of a SavedModel."""
    is_saved_model = os.path.isfile(path / "saved_model.pb")  # noqa: PTH113 (it raises nothing)
    return Format.KERAS if is_saved_model else identify(path)


def package_of(model: object) -> str:
    """The key in `OBJECT_READERS` that goes for the model, or an empty string."""
    packages = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((package for package in packages if package in OBJECT_READERS), "")


def _file_reader(path: Path, request: Request) -> str:
    found = format_of(path)
    if found is Format.PICKLE and not request.trust_pickle:
        raise InputError(
            f"the file is a pickle, and loading one runs whatever code it holds. {TRUST_ADVICE} "
            "A skops file needs no such trust."
        )
    return FILE_READERS[found]


def _object_reader(model: object) -> str:
    if has_converter(model):
        return _RECORDS
    if package := package_of(model):
        return OBJECT_READERS[package]
    if callable(model) and not isinstance(model, type):
        return _FUNCTIONS
    raise UnsupportedError(
        f"wasmc cannot compile a value of type {type(model).__name__}. Give the path of a model file, a "
        f"function, or a model from one of these packages: {', '.join(OBJECT_READERS)}."
    )
