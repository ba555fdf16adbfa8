"""Predicts how fast a schedule is from those measured, with a Gaussian process.

It learns the logarithm of the time relative to the default. Most knobs act nearly on their own, so the prior
is a sum over knobs, plus a smaller term for how they interact. Other kernels count by how alike
their sizes are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wasmc.base.choices import Answer, Question
from wasmc.base.dtypes import Array
from wasmc.tune.records import Trial

_MEMORY = 300  # trials; solving takes the cube of this
_NOISE, _EACH_KNOB, _TOGETHER = 0.015, 0.06, 0.04  # standard deviations
_KNOB_REACH = 1.5  # in options
_TRAIT_REACH = 2.0  # in doublings of a size
_KINSHIP = 0.8  # the most that another kernel can have in common with this one
_WORST = 1.3  # how much slower a bad schedule is does not matter, and would drown the small differences


class CostModel:
    def __init__(self, question: Question, trials: Sequence[Trial]) -> None:
        self._question = question
        own = Trial("", "", question.key, question.kind, question.traits, question.default, 1.0)
        usable = [
            trial
            for trial in reversed(trials)
            if (trial.kind, len(trial.traits), trial.answer.keys())
            == (own.kind, len(own.traits), own.answer.keys())
            and trial.ratio > 0
        ]
        usable.sort(key=lambda trial: (trial.key != own.key, math.dist(trial.traits, own.traits)))
        known = [own] * 4 + usable[:_MEMORY]  # the default's ratio is 1 by definition
        self._places = self._place([trial.answer for trial in known])
        traits = np.array([trial.traits for trial in known]).reshape(len(known), -1)
        keys = np.array([trial.key for trial in known])
        near = np.exp(-np.square(traits[:, None] - traits).sum(-1) / (2 * _TRAIT_REACH**2))
        kinship = _KINSHIP * near + (1 - _KINSHIP) * (keys[:, None] == keys)
        self._kinship = kinship[0]
        covariance = _covariance(self._places, self._places) * kinship + _NOISE**2 * np.eye(len(known))
        self._inverse = np.linalg.inv(covariance)
        self._weights = self._inverse @ np.log([min(trial.ratio, _WORST) for trial in known])

    def predict(self, answers: Sequence[Answer]) -> tuple[Array, Array]:
        """The expected logarithm of each ratio, and its standard deviation."""
        places = self._place(answers)
        shared = _covariance(places, self._places) * self._kinship
        prior = _covariance(places[:1], places[:1])[0, 0]
        variance = prior - (shared @ self._inverse * shared).sum(axis=1)
        return shared @ self._weights, np.sqrt(np.maximum(variance, 0))

    def _place(self, answers: Sequence[Answer]) -> Array:
        """Each value as its position among the options."""
        options = self._question.options.items()
        columns = [
            np.interp([a[name] for a in answers], values, range(len(values))) for name, values in options
        ]
        return np.stack(columns, axis=1)


def _covariance(a: Array, b: Array) -> Array:
    distances = np.abs(a[:, None] - b) / _KNOB_REACH
    each = np.exp(-distances).sum(-1)
    return np.asarray(_EACH_KNOB**2 * each + _TOGETHER**2 * np.exp(-distances.sum(-1) / 2))
