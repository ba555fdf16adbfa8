"""The `quantize` option: calibrates, and says what it cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wasmc.base.dtypes import Feed
from wasmc.base.errors import UnsupportedError
from wasmc.frontend.source import Request, Source
from wasmc.passes.calibration import quantize
from wasmc.passes.quantize import MODES
from wasmc.program.program import ports_of
from wasmc.verify.bundles import feed_of_sample
from wasmc.verify.quantized import typical_feeds

_NAMED_LAYERS = 5


def quantized_source(
    source: Source, request: Request, mode: str, progress: Callable[[str], None]
) -> tuple[Source, dict[str, object]]:
    """`source` with its quantized graph, and what the bundle records of it."""
    if mode not in MODES:
        raise UnsupportedError(f"quantize must be {' or '.join(map(repr, MODES))}, not {mode!r}.")
    if source.records:
        raise UnsupportedError("quantization is for networks: a model over records keeps its exact answers.")
    progress("calibrating")
    interface = ports_of(source.graph)
    sample = feed_of_sample(interface, source, request)
    feeds = typical_feeds(source.graph, interface, sample)
    if sample is not None and _is_blank(sample):
        feeds, sample = typical_feeds(source.graph, interface, None) or feeds, None
    if not feeds:
        raise UnsupportedError(
            "the model accepts no input that wasmc made up, so quantizing it needs a --sample."
        )
    result = quantize(source.graph, mode, feeds, sample is not None, progress)
    data = "the sample" if sample is not None else "generated input; give real input with --sample"
    fastest = f", {result.coarse} of them with 7-bit activations" * bool(result.coarse)
    summary = (
        f"{result.layers - len(result.kept)} of {result.layers} layers are {mode}{fastest}. "
        f"Accuracy lost: a relative error of {result.loss:.2%} on {data}."
    )
    if result.kept:
        more = f" and {len(result.kept) - _NAMED_LAYERS} more" * (len(result.kept) > _NAMED_LAYERS)
        summary += (
            f" Too sensitive, and kept in float32: {', '.join(map(repr, result.kept[:_NAMED_LAYERS]))}{more}."
        )
    record = {"version": 1, "mode": mode, "coarse": result.coarse, "summary": summary}
    return replace(source, quantized=result.graph), record


def _is_blank(sample: Feed) -> bool:
    """An empty sample, or one of zeros, has only shapes to tell. Any layer would seem to bear 7 bits."""
    finite = (value[np.isfinite(value)] for value in sample.values())
    return not any(value.size and value.min() != value.max() for value in finite)
