"""The `tune` option: finds the answers for a build, in the records or by measuring."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from wasmc.base.dtypes import Feed
from wasmc.base.errors import InputError, UnsupportedError
from wasmc.base.folders import cache_folder
from wasmc.frontend.source import Request, Source
from wasmc.frontend.tabular.record_files import read_records
from wasmc.graph.evaluator import evaluate
from wasmc.options import Tuning
from wasmc.program.program import ports_of
from wasmc.records.predictor import Predictor
from wasmc.runner.session import Visit
from wasmc.tune.candidates import Answers, Workshop
from wasmc.tune.devices import Device, EngineDevice, local_device, local_engine, local_name
from wasmc.tune.records import Outcome, Records
from wasmc.tune.tuner import Gain, Tuner, describe
from wasmc.verify.bundles import feed_of_sample
from wasmc.verify.compare import difference
from wasmc.verify.frames import for_bundle, rows_of
from wasmc.verify.quantized import LOSS_LIMIT, typical_feeds

_EXECUTOR_BATCH = 4
_BAR = 20


@dataclass(frozen=True)
class Tuned:
    answers: Answers
    summary: str
    gains: tuple[Gain, ...] = ()


def tune(source: Source, request: Request, tuning: Tuning, progress: Callable[[str], None]) -> Tuned:
    graph = source.quantized or source.graph
    records = Records(tuning.records or cache_folder() / "tuning.jsonl")
    earlier = [outcome for outcome in records.outcomes if outcome.model == graph.key.hex()]
    if tuning.seconds is None:
        if not earlier:
            raise InputError(
                f"{records.path} has no tuning of this model with these options. Add --tune SECONDS."
            )
        return _reused(earlier[-1], records)
    seconds = tuning.seconds
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise InputError(f"tune must be a positive number of seconds, not {seconds!r}.")

    started, feed = time.monotonic(), _feed(source, request)
    shapes = describe(feed)
    with ExitStack() as stack:
        device: Device | None = None
        if tuning.host is not None:
            progress("waiting for a browser")
            visitor = EngineDevice(lambda: Visit(str(tuning.host), tuning.invite))
            device, started = stack.enter_context(closing(visitor)), time.monotonic()
        engine = local_engine()
        name = device.name if device else local_name(engine)
        for outcome in reversed(earlier):
            if (outcome.device, outcome.shapes) == (name, shapes) and outcome.seconds >= seconds:
                return _reused(outcome, records)
        device = device or stack.enter_context(closing(local_device(engine)))
        executor = tuning.executor or stack.enter_context(ThreadPoolExecutor(1))
        tolerance = LOSS_LIMIT if source.quantized else source.tolerance

        def agrees(expected: Feed, actual: Feed) -> bool:
            return all(difference(expected[n], actual[n], tolerance).error <= tolerance for n in expected)

        def show(trials: int) -> None:
            done = min(int(_BAR * (time.monotonic() - started) / seconds), _BAR)
            progress(f"tuning in {name} [{'#' * done:.<{_BAR}}] {trials} trials")

        show(0)
        workshop = Workshop(graph, device.variant, executor)
        tuner = Tuner(workshop, device, feed, records, agrees, _EXECUTOR_BATCH if tuning.executor else 1)
        result = tuner.run(started + seconds, show)
    records.add(Outcome(name, graph.key.hex(), shapes, seconds, result.answers, round(result.speedup, 4)))
    found = f"{result.speedup:.2f}x" if result.answers else "nothing beat the defaults"
    summary = (
        f"Tuned the {device.variant} module in {name}, on {shapes}, with {result.trials} trials: {found}."
    )
    return Tuned(result.answers, summary, result.gains)


def _reused(outcome: Outcome, records: Records) -> Tuned:
    found = f"{outcome.speedup:.2f}x" if outcome.answers else "the defaults"
    return Tuned(outcome.answers, f"Took the tuning for {outcome.device} from {records.path}: {found}.")


def _feed(source: Source, request: Request) -> Feed:
    """The input to tune for: the sample, or one block of it for a model over records."""
    if source.records is None:
        interface = ports_of(source.graph)
        if (sample := feed_of_sample(interface, source, request)) is not None:
            return sample
        feeds = typical_feeds(source.graph, interface, None)
    elif (data := request.sample) is None:
        feeds = []
    else:
        schema, feeds = source.records.schema, []

        def run(feed: Feed) -> Feed:
            feeds.append(feed)
            return evaluate(source.graph, feed)

        rows = rows_of(read_records(data, schema) if isinstance(data, Path) else data, schema, schema.block)
        Predictor(schema, run).call(schema.methods[0].name, for_bundle(rows, schema))
    if not feeds:
        raise UnsupportedError("tuning this model needs real input. Give some with --sample.")
    return max(feeds, key=lambda feed: sum(value.size for value in feed.values()))
