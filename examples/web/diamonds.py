"""A pipeline from a diamond's description to its price."""

from __future__ import annotations

from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.zoo.tables import table

GRADES = {  # from worst to best
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": ["J", "I", "H", "G", "F", "E", "D"],
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}


def training_set() -> tuple[Any, Any]:
    diamonds = table("diamonds")
    return diamonds[["carat", *GRADES, "depth", "table"]], diamonds["price"]


def fit(rows: Any, prices: Any) -> Any:
    columns = make_column_transformer(
        ("passthrough", ["carat"]),
        (OrdinalEncoder(categories=list(GRADES.values())), list(GRADES)),
        (SimpleImputer(strategy="median"), ["depth", "table"]),
    )
    trees = HistGradientBoostingRegressor(
        loss="gamma",
        learning_rate=0.2,
        max_iter=80,
        monotonic_cst=[1, 1, 1, 1, 0, 0],  # a heavier or better stone never costs less
        random_state=0,
    )
    return make_pipeline(columns, trees).fit(rows, prices)
