"""Quantizes a graph as far as its answers on some inputs allow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wasmc.base.dims import estimate
from wasmc.base.dtypes import Feed
from wasmc.graph.core import Tensor
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import Graph, build_graph
from wasmc.graph.ops import mean, reduce_max, reduce_min, stack
from wasmc.graph.primitives.movement import Take
from wasmc.passes.pipeline import simplified
from wasmc.passes.quantize import Channels, Quantizer, runs_on_integers, weights_of
from wasmc.passes.rewriting import Uses, rewrite

LOSS_BUDGET = 0.1
"""The relative error of an output that quantization may cause. It is a cosine of about 0.995."""

_COARSE_BUDGET = 0.07  # giving up 7-bit activations costs only speed, and so comes sooner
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
        wanted = np.concatenate([outputs[name].ravel() for outputs in expected])
        got = np.concatenate([outputs[name].ravel() for outputs in actual])
        differs = (wanted != got) & ~(np.isnan(wanted) & np.isnan(got))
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

    Only `real` feeds are trusted to tell what a layer's input is like, and whether it has outliers that 7
    bits cannot hold.
    """
    graph = simplified(graph)
    layers = _layers(graph)
    calibrated = real and mode == "int8"
    channels = _input_channels(graph, feeds) if calibrated else {}
    expected = [evaluate(graph, feed) for feed in feeds]
    chosen = dict.fromkeys(layers)
    coarse = {weights for weights in channels if runs_on_integers(layers[weights])}

    def attempt(some: Collection[Tensor], count: int) -> tuple[Graph, float]:
        result = rewrite(graph, [Quantizer(mode, some, coarse, channels).rule])
        return result, loss(expected[:count], [evaluate(result, feed) for feed in feeds[:count]])

    def noise(weights: Tensor) -> float:
        progress(f"measuring the sensitivity of {layers[weights].node.label or 'a layer'}")
        return min(attempt({weights}, 1)[1], _HOPELESS) ** 2

    def budget() -> float:
        return _COARSE_BUDGET if coarse else LOSS_BUDGET

    result, lost = attempt(chosen, len(feeds))
    noises = {weights: noise(weights) for weights in chosen} if lost > budget() else {}
    while lost > budget() and chosen:
        # The errors of layers add up like independent noise, which tells how much of it must go.
        share = sum(noises.values()) / min(lost, _HOPELESS) ** 2
        while noises:
            worst = max(noises, key=noises.__getitem__)
            if coarse and (worst in coarse or noises[worst] < share * _COARSE_BUDGET**2):
                worst = max((w for w in noises if w in coarse), key=lambda w: noises[w] / estimate(w.size))
                coarse.remove(worst)
                noises[worst] = noise(worst)
            else:
                del chosen[worst], noises[worst]
            if sum(noises.values()) <= share * budget() ** 2:
                break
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


def _input_channels(graph: Graph, feeds: Sequence[Feed]) -> dict[Tensor, Channels]:
    """What the feeds show of the input of each product and convolution that has its weights to itself."""
    inputs = {}
    for x in (node.outputs[0] for node in graph.nodes if node.outputs and not isinstance(node.op, Take)):
        if (weights := weights_of(x)) is not None and graph.uses[weights] == 1:
            inputs[weights] = x.inputs[0]
    summaries = {
        str(i): stack([fold(x, range(x.rank - 1)) for fold in (mean, reduce_min, reduce_max)], 0)
        for i, x in enumerate(inputs.values())
    }
    probe = build_graph(graph.inputs, summaries)
    results = [evaluate(probe, feed) for feed in feeds]
    found = {}
    for name, weights in zip(summaries, inputs, strict=True):
        seen = np.stack([result[name] for result in results], axis=1)  # [mean, min or max; feed; channel]
        if np.isfinite(seen).all():
            centre = seen[0].mean(axis=0)
            found[weights] = Channels(centre, np.abs(seen[1:] - centre).max(axis=(0, 1)))
    return found
