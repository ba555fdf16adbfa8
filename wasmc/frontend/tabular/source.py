"""Reads a fitted object, or a file that holds one."""

from __future__ import annotations

from pathlib import Path
from pkgutil import resolve_name

from wasmc.base.errors import InputError
from wasmc.frontend.source import Request, Source
from wasmc.frontend.tabular.model import RecordModel, convert_model
from wasmc.frontend.tabular.record_files import header_of

TOLERANCE = 1e-5


def read(model: object, request: Request) -> Source:
    if request.dims or request.constants:
        raise InputError("--dim and --const are for models over tensors, and this one takes records.")
    if not isinstance(request.sample, Path):
        return source_of(convert_model(model, request.sample))
    converted = convert_model(model)  # it tells how to read each of the file's columns
    if converted.schema.form == "positional" and (names := header_of(request.sample, converted.schema)):
        converted = convert_model(model, {name: [] for name in names})
    return source_of(converted)


def source_of(converted: RecordModel) -> Source:
    return Source(converted.graph, (), TOLERANCE, records=converted)


def read_xgboost(path: Path, request: Request) -> Source:
    return read(resolve_name("wasmc.frontend.xgboost.saved:load")(path), request)


def read_lightgbm(path: Path, request: Request) -> Source:
    return read(resolve_name("wasmc.frontend.lightgbm.saved:load")(path), request)
