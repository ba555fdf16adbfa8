"""Prints a graph as text, one node on each line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from enum import Enum
from itertools import count
from typing import Any

import numpy as np

from wasmc.graph.core import Requirement
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.sources import Constant

_SHOWN_ELEMENTS = 6


def format_graph(graph: Graph) -> str:
    return "\n".join(_lines(graph))


def _lines(graph: Graph) -> Iterator[str]:
    names = {x: f"%{name}" for x, name in zip(graph.inputs, graph.input_names, strict=True)}
    yield f"graph({', '.join(f'{names[x]}: {x.type}' for x in graph.inputs)})"
    numbers = count()
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            names[node.outputs[0]] = _attribute(node.op.value)
            continue
        names |= {x: f"%{next(numbers)}" for x in node.outputs}
        attributes, bodies = _attributes_and_bodies(node.op)
        call = f"{type(node.op).__name__}({', '.join([*(names[x] for x in node.inputs), *attributes])})"
        results = ", ".join(f"{names[x]}: {x.type}" for x in node.outputs)
        comment = f"  # {node.label!r}" if node.label else ""
        yield f"  {results} = {call}{comment}" if results else f"  {call}{comment}"
        for body in bodies:
            yield from (f"    {line}" for line in _lines(body))
    outputs = zip(graph.output_names, graph.outputs, strict=True)
    yield "  return " + ", ".join(f"{name}={names[x]}" for name, x in outputs)


def _attributes_and_bodies(op: Any) -> tuple[list[str], list[Graph]]:
    attributes, bodies = [], []
    for field in fields(op):
        value = getattr(op, field.name)
        graphs = [v for v in (value if isinstance(value, tuple) else (value,)) if isinstance(v, Graph)]
        bodies += graphs
        if not graphs and field.repr:
            attributes.append(f"{field.name}={_attribute(value)}")
    return attributes, bodies


def _attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        if value.size <= _SHOWN_ELEMENTS:
            return " ".join(np.array2string(value, separator=", ").split())
        return f"<{value.dtype}{list(value.shape)}>"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, Requirement):
        return f"{value.left} {'==' if value.exact else '<='} {value.right}"
    if isinstance(value, Enum):
        return value.name.lower()
    return repr(value) if isinstance(value, str) else str(value)
