"""Quantizes a graph as far as its answers on some inputs allow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.graph.core import Tensor
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import Graph, build_graph
from wasmc.graph.ops import mean
from wasmc.graph.primitives.movement import Take
from wasmc.passes.pipeline import simplified
from wasmc.passes.quantize import Quantizer, weights_of
from wasmc.passes.rewriting import Uses, rewrite

Feed = Mapping[str, Array]

LOSS_BUDGET = 0.08
"""The relative error of an output that quantization may cause. It is a cosine of about 0.997."""


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    loss: float
    layers: int
    kept: tuple[str, ...]
    """The layers that stay in float32, because the outputs depend too much on their weights."""


def loss(expected: Sequence[Feed], actual: Sequence[Feed]) -> float:
    """Of the worst output: the error's norm over that of the values, or the share of integers changed."""
    worst = 0.0
    for name in expected[0] if expected else ():
        if any(a[name].shape != b[name].shape for a, b in zip(expected, actual, strict=True)):
            return np.inf
        wanted, got = (
            np.concatenate([outputs[name].ravel() for outputs in side]) for side in (expected, actual)
        )
        differs = (wanted != got) & ((wanted == wanted) | (got == got))
        if not differs.any():
            continue
        if wanted.dtype.kind != "f":
            worst = max(worst, float(differs.mean()))
            continue
        with np.errstate(all="ignore"):
            size = np.linalg.norm(wanted[np.isfinite(wanted)].astype(np.float64))
            share = np.linalg.norm(wanted[differs].astype(np.float64) - got[differs]) / size
        worst = max(worst, np.inf if np.isnan(share) else float(share))
    return worst


def quantize(
    graph: Graph, mode: str, feeds: Sequence[Feed], real: bool, progress: Callable[[str], None]
) -> Quantized:
    """Only `real` feeds are trusted to tell the mean of each layer's input."""
    graph = simplified(graph)
    layers = _layers(graph)
    means = _input_means(graph, feeds) if real and mode == "int8" else {}
    expected = [evaluate(graph, feed) for feed in feeds]

    def attempt(chosen: Sequence[Tensor]) -> tuple[Graph, float]:
        result = rewrite(graph, [Quantizer(mode, set(chosen), means).rule])
        return result, loss(expected, [evaluate(result, feed) for feed in feeds])

    chosen = list(layers)
    result, lost = attempt(chosen)
    if lost > LOSS_BUDGET:
        alone = {}
        for position, weights in enumerate(chosen, 1):
            progress(f"measuring the sensitivity of layer {position} of {len(chosen)}")
            alone[weights] = min(attempt([weights])[1], 1 / LOSS_BUDGET) ** 2
        chosen.sort(key=alone.__getitem__)
        while lost > LOSS_BUDGET and chosen:
            # The errors of layers add up like independent noise, which tells how many must go.
            allowed = sum(map(alone.__getitem__, chosen)) * (LOSS_BUDGET / min(lost, 1 / LOSS_BUDGET)) ** 2
            chosen.pop()
            while sum(map(alone.__getitem__, chosen)) > allowed and lost < np.inf:
                chosen.pop()
            result, lost = attempt(chosen)
    return Quantized(
        result, lost, len(layers), tuple(label for weights, label in layers.items() if weights not in chosen)
    )


def _layers(graph: Graph) -> dict[Tensor, str]:
    """The weights that can be quantized, those in branches and loops too, each with its layer's name."""
    found: dict[Tensor, str] = {}

    def note(x: Tensor, uses: Uses) -> None:
        if (weights := weights_of(x)) is not None:
            found.setdefault(weights, x.node.label or f"weights {list(weights.shape)}")

    rewrite(graph, [note])
    return found


def _input_means(graph: Graph, feeds: Sequence[Feed]) -> dict[Tensor, Array]:
    inputs = {
        weights: node.inputs[0]
        for node in graph.nodes
        if node.outputs
        and not isinstance(node.op, Take)
        and (weights := weights_of(node.outputs[0])) is not None
        if graph.uses[weights] == 1
    }
    probe = build_graph(
        graph.inputs, {str(i): mean(x, range(x.rank - 1)) for i, x in enumerate(inputs.values())}
    )
    results = [evaluate(probe, feed) for feed in feeds]
    means = {
        weights: np.mean([r[str(i)] for r in results], axis=0) for i, weights in enumerate(inputs) if results
    }
    return {weights: value for weights, value in means.items() if np.isfinite(value).all()}
