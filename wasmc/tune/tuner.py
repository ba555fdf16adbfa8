"""The search over a whole model.

A trial is one build in which several kernels each try a new schedule. It takes turns with the leader, a build
of the best so far, on real data and with a clock around every kernel. So one trial measures them all, each
with the cache as the model leaves it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from wasmc.base.choices import Answers, Question
from wasmc.base.errors import WasmcError
from wasmc.tune.candidates import Candidate, Workshop
from wasmc.tune.records import FAILED, Records, Trial
from wasmc.tune.search import MIN_GAIN, Search
from wasmc.tune.track import Comparison, Track

_KERNELS_AT_ONCE = 24
_NEGLIGIBLE = 0.002  # of the run time
_RACE_SECONDS, _RACE_ROUNDS = 0.4, 2
_LEADER_EVERY = 2  # batches
_FINAL_SHARE, _FINAL_ROUNDS = 0.06, 7  # of the budget, for the race that confirms the result
_CONFIDENCE = 1.8  # standard deviations by which the tuned model must win more than half of the rounds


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
    gains: tuple[Gain, ...] = ()


class Tuner:
    """Improves on the answers in `settled`. The workshop builds `batch` candidates at a time."""

    def __init__(
        self, workshop: Workshop, track: Track, records: Records, settled: Answers, batch: int = 1
    ) -> None:
        self._workshop, self._track, self._records = workshop, track, records
        self._settled, self._batch = settled, batch
        self._rng = np.random.default_rng(len(records.trials))
        self._trials = 0
        self._run_seconds = 0.0

    def run(self, deadline: float, progress: Callable[[int], None]) -> Result:
        """Ends at `deadline`, or once the default has been measured, whichever is later."""
        started = time.monotonic()
        base = self._workshop.build(self._settled)
        self._track.load("leader", base)
        build_seconds = time.monotonic() - started
        shares = self._shares(base)
        final_race = max(_FINAL_SHARE * (deadline - started), 2 * _FINAL_ROUNDS * self._run_seconds)
        end = deadline - final_race - 1.5 * build_seconds  # the final builds find most kernels lowered

        gains: list[Gain] = []
        layers = {key: share for key, share in shares.items() if key in base.choices.layers}
        if layers and not self._workshop.threaded:  # all variants share the weights, and so the algorithms
            chosen = self._choose_algorithms(base, layers, end - build_seconds, progress)
            gains = self._gains(base, layers, chosen.choices.answers)
            base, shares = chosen, shares if chosen is base else self._shares(chosen)
        kernels = {key: share for key, share in shares.items() if key not in base.choices.layers}
        self._choose_schedules(base, kernels, end, build_seconds, progress)
        answers = self._best(base, kernels)
        gains += self._gains(base, kernels, answers)

        if answers != self._settled and (speedup := self._confirm(answers, deadline)) > 1:
            return Result(answers, speedup, self._trials, tuple(gains))
        return Result(self._settled, 1, self._trials)

    def _shares(self, candidate: Candidate) -> dict[str, float]:
        """The part of the run time that each question bears on, unless that is negligible."""
        (rounds,) = self._track.race(_RACE_SECONDS, 1, leader=candidate)
        self._run_seconds, whole = float(np.median(rounds[:, -1])), rounds[:, :-1].sum() or 1
        shares = {key: float(candidate.times(key, rounds).sum() / whole) for key in self._workshop.asked}
        return {key: share for key, share in shares.items() if share >= _NEGLIGIBLE}

    def _choose_algorithms(
        self, default: Candidate, shares: Mapping[str, float], end: float, progress: Callable[[int], None]
    ) -> Candidate:
        """These change which kernels there are, so they come first. A trial tries another for each layer."""
        alternatives = {key: _alternatives(self._workshop.asked[key]) for key in shares}
        seconds = 0.0
        for row in zip(*alternatives.values(), strict=True):
            if (before := time.monotonic()) + seconds < end:
                self._try(default, [dict(zip(alternatives, row, strict=True))], 3)
                seconds = time.monotonic() - before
                progress(self._trials)
        return self._promoted(default, self._best(default, shares))

    def _choose_schedules(
        self,
        base: Candidate,
        shares: Mapping[str, float],
        end: float,
        first_seconds: float,
        progress: Callable[[int], None],
    ) -> None:
        leader, asked, durations = base, self._workshop.asked, [first_seconds * self._batch]
        while shares and (before := time.monotonic()) + max(durations[-_LEADER_EVERY:]) < end:
            search = self._search(shares)
            if len(durations) % _LEADER_EVERY == 1:
                leader = self._promoted(leader, self._best(base, shares, search))
            batch = []
            for _ in range(self._batch):
                questions = [asked[key] for key in search.focus(shares, _KERNELS_AT_ONCE, self._rng)]
                batch.append({q.key: search.propose(q, leader.answer(q), self._rng) for q in questions})
            self._try(leader, batch, 1)
            durations.append(time.monotonic() - before)
            progress(self._trials)

    def _promoted(self, leader: Candidate, answers: Answers) -> Candidate:
        """The build of `answers`, or else the old leader. Schedules that passed apart might fail together."""
        if answers != leader.choices.answers:
            with suppress(WasmcError):
                successor = self._workshop.build(answers)
                self._track.load("leader", successor)
                return successor
        return leader

    def _try(self, leader: Candidate, batch: Sequence[Answers], length: int) -> None:
        """A trial for each set of changes to the leader. `length` multiplies the time of its race."""
        drafts = []
        for changes in batch:
            try:
                drafts.append((changes, self._workshop.start({**leader.choices.answers, **changes})))
            except WasmcError:  # such as weights that grow too large
                self._record(leader, changes, {})
        for changes, candidate in [(changes, self._workshop.finish(draft)) for changes, draft in drafts]:
            self._track.load("leader", leader)  # if this fails, the device is at fault
            try:
                ours, theirs = self._track.race(
                    _RACE_SECONDS * length, _RACE_ROUNDS * length, candidate=candidate, leader=leader
                )
            except WasmcError:
                self._record(leader, changes, {})
                continue
            times = {key: (candidate.times(key, ours), leader.times(key, theirs)) for key in changes}
            found = {key: Comparison.of(*pair) for key, pair in times.items() if np.all(pair)}
            self._record(leader, {key: changes[key] for key in found}, found)

    def _record(self, leader: Candidate, changes: Answers, found: Mapping[str, Comparison]) -> None:
        """A change without a comparison has failed."""
        self._trials += 1
        trials = []
        for key, answer in changes.items():
            question = self._workshop.asked[key]
            ratio, noise = (found[key].ratio, found[key].noise) if key in found else (FAILED, 0)
            place = (self._track.device.name, self._track.shapes, key, question.kind, question.traits)
            if answer != leader.answer(question):
                trials.append(
                    Trial(*place, answer, round(ratio, 4), leader.answer(question), round(noise, 4))
                )
        self._records.add(*trials)

    def _search(self, shares: Mapping[str, float]) -> Search:
        """On what this device has measured. The same kernel on input of other shapes counts as another."""
        asked, history = self._workshop.asked, []
        for trial in self._records.trials:
            if trial.device == self._track.device.name:
                known = trial.completed(asked[trial.key]) if trial.key in asked else trial
                elsewhere = trial.shapes != self._track.shapes
                history.append(replace(known, key=trial.key + trial.shapes) if elsewhere else known)
        return Search([asked[key] for key in shares], history)

    def _best(self, base: Candidate, shares: Mapping[str, float], search: Search | None = None) -> Answers:
        search, asked = search or self._search(shares), self._workshop.asked
        found = {key: search.best(asked[key])[0] for key in shares}
        return {**base.choices.answers, **{key: a for key, a in found.items() if a != asked[key].default}}

    def _gains(self, base: Candidate, shares: Mapping[str, float], answers: Answers) -> list[Gain]:
        search, gains = self._search(shares), []
        for key in (key for key in shares if key in answers):
            question, step = self._workshop.asked[key], base.artifact.interface.steps[base.steps_of(key)[0]]
            changed = " ".join(
                f"{name}={x}" for name, x in answers[key].items() if x != question.default[name]
            )
            gains.append(Gain(step.kernel, step.layer, shares[key], 1 / search.best(question)[1], changed))
        return gains

    def _confirm(self, answers: Answers, deadline: float) -> float:
        """The speed-up of the whole model, built as for a bundle, or 1 unless it is beyond doubt."""
        default, tuned = map(self._workshop.build_final, (self._settled, answers))
        self._track.load("leader", default)
        try:
            self._track.load("candidate", tuned)
            seconds = max(deadline - time.monotonic() - self._run_seconds, 0)
            ours, theirs = self._track.race(seconds, _FINAL_ROUNDS, candidate=tuned, leader=default)
        except WasmcError:
            return 1.0
        found = Comparison.of(ours[:, -1], theirs[:, -1])
        sure = found.wins - found.rounds / 2 >= _CONFIDENCE * math.sqrt(found.rounds) / 2
        return 1 / found.ratio if sure and found.ratio < 1 - MIN_GAIN else 1.0


def _alternatives(question: Question) -> list[dict[str, int]]:
    """Each answer that differs from the default in one knob."""
    cells = ((name, value) for name, values in question.options.items() for value in values)
    return [{**question.default, name: value} for name, value in cells if value != question.default[name]]
