"""The decisions that affect only speed. The compiler asks, and a tuner may answer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias, TypeVar

from wasmc.base.dims import Dim, estimate
from wasmc.base.errors import InputError

Answer: TypeAlias = Mapping[str, int]
_Schedule = TypeVar("_Schedule")


def knob(default: int, *others: int) -> Any:
    """A field of a schedule, with the other values that a tuner may try. Each must give right results."""
    return field(default=default, metadata={"options": (default, *others)})


@dataclass(frozen=True)
class Question:
    key: str
    kind: str
    """The name of the schedule. Questions of one kind have the same knobs."""
    default: Answer
    options: Mapping[str, tuple[int, ...]]
    traits: tuple[float, ...]
    """The logarithms of the sizes that matter, by which a cost model finds similar kernels."""


@dataclass
class Choices:
    """`answers` go in. What a build asked, and where each answer shows in a profile, comes out."""

    answers: Mapping[str, Answer] = field(default_factory=dict)
    asked: dict[str, Question] = field(default_factory=dict)
    layers: dict[str, set[str]] = field(default_factory=dict)
    """For a question about whole layers, their names."""
    steps: list[str] = field(default_factory=list)
    """For each step of a profiled module, the key of its kernel."""

    def choose(self, key: str, default: _Schedule, sizes: Sequence[Dim]) -> _Schedule:
        schedule: Any = default
        knobs = {f.name: f.metadata["options"] for f in fields(schedule) if f.metadata}
        usual = {name: getattr(default, name) for name in knobs}
        options = {name: tuple(sorted({usual[name], *values})) for name, values in knobs.items()}
        traits = tuple(round(math.log2(1 + max(estimate(size), 0)), 2) for size in sizes)
        self.asked[key] = Question(key, type(default).__name__, usual, options, traits)
        answer = self.answers.get(key, {})
        for name, value in answer.items():
            if value not in options.get(name, ()):
                raise InputError(f"a tuning record has {name} = {value!r}, which is no option. Tune again.")
        chosen: _Schedule = replace(schedule, **answer)
        return chosen
