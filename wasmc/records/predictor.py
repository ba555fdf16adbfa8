"""Runs `predict` and its siblings on raw records, block by block."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError, UnsupportedError
from wasmc.records.columns import records_in
from wasmc.records.encoder import Encoder
from wasmc.records.schema import METHOD, Method, Schema


class Predictor:
    """`run` takes the module's inputs by name, and gives its outputs."""

    def __init__(self, schema: Schema, run: Callable[[dict[str, Array]], Mapping[str, Array]]) -> None:
        self.schema = schema
        self._run = run
        self._encoder = Encoder(schema)

    def call(self, name: str, data: Any) -> Any:
        """What the original's method of this name returns: an array, or a list with one for each target."""
        names = [method.name for method in self.schema.methods]
        if name not in names:
            raise UnsupportedError(f"this model has no {name}; it has {', '.join(names)}")
        records = records_in(data, self.schema)
        result = None
        for start in range(0, max(records.count, 1), self.schema.block):
            stop = min(start + self.schema.block, records.count)
            feed = self._encoder.encode(records.block(start, stop), stop - start, start)
            if self.schema.selects:
                feed[METHOD] = np.array([names.index(name)], np.int32)
            try:
                output = self._run(feed)[name]
            except InputError as error:
                raise _shifted(error, start) from None
            if result is None:
                result = np.empty((records.count, *output.shape[1:]), output.dtype)
            result[start:stop] = output
        assert result is not None
        return _decoded(self.schema.methods[names.index(name)], result)


def _shifted(error: InputError, start: int) -> InputError:
    return InputError(re.sub(r"^row (\d+)", lambda found: f"row {int(found[1]) + start}", str(error)))


def _decoded(method: Method, output: Array) -> Array | list[Array]:
    if method.splits:
        return np.split(output, np.cumsum(method.splits)[:-1], axis=1)
    if not method.labels:
        return output
    classes = [np.array(labels, method.label_dtype) for labels in method.labels]
    if output.ndim == 1:
        return np.asarray(classes[0][output])
    return np.stack([own[positions] for own, positions in zip(classes, output.T, strict=True)], axis=1)
