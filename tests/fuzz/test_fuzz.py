"""A fixed set of random graphs, and proof that the comparison notices small faults."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.faults import RandomSchedules, find_fault, report, shrink
from tests.fuzz.graphs import random_case
from wasmc.base.functions import Fn
from wasmc.codegen.instructions import Instructions
from wasmc.compiler import THREADED_VARIANTS
from wasmc.passes import pipeline
from wasmc.passes.matching import is_fn


@pytest.mark.parametrize("seed", range(80))
def test_every_variant_agrees(seed):
    case = random_case(seed)
    if fault := find_fault(case):
        pytest.fail(report(seed, case, fault), pytrace=False)


@pytest.mark.parametrize("seed", range(80, 100))
def test_threads_and_random_schedules_agree(seed):
    case, variants = random_case(seed), [THREADED_VARIANTS[seed % 2]]
    if fault := find_fault(case, variants, RandomSchedules):
        pytest.fail(report(seed, case, fault, variants, RandomSchedules), pytrace=False)


def first_fault(operator):
    cases = (
        case for case in map(random_case, range(300)) if any(x.node.op_type == operator for x in case.inner)
    )
    return shrink(*next((case, fault) for case in cases if (fault := find_fault(case, ["scalar"]))))


def test_it_finds_a_rule_that_is_off_by_a_ten_thousandth(monkeypatch):
    def slightly_off(x, uses):
        return x * 1.0001 if is_fn(x, Fn.TANH) else None

    monkeypatch.setattr(pipeline, "widen_half", slightly_off)
    case, fault = first_fault("Tanh")
    assert fault.stage == "scalar"
    assert [x.node.op_type for x in case.inner] == ["Tanh"]


def test_it_finds_a_comparison_that_is_wrong_only_for_ties(monkeypatch):
    right = Instructions.apply

    def strict(code, fn, *operands):
        return right(code, Fn.LT if fn is Fn.LE and operands[0].dtype.is_float else fn, *operands)

    monkeypatch.setattr(Instructions, "apply", strict)
    case, _ = first_fault("LessOrEqual")
    assert [x.node.op_type for x in case.inner] == ["LessOrEqual"]


def test_a_long_run_resumes_and_remembers_a_crash(tmp_path):
    progress = tmp_path / "progress"
    progress.write_text("0 unfinished\n0 ok\n1 unfinished\n")
    command = [sys.executable, "-m", "tests.fuzz", "0", "3", "--in-turn", "--progress", progress]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "2 of 3 graphs agree.\n1 unfinished\n")
    assert progress.read_text().splitlines()[3:] == ["2 unfinished", "2 ok"]
