"""NumPy's functions of one float, by name."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from wasmc.base.dtypes import DType
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def _arcsinh(x: Tensor) -> Tensor:
    size = abs(x)
    small = ops.log1p(size + size * size / (1 + ops.sqrt(1 + size * size)))
    return _sign(x) * ops.where(size < 1e8, small, ops.log(size) + math.log(2))


def _arccosh(x: Tensor) -> Tensor:
    small = ops.log1p((x - 1) + ops.sqrt(x - 1) * ops.sqrt(x + 1))
    return ops.where(x < 1e8, small, ops.log(x) + math.log(2))


def _sign(x: Tensor) -> Tensor:
    return ops.where(x > 0, 1, ops.where(x < 0, -1, x))


def _cbrt(x: Tensor) -> Tensor:
    """One step of Newton's method makes the root of a perfect cube exact."""
    root = _sign(x) * ops.power(abs(x), 1 / 3)
    better = root - (root - x / (root * root)) / 3
    return ops.where(ops.isnan(better), root, better)


def _logarithm(base: int) -> Callable[[Tensor], Tensor]:
    """Exact at the powers of `base`, which often lie on the edge of a bin."""

    def logarithm(x: Tensor) -> Tensor:
        result = ops.log(x) / math.log(base)
        whole = ops.rint(result)
        return ops.where(abs(result - whole) <= abs(whole) * 2**-52, whole, result)

    return logarithm


_EXACT: dict[str, Callable[[Tensor], Tensor]] = {
    "absolute": abs,
    "fabs": abs,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "sign": _sign,
    "floor": ops.floor,
    "ceil": ops.ceil,
    "rint": ops.rint,
    "trunc": ops.trunc,
    "sqrt": ops.sqrt,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "isnan": ops.isnan,
    "isinf": lambda x: ops.equal(abs(x), np.inf),
    "isfinite": lambda x: abs(x) < np.inf,
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
}
_ROUNDED: dict[str, Callable[[Tensor], Tensor]] = {
    "exp": ops.exp,
    "exp2": lambda x: ops.power(2, x),
    "expm1": ops.expm1,
    "log": ops.log,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": ops.log1p,
    "cbrt": _cbrt,
    "sin": ops.sin,
    "cos": ops.cos,
    "tan": lambda x: ops.sin(x) / ops.cos(x),
    "arcsin": lambda x: ops.atan(x / ops.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * ops.atan(ops.sqrt((1 - x) / (1 + x))),
    "arctan": ops.atan,
    "sinh": lambda x: (ops.expm1(x) - ops.expm1(-x)) / 2,
    "cosh": lambda x: (ops.exp(x) + ops.exp(-x)) / 2,
    "tanh": ops.tanh,
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: (ops.log1p(x) - ops.log1p(-x)) / 2,
    "expit": ops.sigmoid,
    "logit": lambda x: ops.log(x / (1 - x)),
    "erf": ops.erf,
}
UFUNCS = frozenset({*_EXACT, *_ROUNDED})


def apply_ufunc(name: str, x: Tensor) -> Tensor:
    """The ufunc of NumPy or SciPy with this `__name__`. What must round is computed in float64."""
    if name in _EXACT:
        return _EXACT[name](x)
    return ops.cast(_ROUNDED[name](ops.cast(x, DType.F64)), x.dtype)
