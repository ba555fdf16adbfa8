"""Weights in the block formats of GGUF and bitsandbytes. They stay packed in the download."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from wasmc.base import dims
from wasmc.base.dtypes import DType
from wasmc.frontend.onnx.arguments import one_of, unsupported_unless
from wasmc.frontend.onnx.operators.slicing import split_by
from wasmc.frontend.onnx.registry import MICROSOFT, operator
from wasmc.frontend.onnx.tensors import dtype_of, unpack_bits
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect

# What each 4-bit code stands for.
_IQ4 = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_TWICE_E2M1 = np.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).ravel()
_FP4 = np.outer([1, -1], [0, 0.0625, 8, 12, 4, 6, 2, 3]).ravel() / 12
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)


@dataclass(frozen=True)
class _Format:
    """`decode` gets each field as `[blocks, bytes]`, and gives `[blocks, elements]`."""

    elements: int
    fields: tuple[int, ...]  # their lengths in bytes
    decode: Callable[..., Tensor]


def _real(codes: Tensor) -> Tensor:
    return ops.cast(codes, DType.F32)


def _signed(codes: Tensor) -> Tensor:
    return _real(ops.bitcast(codes, DType.I8))


def _half(field: Tensor) -> Tensor:
    low, high = split_by(ops.cast(field, DType.U16), 1, [1, 1])
    return _real(ops.bitcast(low | (high << 8), DType.F16))


def _planes(field: Tensor, bits: int, run: int) -> Tensor:
    """For each `run` bytes: the lowest `bits` of them all, then the next higher ones, and so on."""
    blocks, length = field.shape
    codes = ops.reshape(unpack_bits(field, bits), (blocks, length // run, run, 8 // bits))
    return ops.reshape(ops.move_axis(codes, 3, 2), (blocks, length * (8 // bits)))


def _five_bits(high: Tensor, low: Tensor) -> Tensor:
    return _real(_planes(low, 4, 16) | (unpack_bits(high, 1) << 4))


def _over_256(values: Tensor) -> Tensor:
    """One value for each part of a block, as one for each element."""
    return ops.repeat(values, 1, 256 // values.shape[1])


def _meaning(codes: Tensor, table: object) -> Tensor:
    return ops.lookup(ops.constant(table, DType.F32), codes)


def _mxfp4(exponent: Tensor, codes: Tensor) -> Tensor:
    scale = _meaning(exponent, 2.0 ** np.arange(-128, 128))
    return scale * _meaning(_planes(codes, 4, 16), _TWICE_E2M1)


def _q2_k(parts: Tensor, codes: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    scales, offsets = _half(scale) * _real(parts & 15), _half(offset) * _real(parts >> 4)
    return _over_256(scales) * _real(_planes(codes, 2, 32)) - _over_256(offsets)


def _q3_k(high: Tensor, low: Tensor, parts_low: Tensor, parts_high: Tensor, scale: Tensor) -> Tensor:
    parts = _real(_planes(parts_low, 4, 8) | (_planes(parts_high, 2, 4) << 4)) - 32
    codes = _real(_planes(low, 2, 32) | (_planes(high, 1, 32) << 2)) - 4
    return _over_256(_half(scale) * parts) * codes


def _q4_k(scale: Tensor, offset: Tensor, parts: Tensor, *planes: Tensor) -> Tensor:
    """Each of eight parts has a 6-bit scale and offset. Q5_K has a plane of fifth bits before the codes."""
    first, second, shared = split_by(parts, 1, [4, 4, 4])
    scales = ops.concat([first & 63, (shared & 15) | (first >> 6 << 4)], 1)
    offsets = ops.concat([second & 63, (shared >> 4) | (second >> 6 << 4)], 1)
    codes = _planes(planes[-1], 4, 32)
    if len(planes) == 2:
        codes |= _planes(planes[0], 1, 32) << 4
    return _over_256(_half(scale) * _real(scales)) * _real(codes) - _over_256(_half(offset) * _real(offsets))


def _q6_k(low: Tensor, high: Tensor, parts: Tensor, scale: Tensor) -> Tensor:
    codes = _real(_planes(low, 4, 64) | (_planes(high, 2, 32) << 4)) - 32
    return _over_256(_half(scale) * _signed(parts)) * codes


# In the short ones, `d` is the scale, `m` the offset, `h` the high bits and `q` the codes.
_FORMATS = {
    "gguf:q4_0": _Format(32, (2, 16), lambda d, q: _half(d) * (_real(_planes(q, 4, 16)) - 8)),
    "gguf:q4_1": _Format(32, (2, 2, 16), lambda d, m, q: _half(d) * _real(_planes(q, 4, 16)) + _half(m)),
    "gguf:q5_0": _Format(32, (2, 4, 16), lambda d, h, q: _half(d) * (_five_bits(h, q) - 16)),
    "gguf:q5_1": _Format(32, (2, 2, 4, 16), lambda d, m, h, q: _half(d) * _five_bits(h, q) + _half(m)),
    "gguf:q8_0": _Format(32, (2, 32), lambda d, q: _half(d) * _signed(q)),
    "gguf:iq4_nl": _Format(32, (2, 16), lambda d, q: _half(d) * _meaning(_planes(q, 4, 16), _IQ4)),
    "gguf:mxfp4": _Format(32, (1, 16), _mxfp4),
    "gguf:q2_k": _Format(256, (16, 64, 2, 2), _q2_k),
    "gguf:q3_k": _Format(256, (32, 64, 8, 4, 2), _q3_k),
    "gguf:q4_k": _Format(256, (2, 2, 12, 128), _q4_k),
    "gguf:q5_k": _Format(256, (2, 2, 12, 32, 128), _q4_k),
    "gguf:q6_k": _Format(256, (128, 64, 16, 2), _q6_k),
}


@operator("DequantizePacked")
def dequantize_packed(
    x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = TensorProto.FLOAT
) -> Tensor:
    unsupported_unless(format in _FORMATS, f"the format {format!r}")
    layout = _FORMATS[format]
    expect(x.dtype is DType.U8, f"{x.type} holds no packed bytes")
    expect(shape[-1] % layout.elements == 0, f"rows of {shape[-1]} are not whole blocks of {layout.elements}")
    blocks = ops.reshape(x, (math.prod(shape) // layout.elements, sum(layout.fields)))
    values = layout.decode(*split_by(blocks, 1, layout.fields))
    return ops.cast(ops.reshape(values, shape), dtype_of(output_dtype))


@operator("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,  # only keeps onnxruntime from changing the weights' layout
) -> Tensor:
    one_of("quant_type", quant_type, 0, 1)
    pairs = ops.stack([packed >> 4, packed & 15], 1)
    codes = ops.narrow(ops.reshape(pairs, (2 * dims.ceil_div(N * K, 2),)), 0, 0, N * K)
    scales = ops.with_shape(scales, (dims.ceil_div(N * K, block_size),))
    spread = ops.narrow(ops.repeat(scales, 0, block_size), 0, 0, N * K)
    weights = ops.reshape(ops.cast(_meaning(codes, _NF4 if quant_type else _FP4), a.dtype) * spread, (N, K))
    return ops.matmul(a, ops.transpose(weights, (1, 0)) if transB else weights)
