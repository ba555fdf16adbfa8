"""Verifies each variant of a bundle, in wasmtime or in a JavaScript engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wasmc.base.errors import VerificationError
from wasmc.bundle.bundle import Bundle
from wasmc.frontend.source import Feed, Request, Source
from wasmc.program.interface import Interface
from wasmc.runner.engine_runner import EngineRunner, runnable_variants
from wasmc.runner.session import Session
from wasmc.runner.wasmtime_runner import WasmtimeRunner
from wasmc.verify.records import verify_records, verify_records_in_engine
from wasmc.verify.samples import sample_feed
from wasmc.verify.tensors import Runners, verify_tensors
from wasmc.verify.verdict import Verdict

Progress = Callable[[str], None]


def verify_bundle(bundle: Bundle, source: Source, request: Request, progress: Progress) -> Verdict:
    """In wasmtime. Raises `VerificationError` on a mismatch."""
    progress("verifying")
    if source.records:
        return verify_records(bundle, source.records, request.sample, source.tolerance, progress)
    runners = {variant: WasmtimeRunner(bundle.artifact, variant).run for variant in bundle.variants}
    return _verify(bundle.interface, runners, source, request, progress)


def verify_in_engine(
    engine: str, folder: Path, bundle: Bundle, source: Source, request: Request, progress: Progress
) -> Verdict:
    """Through the loader in `folder`, which holds `bundle`."""
    progress(f"starting {engine}")
    if source.records:
        return verify_records_in_engine(
            engine, folder, bundle, source.records, request.sample, source.tolerance
        )
    with Session(engine) as session:
        runnable = runnable_variants(session)
        runners = {
            variant: partial(_run_in_engine, EngineRunner(session, folder, variant), bundle.interface)
            for variant in bundle.variants
            if variant in runnable
        }
        if not runners:
            raise VerificationError(f"this version of {engine} can run no module of {folder}.")
        verdict = _verify(bundle.interface, runners, source, request, progress)
    skipped = (variant for variant in bundle.variants if variant not in runners)
    notes = (f"This version of {engine} cannot run the {variant} module." for variant in skipped)
    return replace(verdict, notes=(*verdict.notes, *notes))


def _run_in_engine(runner: EngineRunner, interface: Interface, feed: Feed) -> Feed:
    outputs = runner.run(feed)  # JavaScript has no arrays of bool or float16
    return {port.name: np.asarray(outputs[port.name], port.dtype.numpy) for port in interface.outputs}


def _verify(
    interface: Interface, runners: Runners, source: Source, request: Request, progress: Progress
) -> Verdict:
    _check_inputs(interface, source)
    sample = None if request.sample is None else sample_feed(request.sample, interface, request.constants)
    return verify_tensors(source, interface, runners, sample, progress)


def _check_inputs(interface: Interface, source: Source) -> None:
    theirs = sorted(f"{port.name!r} {port.dtype.value}{_sizes(port.shape)}" for port in interface.inputs)
    inputs = zip(source.graph.input_names, source.graph.inputs, strict=True)
    ours = sorted(f"{name!r} {x.dtype.value}{_sizes(x.shape)}" for name, x in inputs)
    if theirs != ours:
        raise VerificationError(
            f"the model takes {', '.join(ours) or 'nothing'}, but the bundle "
            f"{', '.join(theirs) or 'nothing'}. If the bundle is from this model, repeat the --dim and "
            "--const options that it was compiled with."
        )


def _sizes(shape: tuple[object, ...]) -> str:
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in shape)}]"
