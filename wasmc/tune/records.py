"""The file of tuning records: one JSON object on each line, and only ever appended to.

Each record goes out in one write, so two tuners can share a file. A line that a kill cut short is skipped.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from wasmc.base.choices import Answer
from wasmc.base.errors import InputError

VERSION = 1


@dataclass(frozen=True)
class Trial:
    """One measurement of one kernel."""

    device: str
    shapes: str
    key: str
    kind: str
    traits: tuple[float, ...]
    answer: Answer
    ratio: float
    """Its time over that of the default."""


@dataclass(frozen=True)
class Outcome:
    """How a search over a whole model ended."""

    device: str
    model: str
    shapes: str
    seconds: float
    answers: Mapping[str, Answer]
    speedup: float


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.trials: list[Trial] = []
        self.outcomes: list[Outcome] = []
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"cannot read the tuning records in {path}: {error.strerror}") from None
        for number, line in enumerate(lines, 1):
            if line.strip():
                self._read(line.strip(), f"{path}, line {number}")

    def add(self, *records: Trial | Outcome) -> None:
        lines = [
            json.dumps({"wasmc-tuning": VERSION, type(record).__name__.lower(): asdict(record)})
            for record in records
        ]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab", buffering=0) as file:
                file.write(
                    "".join(f"\n{line}" for line in lines).encode()
                )  # a torn line ends here at the latest
        except OSError as error:
            raise InputError(f"cannot write tuning records to {self.path}: {error.strerror}") from None
        self.trials += [record for record in records if isinstance(record, Trial)]
        self.outcomes += [record for record in records if isinstance(record, Outcome)]

    def _read(self, line: str, place: str) -> None:
        start = '{"wasmc-tuning"'
        if not (line.startswith(start) or start.startswith(line)):
            raise InputError(f"{place} is no tuning record. Name another file, or remove that line.")
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            if line.count("{") > line.count("}"):  # cut short
                return
            raise InputError(f"{place} is a damaged tuning record. Remove that line.") from None
        if record["wasmc-tuning"] != VERSION:
            raise InputError(f"{place} is in format {record['wasmc-tuning']!r}. Upgrade wasmc to read it.")
        try:
            if trial := record.get("trial"):
                numbers = {"traits": tuple(map(float, trial["traits"])), "ratio": float(trial["ratio"])}
                self.trials.append(Trial(**trial | numbers | {"answer": _answer(trial["answer"])}))
            else:
                outcome = record["outcome"]
                answers = {key: _answer(answer) for key, answer in outcome["answers"].items()}
                numbers = {name: float(outcome[name]) for name in ("seconds", "speedup")}
                self.outcomes.append(Outcome(**outcome | numbers | {"answers": answers}))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise InputError(f"{place} is a damaged tuning record. Remove that line.") from None


def _answer(stored: Mapping[str, int]) -> Answer:
    return {name: int(value) for name, value in stored.items()}
