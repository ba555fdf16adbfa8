"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from wasmc.base import dims
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import one_of
from wasmc.frontend.onnx.operators.arithmetic import log
from wasmc.frontend.onnx.registry import MICROSOFT, operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return ops.maximum(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return ops.where(x < 0, x * alpha, x)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return ops.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.where(x < 0, alpha * ops.expm1(x), x)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.where(x < 0, alpha * ops.expm1(x / alpha), x)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ops.clip(x * alpha + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return ops.maximum(x, 0) + ops.log1p(ops.exp(-abs(x)))


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return x * ops.tanh(softplus(x))


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * ops.sigmoid(x if alpha == 1 else x * alpha)


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    real = x if x.dtype.is_float else ops.cast(x, DType.F64)
    return ops.cast(ops.where(real < -lambd, real + bias, ops.where(real > lambd, real - bias, 0)), x.dtype)


@operator("Gelu", domain=MICROSOFT)
@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    one_of("approximate", approximate, "none", "tanh")
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        return x * 0.5 * (ops.tanh(x * (x * x * (0.044715 * scale) + scale)) + 1)
    return x * 0.5 * (ops.erf(x * math.sqrt(0.5)) + 1)


@operator("BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return gelu(x + bias)


@operator("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(x if bias is None else x + bias, approximate="tanh")


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return ops.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - ops.reduce_max(x, axis, keepdims=True)
    return shifted - log(ops.reduce_sum(ops.exp(shifted), axis, keepdims=True))


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    winner = ops.arg_reduce(Fn.MAX, x, axis, keepdims=True)
    return ops.cast(ops.equal(ops.positions_along(x, axis), winner), x.dtype)


def _flattened(function: Callable[[Tensor], Tensor], x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, these operators treat all the axes from `axis` on as one."""
    axis = ops.axis_of(axis, x.rank)
    return ops.reshape(function(ops.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))), x.shape)


operator("Softmax")(partial(_flattened, softmax))
operator("LogSoftmax")(partial(_flattened, log_softmax))
operator("Hardmax")(partial(_flattened, hardmax))
