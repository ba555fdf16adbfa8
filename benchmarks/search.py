"""How near the search gets to the optimum, on a kernel whose schedules are all measured.

The sweep races every schedule once, as briefly as a trial does. Both searches then replay those noisy
measurements, which lets many seeds run. Whatever they pick is judged by new and longer races.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks import tables
from wasmc.base.choices import Question
from wasmc.base.dtypes import DType, Feed
from wasmc.cli.options import PATH
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.graph.graph import build_graph
from wasmc.tune.candidates import Workshop
from wasmc.tune.devices import local_device
from wasmc.tune.records import Trial
from wasmc.tune.search import Search
from wasmc.tune.track import Comparison, Track
from wasmc.verify.compare import difference

Point = tuple[int, ...]
"""A value for each knob."""
Sweep = Mapping[Point, Comparison]

_SPACE = {"rows": (3, 4, 5, 6, 8), "unroll": (1, 2, 4, 8), "block_rows": (12, 36, 144)}
_SPACE |= {"block_panels": (1, 4, 16), "rows_stay": (0, 1), "pack": (0, 1)}
_TRIALS = range(10, 71, 10)
_SWEEP_SECONDS, _JUDGING_SECONDS = 0.1, 0.6
_FINALISTS = 12  # of the sweep; the optimum is the best of these and of all that the searches pick


class _Kernel:
    """A strided 7x7 convolution from 3 to 64 channels, with its bias and ReLU, in Chromium."""

    def __init__(self, track_of: Callable[[Feed, Callable[[Feed, Feed], bool]], Track], variant: str) -> None:
        rng = np.random.default_rng(0)
        weights, bias = (ops.constant(rng.standard_normal(shape), DType.F32) for shape in ((7, 7, 3, 64), 64))
        x = ops.parameter("x", DType.F32, (1, 117, 117, 3))
        graph = build_graph([x], {"y": ops.maximum(ops.conv(x, weights, (2, 2), (1, 1)) + bias, 0)})
        feed = {"x": rng.standard_normal((1, 117, 117, 3), np.float32)}
        expected = evaluate(graph, feed)["y"]
        self._track = track_of(feed, lambda _, actual: difference(expected, actual["y"], 1e-4).error <= 1e-4)
        self._workshop = Workshop(graph, variant, ThreadPoolExecutor(1), {})
        self._default = self._workshop.build({})
        (asked,) = self._workshop.asked.values()
        options = {name: _SPACE.get(name, (value,)) for name, value in asked.default.items()}
        self.question = replace(asked, options=options)

    def race(self, point: Point, seconds: float) -> Comparison:
        """Its time over that of the default."""
        key = self.question.key
        candidate = self._workshop.build({key: dict(zip(self.question.options, point, strict=True))})
        ours, theirs = self._track.race(seconds, 2, candidate=candidate, leader=self._default)
        return Comparison.of(candidate.times(key, ours), self._default.times(key, theirs))


def _guided(question: Question, sweep: Sweep, rng: np.random.Generator) -> Iterator[Point]:
    """What it would keep after each trial."""
    trials: list[Trial] = []
    while True:
        search = Search([question], trials)
        leader = search.best(question)[0]
        if trials:
            yield tuple(leader.values())
        answer = search.propose(question, leader, rng)
        ours, theirs = sweep[tuple(answer.values())], sweep[tuple(leader.values())]
        place = ("", "", question.key, question.kind, question.traits)
        trials.append(Trial(*place, answer, ours.ratio / theirs.ratio, leader, ours.noise))


def _random(question: Question, sweep: Sweep, rng: np.random.Generator) -> Iterator[Point]:
    points, best = list(sweep), tuple(question.default.values())
    for position in rng.permutation(len(points)):
        best = min(best, points[position], key=lambda point: sweep[point].ratio)
        yield best


def _plot(gaps: Mapping[str, np.ndarray], default: float, schedules: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, seeds in gaps.items():
        axes.plot(
            _TRIALS, seeds.mean(axis=0), marker="o", label=f"{name}: mean and range of {len(seeds)} seeds"
        )
        axes.fill_between(_TRIALS, seeds.min(axis=0), seeds.max(axis=0), alpha=0.15)
    axes.axhline(default, color="grey", linestyle="--", label="the default")
    axes.set(xlabel="trials", ylabel=f"% slower than the best of {schedules}", ylim=(0, None))
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


@click.command()
@click.option("--seeds", default=10, show_default=True)
@click.option("--plot", type=PATH, help="Draw the result in this image file.")
def main(seeds: int, plot: Path | None) -> None:
    """Compares the tuner's search with random search, and both with trying every schedule."""
    with closing(local_device("chromium")) as device:
        kernel = _Kernel(lambda feed, agrees: Track(device, feed, agrees), device.variant)
        question = kernel.question
        sweep = {
            point: kernel.race(point, _SWEEP_SECONDS)
            for point in itertools.product(*question.options.values())
        }
        picks: dict[str, list[list[Point]]] = {"tuner": [], "random search": []}
        for (name, search), seed in itertools.product(
            zip(picks, (_guided, _random), strict=True), range(seeds)
        ):
            kept = list(itertools.islice(search(question, sweep, np.random.default_rng(seed)), max(_TRIALS)))
            picks[name].append([kept[trials - 1] for trials in _TRIALS])
        finalists = set(sorted(sweep, key=lambda point: sweep[point].ratio)[:_FINALISTS])
        finalists.update(point for runs in picks.values() for run in runs for point in run)
        judged = {point: kernel.race(point, _JUDGING_SECONDS).ratio for point in sorted(finalists)}

    best = min(judged, key=judged.__getitem__)
    gaps = {
        name: 100 * (np.array([[judged[point] for point in run] for run in runs]) / judged[best] - 1)
        for name, runs in picks.items()
    }
    default = 100 * (1 / judged[best] - 1)
    click.echo(f"The best of {len(sweep)} is {dict(zip(question.options, best, strict=True))}.")
    click.echo(f"The default is {default:.1f}% slower.")
    rows = [[name, *(f"{x.mean():.1f}%, {x.max():.1f}%" for x in seeds.T)] for name, seeds in gaps.items()]
    tables.print_table(["mean and worst gap after", *map(str, _TRIALS)], rows)
    if plot:
        _plot(gaps, default, len(sweep), plot)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.search")
