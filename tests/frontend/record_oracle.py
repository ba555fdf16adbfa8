"""Compares a converted model with the fitted object itself."""

import warnings
from functools import partial

import numpy as np

from wasmc.compiler import compile_graph
from wasmc.frontend.tabular.model import convert_model
from wasmc.graph.evaluator import evaluate
from wasmc.records.predictor import Predictor
from wasmc.runner.wasmtime_runner import WasmtimeRunner
from wasmc.verify.records import verify_predictors


def fitted(model, *data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(*data)


def predictor_of(converted, variant=None):
    """In NumPy, or compiled for one variant."""
    if variant is None:
        return Predictor(converted.schema, partial(evaluate, converted.graph))
    return Predictor(
        converted.schema, WasmtimeRunner(compile_graph(converted.graph, variants=(variant,))).run
    )


def assert_same(expected, actual, what=""):
    """Equal labels, and scores within 1e-5 of the largest."""
    if isinstance(expected, list):
        expected, actual = np.hstack(expected), np.hstack(actual)
    expected = np.asarray(expected.toarray() if hasattr(expected, "toarray") else expected)
    actual = np.asarray(actual)
    assert actual.shape == expected.shape, what
    if expected.dtype.kind == "f" or actual.dtype.kind == "f":
        expected = expected.astype(float)
        largest = abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=1e-5 * largest, err_msg=what)
    else:
        assert actual.tolist() == expected.tolist(), what


def check(model, data, variant=None, sample=True, ties=False):
    """Each method on `data`, and then on the hard rows of verification. Returns the predictor.

    With `ties`, generated rows on which the original's own answer is a matter of chance may differ.
    """
    converted = convert_model(model, data if sample else None)
    predictor = predictor_of(converted, variant)
    for method in converted.schema.methods:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = getattr(model, method.name)(data)
        assert_same(expected, predictor.call(method.name, data), method.name)
    answers = verify_predictors({"it": predictor}, converted, data if sample else None, 1e-5)
    assert answers.groups
    assert not answers.notes
    assert ties or not answers.excused
    return predictor
