"""The functions that WebAssembly has no instruction for, on any number of lanes.

docs/numerics.md states their errors. Each holds whether `muladd` rounds once or twice.
"""

from __future__ import annotations

from wasmc.base.functions import Fn
from wasmc.kernels.math.erf import erf
from wasmc.kernels.math.exponential import exp, expm1, sigmoid, tanh
from wasmc.kernels.math.half import convert_half
from wasmc.kernels.math.logarithm import log, log1p
from wasmc.kernels.math.power import power
from wasmc.kernels.math.remainder import remainder
from wasmc.kernels.math.trigonometric import atan, cos, sin
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Expr

__all__ = ["convert_half", "expand"]

_UNARY = {
    Fn.EXP: exp,
    Fn.EXPM1: expm1,
    Fn.LOG: log,
    Fn.LOG1P: log1p,
    Fn.TANH: tanh,
    Fn.SIGMOID: sigmoid,
    Fn.ERF: erf,
    Fn.ATAN: atan,
}


def expand(b: Builder, fn: Fn, *operands: Expr) -> Expr:
    """`fn` of float32 or float64 operands. Only SIN, COS and REM emit statements."""
    match fn:
        case Fn.SIN:
            return sin(b, *operands)
        case Fn.COS:
            return cos(b, *operands)
        case Fn.REM:
            return remainder(b, *operands)
        case Fn.POW:
            return power(*operands)
    return _UNARY[fn](*operands)
