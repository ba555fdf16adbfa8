"""What every frontend is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wasmc.base.dtypes import Feed
from wasmc.graph.graph import Graph
from wasmc.records.adapter import Adapter

if TYPE_CHECKING:
    from wasmc.frontend.tabular.model import RecordModel

TRUST_ADVICE = "If you trust where it came from, pass --trust-pickle (in Python, trust_pickle=True)."


@dataclass(frozen=True)
class Request:
    """What the user said about a model.

    `sample` is real input as the user gave it, or the `Path` of a file that holds it.
    """

    sample: object = None
    dims: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)
    trust_pickle: bool = False


@dataclass(frozen=True)
class Reference:
    """One way to run the original model. `run` takes the graph's inputs and gives its outputs, by name.

    It may raise anything, which means that it cannot run the model or refuses this input.
    """

    name: str
    run: Callable[[Feed], Feed]


@dataclass(frozen=True)
class Source:
    """A model of any kind, ready to be compiled and then checked against its original."""

    graph: Graph
    references: tuple[Reference, ...]
    """The most trusted first."""
    tolerance: float = 1e-3
    """The error allowed, as a share of the largest value of each output."""
    hard_feeds: Callable[[], Mapping[str, Feed]] = dict
    """Inputs that only the frontend knows to be worth checking, each under a short description."""
    records: RecordModel | None = None
    """For a model that takes raw records. It is verified on those, against `records.original`."""
    adapter: Adapter | None = None
    """For a model over tensors that has strings, or that `predict` can feed. The graph has codes."""
    quantized: Graph | None = None
    """What is compiled in place of `graph`, if the user asked for that."""
