"""What `wasmc report` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wasmc.cli.terminal import format_size, say, say_table, warn
from wasmc.report.results import TITLES, Report, format_ms

_LEADING_KERNELS = 5


def say_summary(report: Report) -> None:
    say(f"{report.model}: {report.input}, on one thread of {report.processor}", bold=True)
    for line in report.build:
        say(line)
    for heading, *rows in (_run_table(report), _kernel_table(report), _cost_table(report)):
        if rows:
            say()
            say_table([heading, *rows], numbers=True)
    engine = report.profiled
    say()
    say(f"{TITLES[engine]} takes {report.slowdown[engine]:.2f}x the time of 128-bit native code.", bold=True)
    if report.widest is not report.baseline:
        say(f"That in turn takes {report.vector_width:.2f}x the time of {report.widest.name} native code.")
    for note in report.notes:
        warn(note)


def _run_table(report: Report) -> Iterator[Sequence[str]]:
    yield "", "time", "spread", "slowdown", "error"
    for run in report.runs:
        name, timing = f"{TITLES.get(run.engine, run.engine)}: {run.name}", run.timing
        ratio = f"{report.ratio(run):.2f}x"
        yield name, format_ms(timing.ms), f"{timing.spread:.1%}", ratio, f"{timing.error:.1g}"


def _kernel_table(report: Report) -> Iterator[Sequence[str]]:
    leading = report.slowest_kernels()[:_LEADING_KERNELS]
    builds = leading[0].ms if leading else ()
    yield "slowest kernels", *(TITLES.get(build, build) for build in builds)
    for kernel in leading:
        yield f"{kernel.layer[-60:]} ({kernel.kernel})", *map(format_ms, kernel.ms.values())


def _cost_table(report: Report) -> Iterator[Sequence[str]]:
    yield "", "first answer", "download", "peak memory"
    for cost in report.costs:
        download = format_size(cost.code_bytes + cost.weights_bytes)
        peak = "" if cost.peak_bytes is None else format_size(cost.peak_bytes)
        yield f"{TITLES[cost.engine]}: {cost.name}", format_ms(cost.first_answer_ms), download, peak
