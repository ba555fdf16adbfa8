"""Seeded random pipelines over seeded random tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_selection import SelectPercentile
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import BernoulliNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tests.frontend.record_oracle import check, fitted

NUMERIC = [
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    lambda: preprocessing.QuantileTransformer(n_quantiles=20),
    lambda: make_pipeline(preprocessing.StandardScaler(), preprocessing.PowerTransformer()),
    lambda: preprocessing.KBinsDiscretizer(4, encode="onehot-dense"),
    lambda: preprocessing.SplineTransformer(n_knots=3),
    lambda: preprocessing.FunctionTransformer(np.abs),
]
CATEGORICAL = [
    preprocessing.OneHotEncoder,
    lambda: preprocessing.OneHotEncoder(handle_unknown="ignore", drop="first"),
    lambda: preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=8),
    lambda: preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    ),
    lambda: preprocessing.TargetEncoder(target_type="continuous"),
]
MIDDLE = [
    lambda: "passthrough",
    lambda: SelectPercentile(percentile=60),
    lambda: FeatureUnion(
        [("all", "passthrough"), ("svd", TruncatedSVD(2))], transformer_weights={"svd": 0.5}
    ),
]
FINAL = [
    lambda: linear_model.LogisticRegression(max_iter=20),
    linear_model.Ridge,
    BernoulliNB,
    SVC,
    lambda: MLPClassifier((4,), max_iter=5, random_state=0),
    lambda: DecisionTreeClassifier(random_state=0),
    lambda: ensemble.ExtraTreesClassifier(4, random_state=0),
    lambda: ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
]


def random_table(rng, count):
    def holed(values):
        return pd.Series(values).mask(rng.random(count) < rng.choice([0, 0.15]))

    numeric = [
        lambda: holed(rng.normal(size=count) * 10.0 ** rng.integers(-2, 3)),
        lambda: holed(rng.normal(size=count).round(1)).astype(np.float32),
        lambda: rng.integers(-5, 50, size=count),
    ]
    categorical = [
        lambda: holed(rng.choice(["a", "B", "ç", "__proto__", "1"], count, p=[0.4, 0.3, 0.2, 0.05, 0.05])),
        lambda: holed(rng.choice(["low", "high"], count)).astype("category"),
        lambda: rng.integers(4, size=count) * 10,
    ]
    columns = {f"n{i}": rng.choice(numeric)() for i in range(rng.integers(3, 6))}
    columns |= {f"c{i}": rng.choice(categorical)() for i in range(rng.integers(1, 4))}
    return pd.DataFrame(columns)[rng.permutation(list(columns))]


def random_pipeline(rng, frame):
    numeric, categorical = ([name for name in frame if name[0] == kind] for kind in "nc")
    branches = []
    for i, names in enumerate([numeric[:2], numeric[rng.integers(1, 3) :]]):
        imputer = SimpleImputer(
            strategy=rng.choice(["mean", "median", "constant"]), add_indicator=rng.random() < 0.3
        )
        steps = [rng.choice(NUMERIC)() for _ in range(rng.integers(3))]
        branches.append((f"numbers{i}", make_pipeline(imputer, *steps), names))
    imputers = [SimpleImputer(strategy="most_frequent")] * int(rng.integers(2))
    branches.append(("categories", make_pipeline(*imputers, rng.choice(CATEGORICAL)()), categorical))
    columns = ColumnTransformer(branches, sparse_threshold=rng.choice([0.0, 1.0]))
    return make_pipeline(columns, rng.choice(MIDDLE)(), rng.choice(FINAL)())


def run(seed, variant):
    rng = np.random.default_rng(seed)
    frame = random_table(rng, 90)
    model = fitted(random_pipeline(rng, frame), frame, rng.integers(rng.integers(2, 4), size=len(frame)))
    check(model, frame, variant, ties=True)


@pytest.mark.parametrize("seed", [*range(16), 50])
def test_a_random_pipeline_matches(seed):
    run(seed, ("relaxed", None, "scalar", None)[seed % 4])


@pytest.mark.large
@pytest.mark.parametrize("seed", range(16, 300))
def test_many_more(seed):
    run(seed, "relaxed")
