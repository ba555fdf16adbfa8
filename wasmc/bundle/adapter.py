"""Gives a bundle with its model's own inputs and outputs strings in `run`, and `predict`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wasmc.bundle.extension import Extension, Method
from wasmc.bundle.javascript import Symbol, literal
from wasmc.bundle.records import records_extension
from wasmc.records.adapter import Adapter


def adapter_extension(stored: Mapping[str, Any]) -> Extension:
    adapter, attach = Adapter.from_json(stored), Symbol("adapter.js", "attachAdapter")
    methods = adapter.schema.methods if adapter.schema else ()
    config: dict[str, object] = {
        "words": adapter.words,
        "strings": adapter.strings,
        "inputs": adapter.inputs,
        "outputs": [(method.name, adapter.outputs[method.name], method.rank) for method in methods],
    }
    extension = Extension(attach, config)
    if adapter.schema:
        records = records_extension(stored["schema"])
        extension = replace(records, attach=attach, config=config | {"records": records.config})
    if not adapter.strings:
        return extension
    tensors = "Record<string, { data: ArrayLike<any>; dims: readonly number[] }>"
    doc = f"The data of {', '.join(map(literal, adapter.strings))} is an array of strings."
    return replace(extension, methods=(*extension.methods, Method("run", f"feed: {tensors}", tensors, doc)))
