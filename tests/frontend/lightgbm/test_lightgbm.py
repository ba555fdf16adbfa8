import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.frontend.tree_oracle import assert_agrees, classes, frame, numbers, predictor_of, with_neighbours
from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.frontend.lightgbm.document import ZERO
from wasmc.frontend.lightgbm.saved import load

SMALL = {"n_estimators": 6, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}


def train(x, y, **parameters):
    return lgb.train(SMALL | parameters, lgb.Dataset(x, y, group=[20] * (len(y) // 20)))


def hard_rows(x, rng):
    edges = [0, -0.0, ZERO, -ZERO, ZERO * 1.01, -ZERO * 1.01, 1e-300, np.nan, np.inf, -np.inf, 1]
    return np.vstack([with_neighbours(x, rng), rng.choice(edges, x.shape)])


@pytest.mark.parametrize(
    "objective",
    [
        *("regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
        *("binary", "cross_entropy", "cross_entropy_lambda", "multiclass", "multiclassova"),
        *("lambdarank", "rank_xendcg"),
    ],
)
def test_objectives(objective, rng):
    x, y = numbers(rng, missing=0.1)
    count = 3 if objective.startswith("multi") else 1
    target = classes(y, max(count, 2)) if count > 1 or objective == "binary" or "rank" in objective else None
    target = 1 / (1 + np.exp(y)) if target is None else target
    model = train(x, target, objective=objective, num_class=count, sigmoid=0.7, reg_sqrt=True)
    assert_agrees(model, hard_rows(x, rng))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"boosting_type": "dart", "drop_rate": 0.5},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"min_split_gain": 1e9},
    ],
    ids=str,
)
def test_classifiers(options, count, rng):
    x, y = numbers(rng)
    x[::5, 0] = np.nan
    model = lgb.LGBMClassifier(**SMALL | options).fit(x, np.array(["b", "a", "c"])[classes(y, count)])
    assert assert_agrees(model, hard_rows(x, rng))[:2] == ["predict", "predict_proba"]


def test_linear_leaves(rng):
    x, y = numbers(rng, 400, missing=0.05)
    assert_agrees(train(x, y, linear_tree=True, num_leaves=6), with_neighbours(x, rng))
    assert_agrees(train(x, y, linear_tree=True, min_split_gain=1e9), x)


def test_sums_are_the_same_to_the_bit(rng):
    x, y = numbers(rng)
    assert_agrees(train(x, y, n_estimators=50), x, tolerance=0)


def test_a_column_whose_splits_differ_in_what_is_missing(rng):
    x, y = numbers(rng, missing=0.1)
    model = lgb.train(SMALL | {"zero_as_missing": True}, lgb.Dataset(x, -y), init_model=train(x, y))
    assert_agrees(model, hard_rows(x, rng), tolerance=0)


def test_custom_objective_and_ranker(rng):
    x, y = numbers(rng)
    model = lgb.LGBMRegressor(**SMALL, objective=lambda true, found: (found - true, np.ones_like(true)))
    assert_agrees(model.fit(x, y), x)
    assert_agrees(lgb.LGBMRanker(**SMALL).fit(x, classes(y, 3), group=[20] * 10), x)


def test_early_stopping(rng):
    (x, y), held = numbers(rng), lgb.Dataset(*numbers(rng))
    stop = [lgb.early_stopping(3, verbose=False)]
    options = SMALL | {"n_estimators": 99, "learning_rate": 0.8}
    model = lgb.train(
        options, lgb.Dataset(x, y), valid_sets=[held], callbacks=stop, keep_training_booster=True
    )
    assert model.best_iteration < model.current_iteration()
    assert_agrees(model, x, tolerance=0)


def test_sparse_and_float32_input(rng):
    x = sparse.random(300, 20, 0.2, "csr", random_state=0)
    model = train(x, x @ rng.normal(size=20))
    assert_agrees(model, x, sample=x, tolerance=0)
    assert_agrees(model, x.toarray().astype(np.float32), sample=np.zeros((1, 20), np.float32), tolerance=0)


def test_categories_by_name(rng, tmp_path):
    data, y = frame(rng, words=("zinc", "écru", "東京", "red"))
    model = lgb.LGBMRegressor(**SMALL, min_data_per_group=5).fit(data, y)
    unseen = data.assign(colour=pd.Categorical(["mauve", "red"] * 200), shop=pd.Categorical([6, 5] * 200))
    model.booster_.save_model(tmp_path / "model.txt")
    for source in model, load(tmp_path / "model.txt"):
        assert_agrees(source, data, tolerance=0)
        assert_agrees(source, unseen, tolerance=0)


def test_ordered_categories_and_spaces_need_the_sample(rng):
    data, y = frame(rng)
    data = data.assign(colour=data["colour"].cat.as_ordered()).rename(columns={"size": "shoe size"})
    model = lgb.LGBMRegressor(**SMALL).fit(data, y)
    assert_agrees(model, data, sample=data, tolerance=0)
    with pytest.raises(UnsupportedError, match="2 pandas category columns"):
        predictor_of(model)


def test_categories_as_codes(rng):
    x, y = numbers(rng, 600, missing=0.1)
    x[:, 3] = rng.choice([0, 1, 2, 31, 32, 700], len(x))
    model = lgb.LGBMRegressor(**SMALL, min_data_per_group=5).fit(x, y + x[:, 3] % 3, categorical_feature=[3])
    x[:200, 3] = np.resize([-1, -0.5, 0.5, 2.9, 40, 1e12, np.nan, np.inf], 200)
    assert_agrees(model, x, tolerance=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows(encoding, rng, tmp_path):
    x, y = numbers(rng)
    (tmp_path / "model.txt").write_text(train(x, y).model_to_string(), encoding, newline="\r\n")
    assert_agrees(load(tmp_path / "model.txt"), x, tolerance=0)


def test_damaged_files(rng, tmp_path):
    text = train(*frame(rng)).model_to_string()
    cuts = [*range(10, len(text), len(text) // 17), len(text) - 9]
    changes = [
        ("left_child=1", "left_child=0"),
        ("\nthreshold=", "\nthreshold=x"),
        ("\nleaf_value", "\nleaf"),
    ]
    changes += [("split_feature=", "split_feature=1"), ("right_child=", "right_child=1 ")]
    for damaged in [*(text[:length] for length in cuts), *(text.replace(*change) for change in changes)]:
        (tmp_path / "model.txt").write_text(damaged)
        with pytest.raises(ModelError):
            predictor_of(load(tmp_path / "model.txt"))


def test_unfitted():
    with pytest.raises(ModelError, match="not fitted"):
        predictor_of(lgb.LGBMClassifier())
