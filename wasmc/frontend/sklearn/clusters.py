"""Clusterings that can place a new row."""

from __future__ import annotations

from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import ModelError
from wasmc.base.functions import Fn
from wasmc.frontend.sklearn.conventions import names
from wasmc.frontend.sklearn.distances import inner, squared_distances
from wasmc.frontend.tabular import Data, Labels, Prediction, Scope, converter
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def _nearest(x: Data, centres: Array) -> Tensor:
    """The norm of the row itself changes no order, and k-means leaves it out."""
    centres = centres.astype(np.float64)
    return ops.arg_reduce(Fn.MIN, ops.constant((centres**2).sum(1)) - 2 * inner(x, centres), 1)


def _apart(x: Data, centres: Array) -> Tensor:
    return ops.cast(ops.sqrt(squared_distances(x, centres)), x.dtype)


@converter(*names("KMeans MiniBatchKMeans MeanShift AffinityPropagation"))
def centres(model: Any, x: Data, scope: Scope) -> Prediction:
    found = getattr(model, "cluster_centers_", ())
    if not len(found):
        raise ModelError("it has no cluster centres")
    labels = Labels.at(_nearest(scope.checked(x), np.asarray(found)), np.arange(len(found)))
    return Prediction(labels, transform=_apart(x, np.asarray(found)))


@converter("sklearn.Birch")
def birch(model: Any, x: Data, scope: Scope) -> Prediction:
    classes, positions = np.unique(model.subcluster_labels_, return_inverse=True)
    nearest = _nearest(scope.checked(x), model.subcluster_centers_)
    labels = Labels.at(ops.lookup(ops.constant(positions, DType.I32), nearest), classes)
    return Prediction(labels, transform=_apart(x, model.subcluster_centers_))


@converter("sklearn.BisectingKMeans")
def bisecting(model: Any, x: Data, scope: Scope) -> Prediction:
    def label(node: Any) -> Tensor:
        if node.left is None:
            return ops.full((x.height,), int(node.label), DType.I32)
        halves = np.vstack([node.left.center, node.right.center]) + getattr(model, "_X_mean", 0)
        return ops.where(ops.equal(_nearest(x, halves), 0), label(node.left), label(node.right))

    scope.checked(x)
    labels = Labels.at(label(model._bisecting_tree), np.arange(len(model.cluster_centers_)))
    return Prediction(labels, transform=_apart(x, model.cluster_centers_))
