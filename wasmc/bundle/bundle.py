"""A compiled model, in memory."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from wasmc.base.dtypes import Array
from wasmc.base.errors import UnsupportedError
from wasmc.bundle.folder import check_destination
from wasmc.bundle.naming import derive_name
from wasmc.bundle.package import Package, make_package
from wasmc.bundle.reader import read_bundle
from wasmc.codegen.artifact import Artifact
from wasmc.program.interface import Interface
from wasmc.records.adapter import Adapter
from wasmc.records.predictor import Predictor
from wasmc.records.schema import Schema
from wasmc.runner.wasmtime_runner import WasmtimeRunner


@dataclass(frozen=True)
class Bundle:
    """`extras` holds JSON for the features in `extensions.EXTENSIONS`, and is saved with the bundle."""

    artifact: Artifact = field(repr=False)
    extras: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _runners: dict[str, WasmtimeRunner] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        return cls(*read_bundle(Path(folder)))

    @property
    def interface(self) -> Interface:
        return self.artifact.interface

    @property
    def variants(self) -> tuple[str, ...]:
        """The fastest first."""
        return tuple(self.artifact.modules)

    def run(self, feed: Mapping[str, object], variant: str | None = None) -> dict[str, Array]:
        """Runs the model in wasmtime, on arrays by input name, and returns arrays by output name."""
        if self.adapter:
            return self.adapter.decoded(self._run(self.adapter.encoded(feed), variant))
        return self._run(feed, variant)

    def _run(self, feed: Mapping[str, object], variant: str | None) -> dict[str, Array]:
        variant = self.variants[0] if variant is None else variant
        if variant not in self._runners:
            self._runners[variant] = WasmtimeRunner(self.artifact, variant)
        return self._runners[variant].run(feed)

    @cached_property
    def adapter(self) -> Adapter | None:
        """How strings and records reach a module that has its model's own inputs."""
        return Adapter.from_json(self.extras["adapter"]) if "adapter" in self.extras else None

    @cached_property
    def schema(self) -> Schema | None:
        """The columns and methods of a model that takes raw records."""
        if self.adapter:
            return self.adapter.schema
        return Schema.from_json(self.extras["records"]) if "records" in self.extras else None

    def predict(self, records: object) -> Any:
        """`records` is a DataFrame, a matrix, a dict of columns, or a list of dicts, lists or texts."""
        return self._predictor.call("predict", records)

    def predict_proba(self, records: object) -> Any:
        return self._predictor.call("predict_proba", records)

    def decision_function(self, records: object) -> Any:
        return self._predictor.call("decision_function", records)

    def score_samples(self, records: object) -> Any:
        return self._predictor.call("score_samples", records)

    def transform(self, records: object) -> Any:
        """Always a dense array."""
        return self._predictor.call("transform", records)

    def predictor(self, variant: str | None = None) -> Predictor:
        """`predict` and its siblings by name, in one variant."""
        if self.schema is None:
            raise UnsupportedError("this model takes tensors, and no records. Call run.")
        run = partial(self._run, variant=variant)
        return Predictor(self.schema, self.adapter.on_records(run) if self.adapter else run)

    @cached_property
    def _predictor(self) -> Predictor:
        return self.predictor()

    def package(self, name: str, *, split: int | None = None, inline: bool | None = None) -> Package:
        """The files of the npm package `name`.

        `split` is the most bytes that one file of weights may hold. `inline` says whether to add the entry
        that holds all files as text; by default a small model gets it.
        """
        return make_package(self.artifact, self.extras, name, split, inline)

    def save(
        self,
        folder: str | os.PathLike[str],
        name: str | None = None,
        *,
        split: int | None = None,
        inline: bool | None = None,
    ) -> Package:
        """Writes the npm package, which is named after `folder` by default. See `package` for the options."""
        check_destination(folder)
        package = self.package(derive_name(folder) if name is None else name, split=split, inline=inline)
        package.write(folder)
        return package

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Copies and pickles leave the running instances behind."""
        return type(self), (self.artifact, self.extras)
