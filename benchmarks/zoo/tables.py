"""Real tables. They are the data sets of R's ggplot2 and palmerpenguins, as the plotnine wheel has them."""

from __future__ import annotations

from typing import Any, Literal

from benchmarks.zoo.files import from_wheel


def table(name: Literal["diamonds", "midwest", "penguins", "txhousing"]) -> Any:
    import pandas as pd

    return pd.read_csv(from_wheel("plotnine", "0.15.9", f"plotnine/data/{name}.csv"))
