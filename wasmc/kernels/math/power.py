"""pow, with the special cases of C."""

from __future__ import annotations

import math

from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.kernels.math.exponential import long_exp
from wasmc.kernels.math.floats import long_product, times_sign
from wasmc.kernels.math.logarithm import long_log
from wasmc.loop.expr import Expr, apply, maximum, minimum, muladd, select


def power(x: Expr, y: Expr) -> Expr:
    base = abs(x)
    ordinary = (base > 0) & (base < math.inf)
    extreme = select(y < 0, 1 / base, select(y > 0, base, y))
    magnitude = select(ordinary, _positive_power(base, y), extreme)
    whole = apply(Fn.TRUNC, y).eq(y)
    odd = whole & (apply(Fn.TRUNC, y * 0.5) * 2).ne(y)
    signed = select(odd, times_sign(magnitude, x), magnitude)
    return select(x.eq(1) | y.eq(0), 1, select(ordinary & (x < 0) & ~whole, math.nan, signed))


def _positive_power(x: Expr, y: Expr) -> Expr:
    """exp(y log x). The product's error becomes the result's relative error, so it needs extra bits."""
    y = minimum(maximum(y, -1e30), 1e30)  # as good as infinite, but 0 when multiplied by log 1
    if x.dtype is DType.F32:
        return apply(Fn.EXP, y.to(DType.F64) * apply(Fn.LOG, x.to(DType.F64))).to(DType.F32)
    logarithm, logarithm_low = long_log(x)
    product, product_low = long_product(y, logarithm)
    return long_exp(product, muladd(y, logarithm_low, product_low))
