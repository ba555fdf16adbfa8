"""What Python programs call."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from wasmc.bundle.bundle import Bundle
from wasmc.bundle.extensions import QUANTIZATION
from wasmc.frontend.readers import naming, read_source
from wasmc.frontend.source import Request
from wasmc.verify.bundles import verify_bundle
from wasmc.verify.verdict import Verdict

_log = logging.getLogger("wasmc")


def compile(
    model: object,
    *,
    sample: object = None,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, object] | None = None,
    quantize: str | None = None,
    threads: bool = False,
    verify: bool = True,
    trust_pickle: bool = False,
) -> Bundle:
    """Compiles a model, and checks every variant against the original.

    Args:
        model: The path of a model file, or the model itself.
        sample: Real input, or the path of a file that holds some. It names the columns and is verified on.
            It never narrows what the bundle accepts.
        dims: Values for named dimensions, which are then fixed.
        constants: Values for inputs, which are then no longer inputs.
        quantize: "int8" or "f16", to store a network's weights so. The logger gets the accuracy lost.
        threads: Whether to add the variants that share a run between threads. `load` chooses how many.
        verify: Whether to check. The logger "wasmc" gets the verdict, and what weakens it is a warning.
        trust_pickle: Whether `model` may be a pickle, which runs code when it is loaded.

    Raises:
        WasmcError: For every failure that the caller can cause.
    """
    sample = Path(sample) if isinstance(sample, str | os.PathLike) else sample
    request = Request(sample, dims or {}, constants or {}, trust_pickle)
    bundle, verdict = build(
        model, request, quantize=quantize, threads=threads, verify=verify, progress=_log.debug
    )
    if quantize is not None:
        _log.info("%s", bundle.extras[QUANTIZATION]["summary"])
    if verdict is not None:
        _log.info("%s", verdict)
        if verdict.notes:
            warnings.warn(" ".join([f"{verdict}.", *verdict.notes]), stacklevel=2)
    return bundle


def load(folder: str | os.PathLike[str]) -> Bundle:
    """Reads a bundle that `Bundle.save` or `wasmc compile` wrote."""
    return Bundle.load(folder)


def build(
    model: object,
    request: Request,
    *,
    verify: bool,
    progress: Callable[[str], None],
    quantize: str | None = None,
    threads: bool = False,
) -> tuple[Bundle, Verdict | None]:
    """The whole way from a model to its bundle. `progress` is told the name of each stage."""
    from wasmc.compiler import THREADED_VARIANTS, VARIANTS, compile_graph  # running a bundle needs no LLVM
    from wasmc.quantization import quantized_source

    with naming(model):
        progress("reading the model")
        source = read_source(model, request)
        extras = {"records": source.records.schema.to_json()} if source.records else {}
        extras |= {"adapter": source.adapter.to_json()} if source.adapter else {}
        if quantize is not None:
            source, extras[QUANTIZATION] = quantized_source(source, request, quantize, progress)
        variants = (*THREADED_VARIANTS, *VARIANTS) if threads else VARIANTS
        bundle = Bundle(
            compile_graph(source.quantized or source.graph, variants=variants, progress=progress), extras
        )
        return bundle, verify_bundle(bundle, source, request, progress) if verify else None
