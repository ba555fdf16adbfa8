"""Builds a model for every contender, and holds the race between them."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wasmc.base.errors import VerificationError
from wasmc.bundle.bundle import Bundle
from wasmc.codegen.native import host_name, host_targets
from wasmc.compiler import compile_graph, compile_native
from wasmc.frontend.readers import naming, read_source
from wasmc.frontend.source import Request, Source
from wasmc.program.interface import Step
from wasmc.report.costs import cold_start, download_bytes
from wasmc.report.race import PEER, Case, Contender, Page, peer_folder
from wasmc.report.results import NATIVE, TITLES, Cost, Kernel, Report, Run, kernels_of
from wasmc.report.turns import Lane, local_turn, race
from wasmc.report.workload import Workload, one_line, workload_of
from wasmc.runner.engine_runner import runnable_variants
from wasmc.runner.engines import available_engines, find_engine
from wasmc.runner.instance import Instance
from wasmc.runner.native_runner import NativeRunner
from wasmc.runner.session import ScriptError
from wasmc.runner.wasmtime_runner import WasmtimeRunner

_BROWSERS = ("chromium", "firefox")
_WARM_UP = 0.1  # of the race's length, for each contender in an engine
_PROFILE = 0.2  # likewise, for all profiles together
_PROFILE_ROUNDS = 3
_NOISY = 0.1  # a spread


def measure(
    model: Path, request: Request, engines: Sequence[str], seconds: float, progress: Callable[[str], None]
) -> Report:
    """Without `engines`, it takes all that are installed. A wrong answer of ours raises an error."""
    for engine in set(engines) - {"wasmtime"}:
        find_engine(engine)
    wanted = engines or ["wasmtime", *available_engines()]
    with naming(model), ExitStack() as stack:
        progress("reading the model")
        source = read_source(model, request)
        meeting = _Meeting(model, source, request, seconds, stack, progress)
        return meeting.hold([engine for engine in TITLES if engine in wanted])


class _Meeting:
    def __init__(
        self,
        model: Path,
        source: Source,
        request: Request,
        seconds: float,
        stack: ExitStack,
        progress: Callable[[str], None],
    ) -> None:
        self._model, self._graph, self._seconds = model, source.graph, seconds
        self._stack, self._progress = stack, progress
        extras = {"records": source.records.schema.to_json()} if source.records else {}
        self._bundle = Bundle(compile_graph(source.graph, progress=progress), extras)
        progress("choosing the input")
        self._work: Workload = workload_of(model, source, request, self._bundle)
        self._scratch = Path(stack.enter_context(TemporaryDirectory(prefix="wasmc-")))
        self._folder = self._scratch / "model"
        self._bundle.save(self._folder, inline=False)
        self._notes = list(self._work.notes)
        self._lanes: dict[tuple[str, str, bool], Lane] = {}
        self._natives: dict[str, NativeRunner] = {}
        self._pages: dict[str, Page] = {}

    def hold(self, engines: Sequence[str]) -> Report:
        scripted = [engine for engine in engines if engine != "wasmtime"]
        costs = [cost for engine in scripted for cost in self._costs(engine)]
        self._enter_native()
        for engine in scripted:
            self._enter_engine(engine, any(cost.engine == engine and cost.name == PEER for cost in costs))
        for variant in self._bundle.variants if "wasmtime" in engines else ():
            self._enter_instance("wasmtime", variant, WasmtimeRunner(self._bundle.artifact, variant))
        self._progress("racing")
        timings = race(list(self._lanes.values()), self._seconds)
        runs = [Run(*key, timing) for key, timing in zip(self._lanes, timings, strict=True)]
        if statistics.median(timing.spread for timing in timings) > _NOISY:
            self._notes.append("The times vary too much to be trusted. Measure again on an idle machine.")
        kernels = self._profile(next(run for run in runs if run.engine == engines[0]))
        work, sized = self._work, WasmtimeRunner(self._bundle.artifact)
        sized.run(work.case.feed)
        described = (self._model.name, work.description, host_name(), work.reference, work.case.tolerance)
        return Report(*described, sized.memory_bytes, runs, kernels, costs, self._notes)

    def _costs(self, engine: str) -> list[Cost]:
        """Each starts in an engine of its own, while no other is running."""

        def cost(contender: Contender, case: Case) -> Cost:
            self._progress(f"starting {contender.name} in a new {TITLES[engine]}")
            start = cold_start(engine, contender, case)
            return Cost(engine, contender.name, start.ms, start.peak_bytes, *download_bytes(contender))

        costs = [cost(Contender("wasmc", self._folder), self._work.case)]
        if engine in _BROWSERS and self._work.peer and peer_folder():
            try:
                costs.append(cost(Contender(PEER, self._model), self._work.peer))
            except (ScriptError, VerificationError) as error:
                self._notes.append(f"{PEER} is left out in {TITLES[engine]}: {one_line(error)}")
        return costs

    def _enter_native(self) -> None:
        for target in host_targets():
            name = f"{8 * target.vector_bytes}-bit"
            self._progress(f"compiling the {name} native build")
            self._natives[name] = NativeRunner(compile_native(self._graph, target))
            self._enter_instance(NATIVE, name, self._natives[name])
        if original := self._work.original:

            def repeat(count: int) -> None:
                for _ in range(count):
                    original.call()

            self._lanes[NATIVE, original.name, False] = Lane(local_turn(repeat), lambda: original.error)

    def _enter_instance(self, engine: str, name: str, instance: Instance) -> None:
        case = self._work.case

        def error() -> float:
            return case.check(f"the {name} build ({engine})", instance.run(case.feed))

        error()
        self._lanes[engine, name, True] = Lane(local_turn(instance.repeater(case.feed)), error)

    def _enter_engine(self, engine: str, with_peer: bool) -> None:
        page = self._pages[engine] = self._stack.enter_context(Page(engine))
        work, runnable = self._work, runnable_variants(page.session)

        def enter(name: str, own: bool, path: Path, case: Case, **options: object) -> None:
            self._progress(f"warming up {name} in {TITLES[engine]}")
            title = f"{name} in {TITLES[engine]}"
            page.open(Contender(title, path, options), case)
            turn = page.enter(title, case, _WARM_UP * self._seconds)
            self._lanes[engine, name, own] = Lane(turn, partial(page.error, title, case))

        for variant in self._bundle.variants:
            if variant in runnable:
                enter(variant, True, self._folder, work.case, variant=variant)
            else:
                self._notes.append(f"This version of {TITLES[engine]} cannot run the {variant} module.")
        if work.records:
            enter(
                f"{runnable[0]}, from raw rows", True, self._folder, work.records, onRows=work.records.method
            )
        if with_peer and work.peer:
            enter(PEER, False, self._model, work.peer)

    def _profile(self, chosen: Run) -> list[Kernel]:
        """Reading the clock takes time, so this follows the race, with a module of its own."""
        self._progress("profiling")
        case, page = self._work.case, self._pages.get(chosen.engine)
        artifact = compile_graph(self._graph, variants=(chosen.name,), profile=True)
        instances: dict[str, Instance] = dict(self._natives)
        if page is None:
            instances[chosen.engine] = WasmtimeRunner(artifact)
        else:
            Bundle(artifact).save(self._scratch / "profiled", inline=False)
            page.open(Contender("the profiled module", self._scratch / "profiled"), case)
            turn = page.enter("the profiled module", case, _WARM_UP * self._seconds)
        rounds: dict[str, list[list[float]]] = {name: [] for name in (*self._natives, chosen.engine)}
        end = time.monotonic() + _PROFILE * self._seconds
        with ExitStack() as stack:
            for native in self._natives.values():
                stack.enter_context(native.profiling())
            while len(rounds[chosen.engine]) < _PROFILE_ROUNDS or time.monotonic() < end:
                for name, instance in instances.items():
                    for _ in range(2):  # the first run fills the caches
                        instance.run(case.feed)
                    rounds[name].append([1000 * seconds for seconds in instance.profile()])
                if page is not None:
                    turn()
                    rounds[chosen.engine].append([step["ms"] for step in page.profile("the profiled module")])
        profiles: dict[str, list[tuple[Step, float]]] = {}
        for name, own in rounds.items():
            steps = (self._natives.get(name) or artifact).interface.steps
            profiles[name] = list(zip(steps, np.median(own, axis=0).tolist(), strict=True))
        return kernels_of(profiles)
