"""The decisions that affect only speed. The compiler asks, and a tuner may answer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias, TypeVar

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.errors import InputError

Answer: TypeAlias = Mapping[str, int]
Answers: TypeAlias = Mapping[str, Answer]
"""By the key of the question."""
_Schedule = TypeVar("_Schedule")


def knob(default: int, *others: int) -> Any:
    """A field of a schedule, with the other values that a tuner may try. Each must give right results.

    Stored records name these values, so none may be taken away.
    """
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
    """`answers` and `sizes` go in. Out comes what a build asked, and where that shows in a profile."""

    answers: Answers = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The dynamic sizes of the input that is tuned for."""
    asked: dict[str, Question] = field(default_factory=dict)
    layers: dict[str, set[str]] = field(default_factory=dict)
    """For a question about whole layers, their names."""
    steps: list[str] = field(default_factory=list)
    """For each step of a profiled module, the key of its kernel."""

    def choose(self, key: str, default: _Schedule, sizes: Sequence[Dim]) -> _Schedule:
        chosen: _Schedule = self.choose_together(key, [default], sizes)[0]
        return chosen

    def choose_together(self, key: str, defaults: Sequence[Any], sizes: Sequence[Dim]) -> list[Any]:
        """One question about the knobs of several schedules."""
        usual, options = {}, {}
        for schedule in defaults:
            for name, values in _knobs(schedule).items():
                usual[name] = getattr(schedule, name)
                options[name] = tuple(sorted({usual[name], *values}))
        kind = "+".join(type(schedule).__name__ for schedule in defaults)
        self.asked[key] = Question(key, kind, usual, options, tuple(map(self._trait, sizes)))
        answer = self.answers.get(key, {})
        for name, value in answer.items():
            if value not in options.get(name, ()):
                raise InputError(f"a tuning record has {name} = {value!r}, which is no option. Tune again.")
        return [replace(s, **{name: answer[name] for name in _knobs(s) if name in answer}) for s in defaults]

    def fingerprint(self, key: str) -> tuple[tuple[str, int], ...]:
        """The answer to a question, as a value that can be hashed."""
        return tuple(sorted(self.answers.get(key, {}).items()))

    def _trait(self, size: Dim) -> float:
        known = {
            symbol: self.sizes[symbol.name] for symbol in dims.symbols_of([size]) if symbol.name in self.sizes
        }
        return round(math.log2(1 + max(dims.estimate(dims.substitute(size, known)), 0)), 2)


def _knobs(schedule: Any) -> dict[str, tuple[int, ...]]:
    return {member.name: member.metadata["options"] for member in fields(schedule) if member.metadata}
