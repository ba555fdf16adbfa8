"""Hard arguments for each function, and its error against an oracle of higher precision."""

import itertools

import mpmath
import numpy as np
from scipy import special

from wasmc.base.functions import Fn

_WIDE = {
    Fn.EXP: np.exp,
    Fn.EXPM1: np.expm1,
    Fn.LOG: np.log,
    Fn.LOG1P: np.log1p,
    Fn.TANH: np.tanh,
    Fn.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Fn.ERF: special.erf,
    Fn.SIN: np.sin,
    Fn.COS: np.cos,
    Fn.ATAN: np.arctan,
    Fn.POW: np.power,
    Fn.REM: np.fmod,
}
_EXACT = {
    Fn.EXP: mpmath.exp,
    Fn.EXPM1: mpmath.expm1,
    Fn.LOG: mpmath.log,
    Fn.LOG1P: mpmath.log1p,
    Fn.TANH: mpmath.tanh,
    Fn.SIGMOID: lambda x: 1 / (1 + mpmath.exp(-x)),
    Fn.ERF: mpmath.erf,
    Fn.SIN: mpmath.sin,
    Fn.COS: mpmath.cos,
    Fn.ATAN: mpmath.atan,
    Fn.POW: mpmath.power,
}


def special_values(dtype):
    info = np.finfo(dtype)
    limits = [info.smallest_subnormal, info.tiny, info.eps, 1 - info.epsneg, 1 + info.eps, info.max]
    values = np.array([0, 0.5, 1, 2, 2.5, 3, 2**info.nmant + 1, 1e30, np.inf, np.nan, *limits], dtype)
    return np.concatenate([values, -values])


def arguments(fn, dtype, count):
    """`count` of each kind: any bits, several everyday ranges, and the places where `fn` is delicate."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    top = np.log(float(info.max))

    def anything():
        return np.frombuffer(rng.bytes(count * info.bits // 8), dtype)

    def within(limit):
        return rng.uniform(-limit, limit, count)

    if fn in (Fn.POW, Fn.REM):
        grid = np.array(list(itertools.product(special_values(dtype), repeat=2))).T
        pairs = [grid, (anything(), anything()), (within(30), np.rint(within(20))), (within(9), within(9))]
        if fn is Fn.POW:
            bases = (abs(anything()), 1 + within(0.45), 1 + within(1e-4))
            pairs += [(x, within(top * 1.1) / np.log(x.astype(float))) for x in bases]
        else:
            y = within(9).astype(dtype)
            tiny = [within(2.0**bits) * float(info.smallest_subnormal) for bits in (60, 20)]
            pairs += [(y * np.rint(within(1e6)), y), tiny, (np.full(count, info.max), anything())]
        return [np.concatenate(parts).astype(dtype) for parts in zip(*pairs, strict=True)]
    parts = [special_values(dtype), anything(), *map(within, (0.01, 0.8, 2, 6, 20, top * 1.2))]
    if fn in (Fn.SIN, Fn.COS):
        nearest_to_a_multiple = [6381956970095103 * 2.0**797, 16367173 * 2.0**72]
        parts += [np.rint(within(limit)) * (np.pi / 2) for limit in (1e3, 2e6)] + [nearest_to_a_multiple]
    else:
        parts += [1 + within(0.01), top + within(0.5), -top - 18 + within(22)]
    return [np.concatenate(parts).astype(dtype)]


def oracle(fn, operands):
    """The true result, as the nearest float64 and what that leaves, in units of its last place."""
    high = _WIDE[fn](*(operand.astype(np.float64) for operand in operands))
    low = np.zeros_like(high)
    if operands[0].dtype == np.float64 and fn in _EXACT:
        usable = np.isfinite(high) & np.isfinite(operands).all(axis=0) & (operands[0] != 0)
        if fn in (Fn.EXP, Fn.EXPM1, Fn.TANH, Fn.SIGMOID, Fn.ERF):
            usable &= abs(operands[0]) < 1000
        else:
            usable &= high != 0
        with mpmath.workprec(90):
            for at in np.flatnonzero(usable):
                exact = _EXACT[fn](*(mpmath.mpf(float(operand[at])) for operand in operands))
                high[at] = float(exact)
                low[at] = float((exact - float(high[at])) / float(np.spacing(abs(high[at]) / 2) * 2))
    return high, np.where(abs(high) < 1e-307, 0, low)


def ulps(actual, expected):
    """The error in units of the last place. It is infinite for a wrong NaN, infinity or sign."""
    high, low = expected
    rounded = high.astype(actual.dtype)
    unit = np.spacing(np.minimum(abs(rounded), np.nextafter(np.finfo(actual.dtype).max, 0))).astype(float)
    error = abs((actual - high) / unit - low)
    error = np.where(np.isfinite(rounded), error, np.where(actual == rounded, 0, np.inf))
    error = np.where((np.signbit(actual) != np.signbit(rounded)) | np.isnan(actual), np.inf, error)
    return np.where(np.isnan(rounded) & np.isnan(actual), 0, error)
