"""Builds element-wise operations, with NumPy's broadcasting and without its type promotion."""

from __future__ import annotations

from collections.abc import Callable

from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.graph.core import Operand, Tensor
from wasmc.graph.folding import apply
from wasmc.graph.ops.shapes import as_tensor, broadcast_shape, expand, with_rank
from wasmc.graph.primitives.elementwise import Bitcast, Elementwise


def elementwise(fn: Fn, *operands: Operand) -> Tensor:
    """A number or a size among the operands takes the type of the tensors."""
    typed = operands[1:] if fn is Fn.SELECT else operands
    dtype = next(x.dtype for x in typed if isinstance(x, Tensor))
    tensors = [as_tensor(x, dtype) for x in operands]
    shape = broadcast_shape(*(x.shape for x in tensors))

    def aligned(x: Tensor) -> Tensor:
        x = with_rank(x, len(shape))
        return expand(x, [1 if have == 1 else want for have, want in zip(x.shape, shape, strict=True)])

    return apply(Elementwise(fn), *(aligned(x) if x.rank else x for x in tensors))


def _unary(fn: Fn) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise(fn, x)


def _binary(fn: Fn) -> Callable[[Operand, Operand], Tensor]:
    return lambda a, b: elementwise(fn, a, b)


floor = _unary(Fn.FLOOR)
ceil = _unary(Fn.CEIL)
rint = _unary(Fn.ROUND)
trunc = _unary(Fn.TRUNC)
sqrt = _unary(Fn.SQRT)
exp = _unary(Fn.EXP)
expm1 = _unary(Fn.EXPM1)
log = _unary(Fn.LOG)
log1p = _unary(Fn.LOG1P)
tanh = _unary(Fn.TANH)
sigmoid = _unary(Fn.SIGMOID)
erf = _unary(Fn.ERF)
sin = _unary(Fn.SIN)
cos = _unary(Fn.COS)
atan = _unary(Fn.ATAN)
fmod = _binary(Fn.REM)
power = _binary(Fn.POW)
minimum = _binary(Fn.MIN)
maximum = _binary(Fn.MAX)
equal = _binary(Fn.EQ)
not_equal = _binary(Fn.NE)


def where(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    return elementwise(Fn.SELECT, condition, if_true, if_false)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def isnan(x: Tensor) -> Tensor:
    return not_equal(x, x)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else apply(Bitcast(dtype), x)
