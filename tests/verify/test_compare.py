import numpy as np
import pytest

from wasmc.verify.compare import difference

NAN, INF = np.nan, np.inf


def error(expected, actual, dtype=np.float32, nearby=()):
    arrays = [np.array(x, dtype) for x in (expected, actual, *nearby)]
    return difference(arrays[0], arrays[1], 1e-3, arrays[2:]).error


@pytest.mark.parametrize(
    ("expected", "actual", "share"),
    [
        ([1, -8], [1, -8], 0),
        ([1, -8], [2, -8], 1 / 8),
        (4, 5, 1 / 4),
        ([NAN, INF, -INF, 2], [NAN, INF, -INF, 3], 1 / 2),
        ([1, 2], [1, NAN], INF),
        ([1, NAN], [1, 2], INF),
        ([1, 2], [1, INF], INF),
        ([1, INF], [1, 3e38], INF),
        ([1, INF], [1, -INF], INF),
        ([1, INF], [1, NAN], INF),
        ([0, 0], [0, 1e-4], INF),
        ([1e-4, 0], [0, 0], 1),
        ([[1, 2]], [1, 2], INF),
        ([1, 1], [1], INF),
        ([[], []], [[]], INF),
    ],
)
def test_floats(expected, actual, share):
    assert error(expected, actual) == pytest.approx(share)


def test_integers_must_be_equal_beyond_the_precision_of_floats():
    assert error([2**60], [2**60 + 1], np.int64) == INF
    assert error([2**60], [2**60], np.int64) == 0
    assert error([True], [False], bool) == INF


def test_a_float_is_no_integer():
    assert difference(np.array([1]), np.array([1.0]), 1e-3).error == INF


@pytest.mark.parametrize(("expected", "actual"), [([0, 0], [0, 0]), ([0], [1e-7]), ([NAN], [NAN]), ([], [])])
def test_agreement_on_nothing_is_no_evidence(expected, actual):
    found = difference(np.float32(expected), np.float32(actual), 1e-3)
    assert (found.error, found.telling) == (0, False)


def test_small_values_that_agree_are_evidence():
    found = difference(np.float32([1e-12]), np.float32([1.0001e-12]), 1e-3)
    assert found.telling
    assert found.error == pytest.approx(1e-4, rel=0.01)


def test_float16_gets_no_wider_floor_than_float32():
    assert error([0], [1e-3], np.float16) == INF


def test_only_what_the_original_gives_nearby_is_excused():
    assert error([3, 1], [7, 1], np.int64, nearby=[[7, 1]]) == 0
    assert error([3, 1], [5, 1], np.int64, nearby=[[7, 1]]) == INF
    assert error([3, 1], [5, 1], nearby=[[7, 1]]) == 0
    assert error([3, 1], [5, 4], nearby=[[7, 1]]) == 1
    assert error([3, 1], [INF, 1], nearby=[[NAN, 1]]) == INF


def test_the_detail_names_the_worst_place():
    found = difference(np.float32([[1, 2], [3, 4]]), np.float32([[1.5, 2], [9, 4]]), 1e-3)
    assert found.detail == "is 9 at [1, 0], and should be 3"
