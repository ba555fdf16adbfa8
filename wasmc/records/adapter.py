"""Strings and `predict` for a module that has its model's own inputs and outputs, as ONNX-ML models do.

In the module a string is an int64 code. runtime_js/adapter.js has the same rules.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import BundleError, InputError
from wasmc.records.columns import records_in
from wasmc.records.encoder import Encoder
from wasmc.records.schema import RECORDS, UNSEEN, Schema

VERSION = 1


class RowInput(NamedTuple):
    """An input of the module. JSON holds it as a list."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    """Of one row."""

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1


@dataclass(frozen=True)
class Adapter:
    words: tuple[str, ...]
    """The strings by code. Any other has the code `UNSEEN`."""
    strings: tuple[str, ...]
    """The inputs and outputs that hold strings."""
    schema: Schema | None
    """None if the inputs and outputs are not rows of a table."""
    inputs: tuple[RowInput, ...]
    """They take a record's columns in this order."""
    outputs: Mapping[str, str]
    """The output behind each of the schema's methods."""

    @property
    def reads_strings(self) -> bool:
        return any(port.name in self.strings for port in self.inputs)

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("words", "strings", "inputs", "outputs")}
        return {"version": VERSION, "schema": self.schema and self.schema.to_json(), **fields}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Adapter:
        if stored.get("version") != VERSION:
            raise BundleError("the bundle is from another version of wasmc. Compile the model again.")
        inputs = tuple(RowInput(name, dtype, tuple(shape)) for name, dtype, shape in stored["inputs"])
        schema = stored["schema"] and Schema.from_json(stored["schema"])
        return Adapter(tuple(stored["words"]), tuple(stored["strings"]), schema, inputs, stored["outputs"])

    def encoded(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """With codes in place of strings."""
        if not isinstance(tensors, Mapping):
            raise InputError(
                f"the feed must be a dict of arrays by input name, not a {type(tensors).__name__}"
            )
        return {name: self._codes(name, x) if name in self.strings else x for name, x in tensors.items()}

    def decoded(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """With strings in place of codes. One that stands for no word becomes a string that is none."""
        return {name: self._words(x) if name in self.strings else x for name, x in tensors.items()}

    def on_records(self, run: Callable[[dict[str, Array]], Mapping[str, Array]]) -> Callable[..., Any]:
        """`run` as a `Predictor` calls it."""

        def adapted(feed: Mapping[str, Array]) -> dict[str, Array]:
            assert self.schema is not None
            results = run(self._split(feed[RECORDS]))
            found = ((method, results[self.outputs[method.name]]) for method in self.schema.methods)
            return {method.name: x.reshape(-1) if method.rank == 1 else x for method, x in found}

        return adapted

    def feed_of(self, data: Any) -> dict[str, Array]:
        """The module's inputs for all of some records."""
        assert self.schema is not None
        records = records_in(data, self.schema)
        feed = Encoder(self.schema).encode(records.block(0, records.count), records.count)
        return self._split(feed[RECORDS])

    def _split(self, records: Array) -> dict[str, Array]:
        feed, start = {}, 0
        for port in self.inputs:
            part = records[:, start : start + port.width]
            with np.errstate(all="ignore"):
                held = part.astype(port.dtype)
            if held.dtype.kind != "f" and len(wrong := np.argwhere(held != part)):
                row, column = wrong[0]
                raise InputError(
                    f"row {row}: input {port.name!r} holds {port.dtype}, which {part[row, column]} is not"
                )
            feed[port.name] = held.reshape(len(records), *port.shape)
            start += port.width
        return feed

    @cached_property
    def _known(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words)}

    def _codes(self, name: str, strings: Any) -> Array:
        given = np.asarray(strings, object)
        for value in given.flat:
            if not isinstance(value, str):
                raise InputError(f"input {name!r} holds strings, which {value!r:.60} is not")
        return np.array([self._known.get(word, UNSEEN) for word in given.flat], np.int64).reshape(given.shape)

    def _words(self, codes: Array) -> Array:
        listed = np.array([*self.words, max(self.words, key=len, default="") + "?"], object)
        return np.asarray(listed[np.where((codes >= 0) & (codes < len(self.words)), codes, -1)], object)
