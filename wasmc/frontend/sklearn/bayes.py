"""Models of each class's or component's density: naive Bayes, discriminant analysis and mixtures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.functions import Fn
from wasmc.frontend.sklearn.conventions import names
from wasmc.frontend.sklearn.distances import differences, distances
from wasmc.frontend.sklearn.linear import logistic
from wasmc.frontend.sklearn.numerics import affine, in_place, inliers, log_sum_exp
from wasmc.frontend.sklearn.scalers import binarized
from wasmc.frontend.tabular import Data, Labels, Prediction, Scope, Sparse, Table, converter
from wasmc.frontend.tabular.matrices import column, wide
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def _posterior(log_joint: Tensor, classes: Array) -> Prediction:
    return Prediction(Labels.of_largest(log_joint, classes), ops.softmax(log_joint))


def _rounded_posterior(log_joint: Tensor, classes: Array, x: Data, means: Array) -> Prediction:
    """In float32 the logarithm of the evidence is so coarse that the probabilities may not sum to 1."""
    log_joint = ops.cast(log_joint, DType.of(np.result_type(x.dtype.numpy, means)))
    evidence = log_sum_exp(log_joint)
    probabilities = ops.exp(log_joint - ops.unsqueeze(evidence, 1))
    return Prediction(Labels.of_largest(log_joint, classes), probabilities, score_samples=evidence)


def _with_decision(log_joint: Tensor, classes: Array) -> Prediction:
    decision = column(log_joint, 1) - column(log_joint, 0) if len(classes) == 2 else log_joint
    return replace(_posterior(log_joint, classes), decision_function=decision)


def _log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values), np.float64)


def _scaled_squares(x: Data, means: Array, variances: Array) -> Tensor:
    gaps = differences(x, means)
    return ops.reduce_sum(gaps * gaps / ops.constant(variances.T, DType.F64), 1)


def _whitened_squares(x: Data, means: Array, whiteners: Sequence[Array]) -> Tensor:
    """`|(x - means[k]) @ whiteners[k]|²` for each `k`."""
    padded = np.zeros((len(means), x.width, max(own.shape[1] for own in whiteners)))
    for target, own in zip(padded, whiteners, strict=True):
        target[:, : own.shape[1]] = own
    centred = ops.unsqueeze(x.dense(DType.F64), 0) - ops.constant(means[:, None], DType.F64)
    white = ops.matmul(centred, ops.constant(padded))
    return ops.transpose(ops.reduce_sum(white * white, 2), (1, 0))


@converter("sklearn.GaussianNB")
def gaussian(model: Any, x: Data, scope: Scope) -> Prediction:
    squares = _scaled_squares(scope.checked(x), model.theta_, model.var_)
    likelihood = ops.constant(-0.5 * np.log(2 * np.pi * model.var_).sum(1), DType.F64) - 0.5 * squares
    log_joint = ops.constant(_log(model.class_prior_)) + likelihood
    return _rounded_posterior(log_joint, model.classes_, x, model.theta_)


@converter("sklearn.MultinomialNB")
def multinomial(model: Any, x: Data, scope: Scope) -> Prediction:
    log_joint = affine(scope.checked(x), model.feature_log_prob_.T, model.class_log_prior_)
    return _posterior(log_joint, model.classes_)


@converter("sklearn.ComplementNB")
def complement(model: Any, x: Data, scope: Scope) -> Prediction:
    return _posterior(affine(scope.checked(x), model.feature_log_prob_.T), model.classes_)


@converter("sklearn.BernoulliNB")
def bernoulli(model: Any, x: Data, scope: Scope) -> Prediction:
    x = scope.checked(x) if model.binarize is None else binarized(scope.checked(x), model.binarize)
    absent = _log(1 - np.exp(model.feature_log_prob_))
    log_joint = affine(x, (model.feature_log_prob_ - absent).T, model.class_log_prior_ + absent.sum(1))
    return _posterior(log_joint, model.classes_)


@converter("sklearn.CategoricalNB")
def categorical(model: Any, x: Data, scope: Scope) -> Prediction:
    counts = np.array([table.shape[1] for table in model.feature_log_prob_])
    codes = ops.cast(scope.checked(x).dense(), DType.I32)
    known = (codes >= 0) & (codes < ops.constant(counts, DType.I32))
    scope.require(known, "was not fitted on this category")
    positions = ops.where(known, codes, 0) + ops.constant(np.cumsum(counts) - counts, DType.I32)
    terms = ops.lookup(ops.constant(np.hstack(model.feature_log_prob_).T), positions)
    return _posterior(ops.reduce_sum(terms, 1) + ops.constant(model.class_log_prior_), model.classes_)


@converter("sklearn.LinearDiscriminantAnalysis")
def linear_discriminant(model: Any, x: Data, scope: Scope) -> Prediction:
    prediction = logistic(model, x, scope)
    if model.solver == "lsqr":
        return prediction
    centred = in_place(Fn.SUB, x.dense(), model.xbar_) if model.solver == "svd" else x
    return replace(prediction, transform=affine(centred, model.scalings_[:, : model._max_components]))


@converter("sklearn.QuadraticDiscriminantAnalysis")
def quadratic_discriminant(model: Any, x: Data, scope: Scope) -> Prediction:
    whiteners = [turn * scale**-0.5 for turn, scale in zip(model.rotations_, model.scalings_, strict=True)]
    squares = _whitened_squares(scope.checked(x), model.means_, whiteners)
    volumes = ops.constant([_log(scale).sum() for scale in model.scalings_])
    return _with_decision(-0.5 * (squares + volumes) + ops.constant(_log(model.priors_)), model.classes_)


@converter("sklearn.NearestCentroid")
def nearest_centroid(model: Any, x: Data, scope: Scope) -> Prediction:
    spread = np.where(model.within_class_std_dev_ != 0, model.within_class_std_dev_, 1).astype(np.float64)
    x = scope.checked(x)
    if isinstance(x, Sparse):
        scaled: Data = x.with_values(wide(x.values) / x.of_column(spread))
    else:
        scaled = Table.of(x.dense(DType.F64) / ops.constant(spread))
    apart = distances(scaled, model.centroids_ / spread, model.metric)
    prediction = _with_decision(ops.constant(2 * _log(model.class_prior_)) - apart * apart, model.classes_)
    if not np.isclose(model.class_prior_, 1 / len(model.classes_)).all():
        return prediction
    nearest = ops.arg_reduce(Fn.MIN, distances(x, model.centroids_, model.metric), 1)
    return replace(prediction, predict=Labels.at(nearest, model.classes_))


@converter(*names("GaussianMixture BayesianGaussianMixture"))
def mixture(model: Any, x: Data, scope: Scope) -> Prediction:
    means, roots = model.means_, model.precisions_cholesky_
    if model.covariance_type in ("full", "tied"):
        whiteners = list(np.broadcast_to(roots, (len(means), x.width, x.width)))
        squares = _whitened_squares(scope.checked(x), means, whiteners)
    else:
        squares = _scaled_squares(scope.checked(x), means, roots.reshape(len(means), -1) ** -2.0)
    peaks = np.diag(model._estimate_weighted_log_prob(means.astype(np.float64)))
    log_joint = ops.constant(peaks, DType.F64) - 0.5 * squares
    return _rounded_posterior(log_joint, np.arange(len(means)), x, means)


@converter("sklearn.EllipticEnvelope")
def envelope(model: Any, x: Data, scope: Scope) -> Prediction:
    centred = scope.checked(x).dense(DType.F64) - ops.constant(model.location_, DType.F64)
    scores = -ops.reduce_sum(affine(centred, model.get_precision()) * centred, 1)
    decision = scores - float(model.offset_)
    return inliers(decision, scores, decision >= 0)
