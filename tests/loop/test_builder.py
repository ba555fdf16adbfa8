import numpy as np
import pytest

from wasmc.base import dims
from wasmc.base.dims import Symbol
from wasmc.base.dtypes import DType
from wasmc.kernels.access import any_index
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Pointer
from wasmc.loop.indices import reindex
from wasmc.loop.printer import format_functions
from wasmc.loop.target import SIMD

SHAPES = [(24,), (2, 12), (6, 1, 4), (1, 2, 3, 4), (4, 6, 1), (3, 8)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_reshaped_index_is_numpy_s(shape):
    index = any_index(shape)
    for other in SHAPES:
        moved = reindex(index, shape, other)
        for flat, position in enumerate(np.ndindex(shape)):
            values = dict(zip(index, position, strict=True))
            assert tuple(dims.resolve(i, values) for i in moved) == np.unravel_index(flat, other)


def test_a_scalar_body_becomes_vectors_splats_gathers_and_a_tail():
    b, x, y = Builder(SIMD), Pointer("x", DType.F32), Pointer("y", DType.F32)
    for i in b.vectorized(5, 4):
        b.store(y + i, x[i] * x[9] + x[2 * i])
    assert format_functions(b.finish("f", (x, y, Symbol("n")))).splitlines()[1:] == [
        "    y[0 :+4] = ((x[0 :+4] * splat(x[9])) + pack(x[0], x[2], x[4], x[6]))",
        "    y[4] = ((x[4] * x[9]) + x[8])",
    ]
