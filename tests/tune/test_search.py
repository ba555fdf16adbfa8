"""The search, on a made-up kernel whose true times are known."""

import itertools

import numpy as np

from wasmc.base.choices import Choices
from wasmc.kernels.gemm import GemmSchedule
from wasmc.tune import search
from wasmc.tune.records import Trial


def question(key="kernel", rows=128):
    choices = Choices()
    choices.choose(key, GemmSchedule(), (rows, 384, 384))
    return choices.asked[key]


def true_time(answer):
    spills = 1 + 0.8 * (answer["rows"] > 6) + 0.05 * abs(answer["rows"] - 6)
    cache = 1 + 0.03 * abs(np.log2(answer["block_rows"] * answer["block_panels"] / 1152))
    return spills * cache * (1 + 0.2 / answer["unroll"]) * (1 + 0.04 * (answer["epilogue"] != 1))


def measure(asked, answer, rng):
    ratio = true_time(answer) / true_time(asked.default) * rng.lognormal(0, 0.01)
    return Trial("device", "", asked.key, asked.kind, asked.traits, answer, ratio)


def tuned(asked, count, rng, trials=()):
    trials = list(trials)
    for _ in range(count):
        trials.append(measure(asked, search.propose(asked, trials, rng), rng))
    return trials


def optimum(asked):
    answers = (
        dict(zip(asked.options, values, strict=True)) for values in itertools.product(*asked.options.values())
    )
    return min(map(true_time, answers))


def test_it_nears_the_optimum_and_beats_random_search():
    asked, ours, theirs = question(), [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        ours.append(true_time(search.best(asked, tuned(asked, 70, rng))[0]))
        draws = [{name: rng.choice(values) for name, values in asked.options.items()} for _ in range(70)]
        theirs.append(min(map(true_time, draws)))
    assert max(ours) <= 1.03 * optimum(asked)
    assert np.mean(ours) < np.mean(theirs)


def test_it_starts_warm_from_a_similar_kernel(rng):
    earlier, asked = tuned(question("other", rows=100), 50, rng), question()
    assert true_time(search.propose(asked, earlier, rng)) < 0.9 * true_time(asked.default)


def test_noise_alone_does_not_unseat_the_default(rng):
    asked, trials = question(), []
    for _ in range(40):
        answer = search.propose(asked, trials, rng)
        trials.append(
            Trial("device", "", asked.key, asked.kind, asked.traits, answer, rng.lognormal(0, 0.01))
        )
    assert search.best(asked, trials) == (asked.default, 1.0)


def test_effort_follows_the_share_of_the_run_time(rng):
    drawn = [search.focus({"big": 0.9, "small": 0.099, "nothing": 0.001}, [], 1, rng)[0] for _ in range(100)]
    assert drawn.count("big") > 75 and drawn.count("small") > 0 and "nothing" not in drawn
