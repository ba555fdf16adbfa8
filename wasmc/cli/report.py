"""`wasmc report`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wasmc.base.errors import WasmcError
from wasmc.cli.options import PATH, model_options
from wasmc.cli.terminal import format_size, progress, say, say_table, warn

if TYPE_CHECKING:
    from wasmc.frontend.source import Request
    from wasmc.report.results import Report

_LEADING_KERNELS = 5


def _positive(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value:g} is no number above 0.")
    return value


@click.command("report")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write the report as an HTML page.")
@click.option("--json", "json_file", type=PATH, metavar="FILE", help="Write the measurements as JSON.")
@model_options
@click.option(
    "--engine",
    "engines",
    multiple=True,
    type=click.Choice(["wasmtime", "node", "chromium", "firefox"]),
    help="Where to run it; may be repeated.  [default: all that are installed]",
)
@click.option("--seconds", default=10.0, callback=_positive, show_default=True, help="The race's length.")
@click.option(
    "--max-slowdown",
    type=float,
    metavar="X",
    callback=_positive,
    help="Fail if an engine takes more than X times as long as the 128-bit native build.",
)
def report_command(
    model: Path,
    output: Path | None,
    json_file: Path | None,
    request: Request,
    engines: Sequence[str],
    seconds: float,
    max_slowdown: float | None,
) -> None:
    """Measure what WebAssembly costs MODEL against native code, and where."""
    written = [path for path in (output, json_file) if path is not None]
    _check_destinations(written, [path for path in (model, request.sample) if isinstance(path, Path)])
    with progress() as stage:
        from wasmc.report.measure import measure
        from wasmc.report.page import render_page

        report = measure(model, request, engines, seconds, stage)
    _say_summary(report)
    for path, text in ((output, render_page(report)), (json_file, report.to_json())):
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
    if written:
        say(f"\nWrote {' and '.join(map(str, written))}.")
    slow = [
        f"{x:.2f}x in {engine}" for engine, x in report.slowdown.items() if x > (max_slowdown or math.inf)
    ]
    if slow:
        raise WasmcError(
            f"{model}: the slowdown is {', '.join(slow)}, and --max-slowdown allows {max_slowdown:g}x. "
            "Raise the limit, or choose the engines that it is for with --engine."
        )


def _check_destinations(written: Sequence[Path], read: Sequence[Path]) -> None:
    """Before the measuring, which takes a while."""
    taken = {path.resolve() for path in read}
    for path in written:
        place = path.resolve()
        if place in taken:
            raise WasmcError(f"{path} is named twice, and would be overwritten. Choose another file.")
        taken.add(place)
        nearest = next(candidate for candidate in (place, *place.parents) if candidate.exists())
        if nearest.is_dir() == (nearest == place) or not os.access(nearest, os.W_OK):
            raise WasmcError(f"{path} is no file that can be written. Choose another.")


def _say_summary(report: Report) -> None:
    from wasmc.report.results import TITLES, format_ms

    say(f"{report.model}: {report.input}, on one thread of {report.processor}\n", bold=True)
    rows = [("", "time", "spread", "slowdown", "error")]
    for run in report.runs:
        name, timing = f"{TITLES.get(run.engine, run.engine)}: {run.name}", run.timing
        ratio = f"{report.ratio(run):.2f}x"
        rows.append((name, format_ms(timing.ms), f"{timing.spread:.1%}", ratio, f"{timing.error:.1g}"))
    say_table(rows, numbers=True)
    engine = next(iter(report.chosen))
    if leading := sorted(report.kernels, key=lambda kernel: -kernel.ms[engine])[:_LEADING_KERNELS]:
        say()
        heading = ("slowest kernels", *(TITLES.get(build, build) for build in leading[0].ms))
        times = [(f"{k.layer[-60:]} ({k.kernel})", *map(format_ms, k.ms.values())) for k in leading]
        say_table([heading, *times], numbers=True)
    if report.costs:
        say()
        costs = [
            (
                f"{TITLES[cost.engine]}: {cost.name}",
                format_ms(cost.first_answer_ms),
                format_size(cost.code_bytes + cost.weights_bytes),
                "" if cost.peak_bytes is None else format_size(cost.peak_bytes),
            )
            for cost in report.costs
        ]
        say_table([("", "first answer", "download", "peak memory"), *costs], numbers=True)
    say(
        f"\n{TITLES[engine]} takes {report.slowdown[engine]:.2f}x the time of 128-bit native code.", bold=True
    )
    if report.widest is not report.baseline:
        say(f"That in turn takes {report.vector_width:.2f}x the time of {report.widest.name} native code.")
    for note in report.notes:
        warn(note)
