"""`wasmc inspect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wasmc.base.errors import UnsupportedError
from wasmc.cli.options import PATH, model_options
from wasmc.cli.terminal import format_size, progress, say, say_table

if TYPE_CHECKING:
    from wasmc.frontend.source import Request
    from wasmc.graph.graph import Graph
    from wasmc.records.schema import Column, Schema


@click.command("inspect")
@click.argument("model", type=PATH)
@click.option(
    "--stage",
    type=click.Choice(["graph", "fused", "loops", "llvm"]),
    help="Print this level of the compiler.",
)
@model_options
def inspect_command(model: Path, stage: str | None, request: Request) -> None:
    """Show the inputs, outputs and unsupported operators of MODEL."""
    from wasmc.frontend.readers import naming, read_source

    with naming(model):
        try:
            with progress() as show:
                show("reading the model")
                source = read_source(model, request)
                graph = source.graph
                if stage is not None:
                    from wasmc.compiler import format_stage

                    show("compiling")
                    text = format_stage(graph, stage)
        except UnsupportedError as error:
            from wasmc.frontend.files import Format, identify

            if stage is not None or identify(model) is not Format.ONNX:
                raise
            _describe_refused(model, error)
            return
    if stage is None and source.records:
        _describe_records(source.records.schema, graph)
    elif stage is None:
        _describe(graph)
    else:
        say(text.expandtabs())


def _describe(graph: Graph) -> None:
    from wasmc.graph.core import Tensor

    def types(names: tuple[str, ...], tensors: tuple[Tensor, ...]) -> dict[str, str]:
        return {name: f"{x.dtype.value}{list(x.shape)}" for name, x in zip(names, tensors, strict=True)}

    _section("Inputs", types(graph.input_names, graph.inputs))
    _section("Outputs", types(graph.output_names, graph.outputs))
    say(f"Weights: {format_size(_weight_bytes(graph))}")
    say("Unsupported operators: none")


def _describe_records(schema: Schema, graph: Graph) -> None:
    def listing(values: Sequence[object]) -> str:
        return ", ".join(map(repr, values[:8])) + f" and {len(values) - 8:,} more" * (len(values) > 8)

    def accepted(column: Column) -> str:
        if column.kind == "unused":
            return "not used"
        known = f"one of {listing(column.categories)}{', or any other' * column.unseen}"
        return (known if column.kind == "category" else column.kind) + "; may be missing" * column.missing

    _section("Columns", {column.name: accepted(column) for column in schema.columns})
    results = {
        method.name: " | ".join(f"one of {listing(labels)}" for labels in method.labels)
        or (f"{output.shape[1]} numbers" if output.rank > 1 else "a number")
        for method, output in zip(schema.methods, graph.outputs, strict=True)
    }
    _section("Methods", results)
    say(f"Weights: {format_size(_weight_bytes(graph))}")


def _weight_bytes(graph: Graph) -> int:
    from wasmc.graph.primitives.control import Control
    from wasmc.graph.primitives.sources import Constant

    sizes, graphs = {}, [graph]
    while graphs:
        for node in graphs.pop().nodes:
            if isinstance(node.op, Constant):
                sizes[node] = node.op.value.nbytes
            elif isinstance(node.op, Control):
                graphs += node.op.bodies
    return sum(sizes.values())


def _describe_refused(path: Path, refusal: UnsupportedError) -> None:
    """What an ONNX file declares, which needs no graph."""
    from wasmc.frontend.onnx import describe_ports, load_onnx, unsupported_operators

    model = load_onnx(path)
    inputs, outputs = describe_ports(model)
    _section("Inputs", inputs)
    _section("Outputs", outputs)
    if unsupported := unsupported_operators(model):
        _section(
            "Unsupported operators", {name: f"{n} node{'s' * (n > 1)}" for name, n in unsupported.items()}
        )
    else:
        say(f"Not supported: {refusal}")


def _section(title: str, entries: Mapping[str, str]) -> None:
    say(f"{title}:" if entries else f"{title}: none", bold=True)
    say_table(list(entries.items()))
