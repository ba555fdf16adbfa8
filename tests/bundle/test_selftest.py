from tests.bundle.affine import affine
from wasmc.bundle import selftest
from wasmc.codegen.artifact import Artifact


def test_the_test_shrinks_to_fit_its_budget_or_is_left_out(monkeypatch):
    def rows_tested(budget):
        monkeypatch.setattr(selftest, "MAX_INSTRUCTIONS", budget)
        test = selftest.known_answer(affine())
        return test and test.arguments[0][0][1][0]

    assert [rows_tested(budget) for budget in (10_000, 400, 10)] == [5, 1, None]


def test_there_is_no_test_without_an_accepted_input():
    assert selftest.known_answer(affine(rows=1)) is None  # the pattern holds the id 1


def test_there_is_no_test_without_a_fallback():
    whole = affine()
    only_simd = Artifact(whole.interface, {"simd": whole.modules["simd"]}, whole.weights)
    assert selftest.known_answer(only_simd) is None
