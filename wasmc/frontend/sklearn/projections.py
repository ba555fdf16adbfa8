"""Decompositions, random projections and kernel approximations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import UnsupportedError
from wasmc.base.functions import Fn
from wasmc.frontend.sklearn.conventions import names
from wasmc.frontend.sklearn.distances import inner, kernel
from wasmc.frontend.sklearn.numerics import affine, in_place
from wasmc.frontend.tabular import Data, Prediction, Scope, Sparse, converter
from wasmc.frontend.tabular.matrices import raveled
from wasmc.graph import ops
from wasmc.graph.core import Tensor


@converter(*names("PCA IncrementalPCA"))
def principal_components(model: Any, x: Data, scope: Scope) -> Prediction:
    x = scope.checked(x)
    result = in_place(Fn.SUB, affine(x, model.components_.T), model.mean_[None] @ model.components_.T)
    if model.whiten:
        scale = np.sqrt(model.explained_variance_)
        result = in_place(Fn.DIV, result, np.maximum(scale, np.finfo(scale.dtype).eps))
    return Prediction(transform=result)


@converter(*names("TruncatedSVD GaussianRandomProjection NeighborhoodComponentsAnalysis"))
def components(model: Any, x: Data, scope: Scope) -> Tensor:
    return affine(scope.checked(x), model.components_.T)


@converter("sklearn.SparseRandomProjection")
def sparse_projection(model: Any, x: Data, scope: Scope) -> Data | Tensor:
    result = ops.cast(inner(scope.checked(x), model.components_), x.dtype)
    return Sparse.from_dense(result) if isinstance(x, Sparse) and not model.dense_output else result


def _centred(x: Data, mean: Array, scope: Scope) -> Tensor:
    return in_place(Fn.SUB, scope.checked(x).dense(), mean)


@converter("sklearn.FastICA")
def independent_components(model: Any, x: Data, scope: Scope) -> Tensor:
    return affine(_centred(x, model.mean_, scope) if model.whiten else scope.checked(x), model.components_.T)


@converter("sklearn.FactorAnalysis")
def factors(model: Any, x: Data, scope: Scope) -> Tensor:
    weighted = model.components_ / model.noise_variance_
    covariance = np.linalg.inv(np.eye(len(weighted)) + weighted @ model.components_.T)
    return affine(_centred(x, model.mean_, scope), weighted.T @ covariance)


@converter(*names("SparsePCA MiniBatchSparsePCA"))
def sparse_components(model: Any, x: Data, scope: Scope) -> Tensor:
    basis = model.components_
    ridge = np.linalg.pinv(basis @ basis.T + model.ridge_alpha * np.eye(len(basis))) @ basis
    return affine(_centred(x, model.mean_, scope), ridge.T.astype(basis.dtype))


@converter(*names("PLSRegression PLSCanonical CCA PLSSVD"))
def partial_least_squares(model: Any, x: Data, scope: Scope) -> Prediction:
    centred = _centred(x, model._x_mean, scope)
    scores = affine(in_place(Fn.DIV, centred, model._x_std), getattr(model, "x_rotations_", model.x_weights_))
    if not hasattr(model, "coef_"):
        return Prediction(transform=scores)
    predicted = affine(centred, model.coef_.T, model.intercept_)
    return Prediction(raveled(predicted) if model._predict_1d else predicted, transform=scores)


@converter("sklearn.KernelCenterer")
def kernel_centerer(model: Any, x: Data, scope: Scope) -> Tensor:
    return _kernel_centred(model, scope.checked(x).dense())


def _kernel_centred(model: Any, gram: Tensor) -> Tensor:
    return in_place(Fn.SUB, gram, model.K_fit_rows_) - ops.mean(gram, 1, True) + float(model.K_fit_all_)


@converter("sklearn.KernelPCA")
def kernel_components(model: Any, x: Data, scope: Scope) -> Tensor:
    gram = kernel(scope.checked(x), model.X_fit_, model.kernel, model.gamma_, model.degree, model.coef0)
    lengths = np.where(model.eigenvalues_ != 0, np.sqrt(model.eigenvalues_), np.inf)
    return ops.cast(affine(_kernel_centred(model._centerer, gram), model.eigenvectors_ / lengths), x.dtype)


@converter("sklearn.Nystroem")
def nystroem(model: Any, x: Data, scope: Scope) -> Tensor:
    parameters = model._get_kernel_params()
    given = {name: parameters[name] for name in ("gamma", "degree", "coef0") if name in parameters}
    gram = kernel(scope.checked(x), model.components_, model.kernel, **given)
    return ops.cast(affine(gram, model.normalization_.T), x.dtype)


@converter("sklearn.RBFSampler")
def rbf_sampler(model: Any, x: Data, scope: Scope) -> Tensor:
    return _fourier_features(model, scope.checked(x))


@converter("sklearn.SkewedChi2Sampler")
def skewed_sampler(model: Any, x: Data, scope: Scope) -> Tensor:
    shifted = scope.checked(x).dense() + float(model.skewedness)
    scope.require(shifted > 0, f"accepts only values above {-model.skewedness}")
    return _fourier_features(model, ops.log(shifted))


def _fourier_features(model: Any, x: Data | Tensor) -> Tensor:
    return ops.cos(affine(x, model.random_weights_, model.random_offset_)) * math.sqrt(2 / model.n_components)


@converter("sklearn.BernoulliRBM")
def boltzmann_machine(model: Any, x: Data, scope: Scope) -> Tensor:
    return ops.sigmoid(affine(scope.checked(x), model.components_.T, model.intercept_hidden_))


@converter("sklearn.FeatureAgglomeration")
def agglomeration(model: Any, x: Data, scope: Scope) -> Tensor:
    if model.pooling_func is not np.mean:
        raise UnsupportedError("only numpy.mean is supported as its pooling_func")
    members = np.eye(model.labels_.max() + 1)[model.labels_]
    return affine(scope.checked(x), members) / ops.constant(members.sum(0))
