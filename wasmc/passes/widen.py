"""WebAssembly has no float16 arithmetic, so it is done in float32 and rounded after each operation."""

from __future__ import annotations

from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.primitives.contraction import Conv, MatMul
from wasmc.graph.primitives.elementwise import Elementwise
from wasmc.graph.primitives.ordering import Argsort, Scatter
from wasmc.graph.primitives.reduction import Accumulate, Normalize, Reduce, Softmax
from wasmc.passes.matching import is_fn
from wasmc.passes.rewriting import Uses

_COMPUTING = (Elementwise, Reduce, Accumulate, Softmax, Normalize, MatMul, Conv, Argsort, Scatter)


def widen_half(x: Tensor, uses: Uses) -> Tensor | None:
    if not isinstance(x.op, _COMPUTING) or is_fn(x, Fn.SELECT) or x.inputs[0].dtype is not DType.F16:
        return None
    operands = [ops.cast(y, DType.F32) if y.dtype is DType.F16 else y for y in x.inputs]
    return ops.cast(ops.apply(x.op, *operands), x.dtype)
