"""fmod, which is always exact."""

from __future__ import annotations

import math

from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.kernels.math.floats import DOUBLE, bits, halves, times_sign
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Expr, across, apply, const, maximum, select

_FRACTION = (1 << DOUBLE.mantissa) - 1
_TINY = 2.0**-900
_LIFT = 2.0**200


def remainder(b: Builder, x: Expr, y: Expr) -> Expr:
    """Long division in float64, 24 bits of the quotient a step, so that each product is exact."""
    dividend, divisor = abs(x).to(DType.F64), b.var(abs(y).to(DType.F64))
    rest = b.var(select((dividend < math.inf) & (divisor > 0), dividend, math.nan))
    fraction = b.var(bits(divisor * _lift(divisor)) & _FRACTION)
    with b.repeat(across(Fn.MAX, rest >= divisor)):
        aligned = ((bits(rest * _lift(rest)) & ~_FRACTION) | fraction).bits(DType.F64)
        step = maximum(aligned * (2.0**-24 / _lift(rest)), divisor)  # the divisor times a power of two
        quotient = apply(Fn.TRUNC, rest / step)
        high, low = halves(step)
        left = (rest - quotient * high) - quotient * low
        left = select(left < 0, left + step, left)  # the division rounded up to an integer
        b.set(rest, select(rest >= divisor, left, rest))
    return times_sign(rest.to(x.dtype), x)


def _lift(x: Expr) -> Expr:
    """A factor that makes a subnormal number normal."""
    return select(x < _TINY, _LIFT, const(1, x.dtype))
