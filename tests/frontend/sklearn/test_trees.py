import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.frontend.tree_oracle import assert_agrees, classes, frame, numbers, predictor_of, with_neighbours
from wasmc.base.errors import InputError

FEW = {"n_estimators": 6}
AVERAGED = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeRegressor(),
    tree.ExtraTreeClassifier(),
    tree.ExtraTreeRegressor(max_leaf_nodes=20),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.RandomForestClassifier(**FEW, min_samples_leaf=3, class_weight="balanced"),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.ExtraTreesClassifier(**FEW),
    ensemble.ExtraTreesRegressor(**FEW),
]
WITH_MISSING = [
    *AVERAGED,
    ensemble.HistGradientBoostingClassifier(max_iter=6),
    *(
        ensemble.HistGradientBoostingRegressor(max_iter=6, loss=loss, quantile=0.3)
        for loss in ("squared_error", "absolute_error", "gamma", "poisson", "quantile")
    ),
    ensemble.IsolationForest(**FEW),
    ensemble.IsolationForest(**FEW, max_features=2, contamination=0.2),
    ensemble.IsolationForest(**FEW, max_samples=1),
    ensemble.RandomTreesEmbedding(**FEW),
    ensemble.RandomTreesEmbedding(**FEW, sparse_output=False),
]
WITHOUT_MISSING = [
    ensemble.GradientBoostingClassifier(**FEW, subsample=0.7),
    ensemble.GradientBoostingClassifier(**FEW, init="zero"),
    ensemble.GradientBoostingClassifier(**FEW, init=tree.DecisionTreeClassifier(max_depth=1)),
    ensemble.GradientBoostingRegressor(**FEW, loss="huber"),
    ensemble.GradientBoostingRegressor(n_estimators=40, n_iter_no_change=1, tol=0.1),
    ensemble.GradientBoostingRegressor(**FEW, init=tree.DecisionTreeRegressor(max_depth=2)),
    ensemble.AdaBoostClassifier(**FEW),
    ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(), **FEW),
    ensemble.AdaBoostClassifier(ensemble.RandomForestClassifier(2, max_depth=2), n_estimators=3),
    ensemble.AdaBoostRegressor(**FEW),
    ensemble.AdaBoostRegressor(LinearRegression(), **FEW),
]


def fitted(model, x, y, count=3):
    labels = np.array(["low", "high", "middle"])[classes(y, count)]
    return clone(model).set_params(random_state=0).fit(x, labels if is_classifier(model) else np.exp(y / 4))


@pytest.mark.parametrize("model", WITH_MISSING + WITHOUT_MISSING, ids=lambda model: type(model).__name__)
def test_on_and_beside_the_thresholds(model, rng):
    x, y = numbers(rng, missing=0.1 * (model in WITH_MISSING))
    for count in (2, 3) if is_classifier(model) else (0,):
        assert_agrees(fitted(model, x, y, count or 2), with_neighbours(x, rng))


@pytest.mark.parametrize("model", [AVERAGED[4], WITH_MISSING[9]], ids=["forest", "histogram"])
def test_nan_in_a_column_that_had_none(model, rng):
    assert_agrees(fitted(model, *numbers(rng)), numbers(rng, missing=0.3)[0])


@pytest.mark.parametrize("init", [None, LogisticRegression()])
def test_exponential_loss(init, rng):
    x, y = numbers(rng)
    model = ensemble.GradientBoostingClassifier(**FEW, loss="exponential", init=init)
    assert_agrees(fitted(model, x[:, ::3], y, 2), x[:, ::3], tolerance=1e-5)  # the init works in float32


def test_a_score_of_zero_is_each_library_s_own_tie():
    x, y = np.zeros((40, 1)), [0, 1] * 20
    for model, label in (
        (ensemble.GradientBoostingClassifier, 1),
        (ensemble.HistGradientBoostingClassifier, 0),
    ):
        tied = model().fit(x, y)
        assert predictor_of(tied).call("predict", x[:1]) == tied.predict(x[:1]) == [label]


def test_several_targets(rng):
    x, y = numbers(rng)
    assert_agrees(ensemble.RandomForestClassifier(4).fit(x, np.c_[classes(y, 2), classes(x[:, 0], 4) * 5]), x)
    assert_agrees(ensemble.ExtraTreesRegressor(4).fit(x, np.c_[y, -y, x[:, 0]]), x)


@pytest.mark.parametrize("model", [AVERAGED[4], WITHOUT_MISSING[0]], ids=["forest", "boosting"])
def test_sparse_input(model, rng):
    x = sparse.random(200, 30, 0.1, "csr", random_state=0)
    assert_agrees(fitted(model, x, x @ rng.normal(size=30)), x, sample=x)


def test_histogram_categories_by_name(rng):
    data, y = frame(rng)
    model = ensemble.HistGradientBoostingRegressor(max_iter=8).fit(data, y)
    unseen = data.assign(
        colour=pd.Categorical(["mauve", "red"] * 200), shop=pd.Categorical([6, 5, -1, 33] * 100)
    )
    assert_agrees(model, data)
    assert_agrees(model, unseen, sample=data)


@pytest.mark.parametrize(
    ("model", "value"), [(AVERAGED[4], np.inf), (AVERAGED[1], 1e39), (WITHOUT_MISSING[0], np.nan)]
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_refuses_what_the_original_refuses(model, value, rng):
    x, y = numbers(rng)
    model = fitted(model, x, y)
    x[7, 1] = value
    with pytest.raises(ValueError, match="Input X contains"):
        model.predict(x)
    with pytest.raises(InputError, match="row 7"):
        predictor_of(model).call("predict", x)


def test_histogram_boosting_accepts_infinity(rng):
    x, y = numbers(rng, missing=0.2)
    x[::7, 0], x[::5, 2] = np.inf, -np.inf
    assert_agrees(ensemble.HistGradientBoostingRegressor(max_iter=6).fit(x, y + 9 * np.isnan(x[:, 0])), x)
