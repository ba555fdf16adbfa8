"""What Python programs call."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING

from wasmc.base.choices import Choices
from wasmc.bundle.bundle import Bundle
from wasmc.bundle.extensions import QUANTIZATION
from wasmc.frontend.readers import naming, read_source
from wasmc.frontend.source import Request
from wasmc.options import Options, Tuning
from wasmc.verify.bundles import verify_bundle
from wasmc.verify.verdict import Verdict

if TYPE_CHECKING:
    from wasmc.tuning import Tuned

_log = logging.getLogger("wasmc")


def compile(
    model: object,
    *,
    sample: object = None,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, object] | None = None,
    quantize: str | None = None,
    threads: bool = False,
    tune: float | None = None,
    verify: bool = True,
    trust_pickle: bool = False,
    tune_records: str | os.PathLike[str] | None = None,
    tune_executor: Executor | None = None,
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
        tune: Seconds in which to search for faster schedules by measuring.
        verify: Whether to check. The logger "wasmc" gets the verdict, and what weakens it is a warning.
        trust_pickle: Whether `model` may be a pickle, which runs code when it is loaded.
        tune_records: The file of tuning records, in place of the cache. Without `tune`, nothing is measured.
        tune_executor: Where the tuner's candidates are built.

    Raises:
        WasmcError: For every failure that the caller can cause.
    """
    sample = Path(sample) if isinstance(sample, str | os.PathLike) else sample
    request = Request(sample, dims or {}, constants or {}, trust_pickle)
    tuning = Tuning(tune, None if tune_records is None else Path(tune_records), tune_executor)
    options = Options(quantize, threads, tuning, verify)
    bundle, verdict, tuned = build(model, request, options, _log.debug)
    if quantize is not None:
        _log.info("%s", bundle.extras[QUANTIZATION]["summary"])
    if tuned is not None:
        _log.info("%s", tuned.summary)
    if verdict is not None:
        _log.info("%s", verdict)
        if verdict.notes:
            warnings.warn(" ".join([f"{verdict}.", *verdict.notes]), stacklevel=2)
    return bundle


def load(folder: str | os.PathLike[str]) -> Bundle:
    """Reads a bundle that `Bundle.save` or `wasmc compile` wrote."""
    return Bundle.load(folder)


def build(
    model: object, request: Request, options: Options, progress: Callable[[str], None]
) -> tuple[Bundle, Verdict | None, Tuned | None]:
    """The whole way from a model to its bundle. `progress` is told the name of each stage."""
    from wasmc.compiler import THREADED_VARIANTS, VARIANTS, compile_graph  # running a bundle needs no LLVM
    from wasmc.quantization import quantized_source
    from wasmc.tuning import tune

    with naming(model):
        progress("reading the model")
        source = read_source(model, request)
        extras = {"records": source.records.schema.to_json()} if source.records else {}
        extras |= {"adapter": source.adapter.to_json()} if source.adapter else {}
        if options.quantize is not None:
            source, extras[QUANTIZATION] = quantized_source(source, request, options.quantize, progress)
        tuned = tune(source, request, options.tuning, progress) if options.tuning.wanted else None
        artifact = compile_graph(
            source.quantized or source.graph,
            variants=(*THREADED_VARIANTS, *VARIANTS) if options.threads else VARIANTS,
            choices=Choices(tuned.answers if tuned else {}),
            progress=progress,
        )
        bundle = Bundle(artifact, extras)
        return bundle, verify_bundle(bundle, source, request, progress) if options.verify else None, tuned
