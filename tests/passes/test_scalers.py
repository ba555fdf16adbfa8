import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from wasmc.base.errors import InputError
from wasmc.base.functions import Fn
from wasmc.frontend.tabular.model import convert_model
from wasmc.graph.evaluator import evaluate
from wasmc.passes.pipeline import simplified


def optimized(x, *steps):
    """The graph, after a check of its answers, and its arithmetic on more than one column."""
    model = make_pipeline(*steps).fit(x, (x - x.mean(0)).sum(1))
    graph = simplified(convert_model(model, x).graph)
    expected = model.predict(x)
    np.testing.assert_allclose(evaluate(graph, {"records": x})["predict"], expected, atol=1e-12, rtol=0)
    wide = [node for node in graph.nodes if node.outputs and node.outputs[0].shape[1:] not in ((), (1,))]
    return graph, {getattr(node.op, "fn", None) for node in wide} & {Fn.ADD, Fn.SUB, Fn.MUL, Fn.DIV}


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        MinMaxScaler(),
        make_column_transformer((StandardScaler(), [0, 1]), (MinMaxScaler(), [2, 3])),
    ],
)
def test_a_scaler_folds_into_a_linear_model(rng, scaler):
    assert optimized(rng.normal(3, 2, (50, 4)), scaler, Ridge())[1] == set()


def test_the_mean_of_timestamps_is_still_subtracted_first(rng):
    assert optimized(rng.normal(1.7e9, 2, (50, 4)), StandardScaler(), Ridge())[1] == {Fn.SUB}


def test_a_scaler_before_trees_stays(rng):
    assert optimized(rng.normal(3, 2, (50, 4)), StandardScaler(), DecisionTreeRegressor())[1] == {
        Fn.SUB,
        Fn.DIV,
    }


@pytest.mark.parametrize("value", [np.nan, 1e308])
def test_what_the_linear_model_refused_is_still_refused(rng, value):
    graph, _ = optimized(rng.normal(0, 0.01, (50, 2)), StandardScaler(), Ridge())
    with pytest.raises(InputError, match="row 1"):
        evaluate(graph, {"records": np.array([[1e300, 0], [0, value]])})
