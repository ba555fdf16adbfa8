"""Prints a graph as text, one node on each line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from enum import Enum
from typing import Any

import numpy as np

from wasmc.graph.core import Requirement, Tensor
from wasmc.graph.graph import Graph
from wasmc.graph.primitives.sources import Constant

_SHOWN_ELEMENTS = 6


def format_graph(graph: Graph) -> str:
    return "\n".join(_lines(graph))


def _lines(graph: Graph) -> Iterator[str]:
    names: dict[Tensor, str] = {
        x: f"%{name}" for x, name in zip(graph.inputs, graph.input_names, strict=True)
    }
    yield f"graph({', '.join(f'{names[x]}: {x.type}' for x in graph.inputs)})"
    count = 0
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            names[node.outputs[0]] = _attribute(node.op.value)
            continue
        for x in node.outputs:
            names[x] = f"%{count}"
            count += 1
        arguments = [names[x] for x in node.inputs]
        bodies: list[Graph] = []
        op: Any = node.op
        for field in fields(op):
            value = getattr(op, field.name)
            inner = [v for v in (value if isinstance(value, tuple) else (value,)) if isinstance(v, Graph)]
            bodies += inner
            if not inner and field.repr:
                arguments.append(f"{field.name}={_attribute(value)}")
        results = ", ".join(f"{names[x]}: {x.type}" for x in node.outputs)
        comment = f"  # {node.label!r}" if node.label else ""
        yield f"  {results}{' = ' * bool(results)}{type(op).__name__}({', '.join(arguments)}){comment}"
        for body in bodies:
            yield from (f"    {line}" for line in _lines(body))
    yield "  return " + ", ".join(
        f"{n}={names[x]}" for n, x in zip(graph.output_names, graph.outputs, strict=True)
    )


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
