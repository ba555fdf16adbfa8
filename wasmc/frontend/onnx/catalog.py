"""Prints the table of operators in docs/operators.md: `python -m wasmc.frontend.onnx.catalog`."""

from __future__ import annotations

import onnx

from wasmc.frontend.onnx.library import NEWEST_OPSET, standard_meaning
from wasmc.frontend.onnx.registry import Operator, registered_operators

_STATES = ("compiled", "compiled from ONNX's function", "refused")


def operator_table() -> str:
    known = {(s.domain, s.name) for s in onnx.defs.get_all_schemas() if s.since_version <= NEWEST_OPSET}
    known |= {(operator.domain, operator.name) for operator in registered_operators()}
    rows: dict[tuple[str, int], list[str]] = {}
    for domain, name in sorted(known):
        meaning = standard_meaning(domain, name, NEWEST_OPSET)
        state = 0 if isinstance(meaning, Operator) else 2 if meaning is None else 1
        rows.setdefault((domain or "ai.onnx", state), []).append(name)
    lines = [
        f"| `{domain}` | {_STATES[state]} | {', '.join(names)} |"
        for (domain, state), names in sorted(rows.items())
    ]
    return "\n".join(["| domain | | operators |", "| --- | --- | --- |", *lines])


if __name__ == "__main__":
    print(operator_table())
