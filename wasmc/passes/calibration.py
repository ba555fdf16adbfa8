"""Quantizes a graph as far as its answers on some inputs allow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.graph.core import Tensor
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import Graph, build_graph
from wasmc.graph.ops import mean
from wasmc.graph.primitives.movement import Take
from wasmc.passes.pipeline import simplified
from wasmc.passes.quantize import Quantizer, runs_on_integers, weights_of
from wasmc.passes.rewriting import Uses, rewrite

Feed = Mapping[str, Array]

LOSS_BUDGET = 0.1
"""The relative error of an output that quantization may cause. It is a cosine of about 0.995."""

_HOPELESS = 10.0  # a loss beyond which its size says nothing more


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    loss: float
    layers: int
    coarse: int
    """How many of them have 7-bit activations."""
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
    """Every layer starts at its coarsest. While the loss is too high, the worst of them get more precision.

    Only `real` feeds are trusted to tell the means of a layer's input, and whether it has outliers that 7
    bits cannot hold.
    """
    graph = simplified(graph)
    layers = _layers(graph)
    calibrated = real and mode == "int8"
    means = _input_means(graph, feeds) if calibrated else {}
    expected = [evaluate(graph, feed) for feed in feeds]
    chosen = dict.fromkeys(layers)
    coarse = {weights for weights, layer in layers.items() if calibrated and runs_on_integers(layer)}

    def attempt(some: Collection[Tensor], count: int) -> tuple[Graph, float]:
        result = rewrite(graph, [Quantizer(mode, some, coarse, means).rule])
        return result, loss(expected[:count], [evaluate(result, feed) for feed in feeds[:count]])

    def noise(weights: Tensor) -> float:
        progress(f"measuring the sensitivity of {layers[weights].node.label or 'a layer'}")
        return min(attempt({weights}, 1)[1], _HOPELESS) ** 2

    result, lost = attempt(chosen, len(feeds))
    noises = {weights: noise(weights) for weights in chosen} if lost > LOSS_BUDGET else {}
    while lost > LOSS_BUDGET and chosen:
        # The errors of layers add up like independent noise, which tells how much of it must go.
        allowed = sum(noises.values()) * (LOSS_BUDGET / min(lost, _HOPELESS)) ** 2
        while noises and sum(noises.values()) >= allowed:
            worst = max(noises, key=noises.__getitem__)
            if worst in coarse:
                coarse.remove(worst)
                noises[worst] = noise(worst)
            else:
                del chosen[worst], noises[worst]
        result, lost = attempt(chosen, len(feeds))
    kept = (x.node.label or f"weights {list(w.shape)}" for w, x in layers.items() if w not in chosen)
    return Quantized(result, lost, len(layers), len(coarse), tuple(kept))


def _layers(graph: Graph) -> dict[Tensor, Tensor]:
    """The weights that can be quantized, those in branches and loops too, each with its layer's result."""
    found: dict[Tensor, Tensor] = {}

    def note(x: Tensor, uses: Uses) -> None:
        if (weights := weights_of(x)) is not None:
            found.setdefault(weights, x)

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
