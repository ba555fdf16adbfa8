"""The search over a whole model.

A trial is one build in which several kernels each try a new schedule. It runs on real data with a clock
around every kernel, so one trial measures them all, each with the cache as the model leaves it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wasmc.base.choices import Question
from wasmc.base.dtypes import Array, Feed
from wasmc.base.errors import VerificationError, WasmcError
from wasmc.tune import search
from wasmc.tune.candidates import Answers, Candidate, Workshop
from wasmc.tune.devices import Device
from wasmc.tune.records import Records, Trial

_KERNELS_AT_ONCE = 24
_RACE_SECONDS = 0.3
_LEADER_EVERY = 5  # trials
_FINAL_SHARE = 0.08  # of the budget, for the race that confirms the result
_TICK = 1e-12  # seconds; a coarse clock may read 0
_MIN_PATIENCE = 20.0
_CONFIDENCE = 2.0  # standard deviations by which the tuned model must win more than half of the rounds


@dataclass(frozen=True)
class Gain:
    kernel: str
    layer: str
    share: float
    speedup: float
    changes: str


@dataclass(frozen=True)
class Result:
    answers: Answers
    speedup: float
    trials: int
    gains: tuple[Gain, ...]


def describe(feed: Feed) -> str:
    return " ".join(f"{name}{list(value.shape)}" for name, value in feed.items())


class Tuner:
    """`agrees` says whether a candidate's outputs are as good as the default's."""

    def __init__(
        self,
        workshop: Workshop,
        device: Device,
        feed: Feed,
        records: Records,
        agrees: Callable[[Feed, Feed], bool],
        batch: int = 1,
    ) -> None:
        self._workshop, self._device, self._feed, self._records = workshop, device, feed, records
        self._agrees, self._batch = agrees, batch
        self._rng = np.random.default_rng(len(records.trials))
        self._loaded: dict[str, Candidate] = {}
        self._expected: Feed | None = None
        self._patience = 600.0
        self._trials = 0

    def run(self, deadline: float, progress: Callable[[int], None]) -> Result:
        """Ends at `deadline`, or once the default has been measured, whichever is later."""
        started = time.monotonic()
        (default,) = self._workshop.build([{}])
        shares = self._shares(default)
        trial_seconds = time.monotonic() - started
        end = deadline - _FINAL_SHARE * (deadline - started) - 1.5 * trial_seconds
        gains: list[Gain] = []
        base = default
        if default.choices.layers and time.monotonic() + 2 * trial_seconds < end:
            base = self._choose_algorithms(default, shares, gains)
            shares = shares if base is default else self._shares(base)
        kernels = {key: share for key, share in shares.items() if key not in base.choices.layers}
        leader = base
        while kernels and time.monotonic() + trial_seconds < end:
            before = time.monotonic()
            leader = self._step(base, leader, kernels)
            trial_seconds = time.monotonic() - before
            progress(self._trials)
        answers = self._best(base, kernels)
        for key, share in kernels.items():
            if key in answers:
                gains.append(_gain(base, base.choices.asked[key], answers, share, self._history))
        speedup = self._confirm(answers, deadline) if answers else 1.0
        return (
            Result(answers, speedup, self._trials, tuple(gains))
            if speedup > 1
            else Result({}, 1, self._trials, ())
        )

    @property
    def _history(self) -> list[Trial]:
        """What this device has measured. The same kernel on input of other shapes counts as another."""
        shapes = describe(self._feed)
        return [
            trial if trial.shapes == shapes else replace(trial, key=trial.key + trial.shapes)
            for trial in self._records.trials
            if trial.device == self._device.name
        ]

    def _best(self, base: Candidate, keys: Mapping[str, float]) -> Answers:
        history, asked = self._history, base.choices.asked
        found = {key: search.best(asked[key], history)[0] for key in keys}
        return {**base.choices.answers, **{key: a for key, a in found.items() if a != asked[key].default}}

    def _shares(self, candidate: Candidate) -> dict[str, float]:
        started = time.monotonic()
        (rounds,) = self._race({"default": candidate}, _RACE_SECONDS)
        self._patience = max(_MIN_PATIENCE, 10 * (time.monotonic() - started))
        whole = rounds[:, :-1].sum()
        shares = {
            key: float(candidate.times(key, rounds).sum() / (whole or 1)) for key in candidate.choices.asked
        }
        return {key: share for key, share in shares.items() if share}

    def _choose_algorithms(
        self, default: Candidate, shares: Mapping[str, float], gains: list[Gain]
    ) -> Candidate:
        """These change which kernels there are, so they come first. One trial tries the other of each."""
        questions = [default.choices.asked[key] for key in default.choices.layers if key in shares]
        flipped = {q.key: {name: 1 - value for name, value in q.default.items()} for q in questions}
        self._measure(
            default, {"candidate": self._workshop.build([flipped])[0]}, questions, 3 * _RACE_SECONDS
        )
        answers = self._best(default, {q.key: 0 for q in questions})
        gains += [
            _gain(default, q, answers, shares[q.key], self._history) for q in questions if q.key in answers
        ]
        return self._workshop.build([answers])[0] if answers else default

    def _step(self, base: Candidate, leader: Candidate, shares: Mapping[str, float]) -> Candidate:
        """Tries one batch, and gives the leader: a build of the best so far, which runs in every race."""
        asked, history = base.choices.asked, self._history
        batch = []
        for _ in range(self._batch):
            keys = search.focus(shares, history, _KERNELS_AT_ONCE, self._rng)
            batch.append(
                {
                    **base.choices.answers,
                    **{key: search.propose(asked[key], history, self._rng) for key in keys},
                }
            )
        if (
            self._trials % _LEADER_EVERY < self._batch
            and (best := self._best(base, shares)) != leader.choices.answers
        ):
            leader = self._workshop.build([best])[0]
        for candidate in self._workshop.build(batch):
            rivals = {"candidate": candidate} | ({} if leader is base else {"leader": leader})
            if not self._measure(base, rivals, [asked[key] for key in shares], _RACE_SECONDS):
                leader = base
        return leader

    def _measure(
        self, base: Candidate, rivals: dict[str, Candidate], questions: Sequence[Question], seconds: float
    ) -> bool:
        """Records each answer that differs from `base`. False if a rival trapped, hung or was wrong."""
        self._trials += 1
        ratios: dict[tuple[str, str], float] = {}
        try:
            usual, *others = self._race({"default": base, **rivals}, seconds)
        except WasmcError:
            self._loaded.clear()
            ratios = {("candidate", question.key): search.FAILED for question in questions}
            others = []
        for (slot, rival), rounds in zip(rivals.items(), others, strict=False):
            for question in questions:
                ours, theirs = rival.times(question.key, rounds), base.times(question.key, usual)
                if ours.all() and theirs.all():
                    ratios[slot, question.key] = float(np.median(ours / theirs))
        self._records.add(
            *(
                Trial(
                    self._device.name,
                    describe(self._feed),
                    q.key,
                    q.kind,
                    q.traits,
                    rival.answer(q),
                    round(ratios[slot, q.key], 4),
                )
                for slot, rival in rivals.items()
                for q in questions
                if (slot, q.key) in ratios and rival.answer(q) != base.answer(q)
            )
        )
        return bool(others)

    def _race(self, slots: Mapping[str, Candidate], seconds: float) -> list[Array]:
        self._load(slots)
        return self._device.race(list(slots), seconds)

    def _load(self, slots: Mapping[str, Candidate]) -> None:
        for slot, candidate in slots.items():
            if self._loaded.get(slot) is not candidate:
                outputs = self._device.load(slot, candidate.artifact, self._feed, self._patience)
                self._expected = self._expected or outputs
                if not self._agrees(self._expected, outputs):
                    raise VerificationError("a candidate gave other outputs than the default")
                self._loaded[slot] = candidate

    def _confirm(self, answers: Answers, deadline: float) -> float:
        """The speed-up of the whole model without clocks inside, or 1 unless it is beyond doubt."""
        slots = dict(
            zip(("default", "leader"), self._workshop.build([{}, answers], profile=False), strict=True)
        )
        try:
            self._load(slots)
            usual, tuned = self._race(slots, max(deadline - time.monotonic(), 0))
        except WasmcError:
            return 1.0
        speedups = (usual[:, -1] + _TICK) / (tuned[:, -1] + _TICK)
        lead = (speedups > 1).sum() - len(speedups) / 2
        speedup = float(np.median(speedups))
        return (
            speedup
            if lead >= _CONFIDENCE * np.sqrt(len(speedups)) / 2 and speedup > 1 + search.MIN_GAIN
            else 1.0
        )


def _gain(
    base: Candidate, question: Question, answers: Answers, share: float, trials: Sequence[Trial]
) -> Gain:
    step = base.artifact.interface.steps[base.steps_of(question.key)[0]]
    changed = (
        f"{name}={value}" for name, value in answers[question.key].items() if value != question.default[name]
    )
    return Gain(step.kernel, step.layer, share, 1 / search.best(question, trials)[1], " ".join(changed))
