"""Decides what to measure next, and what is best so far."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from wasmc.base.choices import Answer, Question
from wasmc.tune.cost_model import CostModel
from wasmc.tune.records import Trial

MIN_GAIN = 0.015
"""Less than this cannot be told from noise, so the default stays."""

FAILED = 1000.0
"""The ratio of a candidate that trapped, hung or was wrong."""

_RANDOM_CANDIDATES = 200
_DARING = 1.0  # standard deviations of benefit of the doubt
_RECENT = 6
_NEGLIGIBLE = 0.004  # of the run time


def best(question: Question, trials: Sequence[Trial]) -> tuple[Answer, float]:
    """The measured answer that the model trusts most, and its expected ratio."""
    tried = [
        trial.answer for trial in trials if trial.key == question.key and _is_valid(trial.answer, question)
    ]
    if not tried:
        return question.default, 1.0
    mean, deviation = CostModel(question, trials).predict(tried)
    position = int(np.argmin(mean + deviation))
    if math.exp(mean[position] + deviation[position]) >= 1 - MIN_GAIN:
        return question.default, 1.0
    return tried[position], math.exp(mean[position])


def propose(question: Question, trials: Sequence[Trial], rng: np.random.Generator) -> Answer:
    """The most promising of random answers, the neighbours of the best, and what won on other kernels."""
    leader = best(question, trials)[0]
    draws = {name: rng.choice(values, _RANDOM_CANDIDATES) for name, values in question.options.items()}
    candidates: list[Answer] = [
        {name: int(draws[name][i]) for name in draws} for i in range(_RANDOM_CANDIDATES)
    ]
    candidates += [{**leader, name: value} for name, values in question.options.items() for value in values]
    winners = sorted((t for t in trials if _is_valid(t.answer, question)), key=lambda trial: trial.ratio)
    candidates += [trial.answer for trial in winners[:20]]
    failed = [trial.answer for trial in trials if trial.key == question.key and trial.ratio == FAILED]
    candidates = [answer for answer in candidates if answer != question.default and answer not in failed]
    if not candidates:
        return question.default
    mean, deviation = CostModel(question, trials).predict(candidates)
    return candidates[int(np.argmin(mean - _DARING * deviation))]


def focus(
    shares: Mapping[str, float], trials: Sequence[Trial], count: int, rng: np.random.Generator
) -> list[str]:
    """Up to `count` kernels to vary at once, drawn by their share of the run time and their recent gains."""
    weights = {}
    for key, share in shares.items():
        ratios = [trial.ratio for trial in trials if trial.key == key]
        gained = min([1.0, *ratios[:-_RECENT]]) - min([1.0, *ratios])
        if share >= _NEGLIGIBLE:
            weights[key] = share * (gained + 0.1 / (1 + len(ratios) / _RECENT))
    if len(weights) <= count:
        return list(weights)
    chances = np.array(list(weights.values()))
    return [str(key) for key in rng.choice(list(weights), count, replace=False, p=chances / chances.sum())]


def _is_valid(answer: Answer, question: Question) -> bool:
    options = question.options
    return answer.keys() == options.keys() and all(value in options[name] for name, value in answer.items())
