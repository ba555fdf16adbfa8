"""The attention operators that onnxruntime's optimizer writes. Heads are `[batch, heads, length, size]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.errors import ModelError
from wasmc.frontend.onnx.arguments import along, fixed, scalar, unsupported_unless
from wasmc.frontend.onnx.operators.quantization import matmul_integer_to_float
from wasmc.frontend.onnx.operators.slicing import pad_or_crop, split_by
from wasmc.frontend.onnx.registry import MICROSOFT, operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.primitives.checks import Culprit

_SWAP = (0, 2, 1, 3)
_HIDDEN = float(np.finfo(np.float32).min)


def _heads(x: Tensor, count: Dim) -> Tensor:
    batch, length, width = x.shape
    return ops.transpose(ops.reshape(x, (batch, length, count, width // count)), _SWAP)


def _merged(x: Tensor) -> Tensor:
    batch, count, length, size = x.shape
    return ops.reshape(ops.transpose(x, _SWAP), (batch, length, count * size))


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    scale = scale or 1 / math.sqrt(fixed(query.shape[-1:], "head size")[0])
    return ops.matmul(query, ops.move_axis(key, -1, -2)) * scale


def _visible(mask: Tensor, batch: Dim, total: Dim) -> Tensor:
    """Which keys a mask leaves, to broadcast with the scores. A vector holds ends, then perhaps starts."""
    unsupported_unless(mask.rank <= 3, "a mask with four axes")
    if mask.rank > 1:
        return ops.unsqueeze(mask > 0, *range(1, 5 - mask.rank))
    keys = ops.iota(total, mask.dtype)
    if mask.size == 2 * batch:
        ends, starts = (along(part, 0, 4) for part in split_by(mask, 0, [batch, batch]))
        return (keys >= starts) & (keys < ends)
    return keys < along(ops.with_shape(mask, (batch,)), 0, 4)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> Tensor:
    scores = _scores(query, key, scale)
    batch, _, length, total = scores.shape
    if bias is not None:
        scores += bias
    if mask is not None:
        scores += ops.where(_visible(mask, batch, total), ops.constant(0, scores.dtype), mask_filter_value)
    if unidirectional:
        past = ops.iota(total) <= ops.unsqueeze(ops.iota(length) + (total - length), 1)
        scores += ops.where(past, ops.constant(0, scores.dtype), _HIDDEN)
    return _merged(ops.matmul(ops.softmax(scores), value))


def _self_attention(
    parts: Sequence[Tensor],
    heads: int,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
    **options: Any,
) -> tuple[Tensor, ...]:
    query, key, value = (_heads(part, heads) for part in parts)
    if past is not None:
        key, value = (ops.concat([ops.take(past, ops.constant(i)), x], 2) for i, x in enumerate((key, value)))
    y = _attend(query, key, value, mask, bias, **options)
    return (y, ops.stack([key, value], 0)) if key.shape[-1] == value.shape[-1] else (y,)


@operator("Attention", domain=MICROSOFT)
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[Dim] = (),
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    unsupported_unless(not do_rotary and not past_present_share_buffer, "do_rotary or a shared buffer")
    widths = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    parts = [ops.matmul(x, part) for part in split_by(weights, 1, widths)]
    if bias is not None:
        parts = [part + more for part, more in zip(parts, split_by(bias, 0, widths), strict=True)]
    return _self_attention(parts, num_heads, mask, past, attention_bias, **options)


@operator("QAttention", domain=MICROSOFT)
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> tuple[Tensor, ...]:
    packed = matmul_integer_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    parts = split_by(packed, 2, [packed.shape[2] // 3] * 3)
    return _self_attention(parts, num_heads, mask, past, None, **options)


@operator("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> tuple[Tensor, ...]:
    def unpacked(x: Tensor, count: int) -> list[Tensor]:
        x = ops.with_shape(x, (*x.shape[:2], num_heads, count, x.shape[-1]))
        return [ops.transpose(ops.take(x, ops.constant(i), 3), _SWAP) for i in range(count)]

    if key is None:
        given = unpacked(query, 3)
    else:
        given = [query, *unpacked(key, 2)] if value is None else [query, key, value]
    parts = [x if x.rank == 4 else _heads(x, num_heads) for x in given]
    if bias is not None:
        projected = value is not None and value.rank == 4  # then keys and values have their bias already
        biases = split_by(bias, 0, [num_heads * x.shape[-1] for x in parts])
        for i, more in enumerate(biases[:1] if projected else biases):
            parts[i] += ops.reshape(more, (num_heads, 1, parts[i].shape[-1]))
    if past_key is not None and past_value is not None:
        parts[1:] = ops.concat([past_key, parts[1]], 2), ops.concat([past_value, parts[2]], 2)
    return _attend(parts[0], parts[1], parts[2], mask, attention_bias, **options), *parts[1:]


def _rotated(x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, interleaved: int) -> Tensor:
    cos, sin = (ops.unsqueeze(ops.take(table, positions), 1) for table in (cosines, sines))
    half = cos.shape[-1]
    turning, rest = split_by(x, 3, [2 * half, x.shape[3] - 2 * half])
    a, b = (ops.narrow(turning, 3, i if interleaved else i * half, half, 1 + interleaved) for i in range(2))
    pairs = ops.stack([a * cos - b * sin, a * sin + b * cos], 4 if interleaved else 3)
    return ops.concat([ops.reshape(pairs, (*pairs.shape[:3], 2 * half)), rest], 3)


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    unsupported_unless(scale == 1 and not is_packed_batching, "a scale or packed batching")
    if rotary_embedding_dim:
        cosines = ops.slice_axis(cosines, 1, 0, rotary_embedding_dim // 2)
        sines = ops.slice_axis(sines, 1, 0, rotary_embedding_dim // 2)
    heads = x if x.rank == 4 else _heads(x, num_heads or x.shape[2] // (2 * cosines.shape[1]))
    if positions.rank < 2:
        positions = ops.unsqueeze(ops.iota(heads.shape[2], positions.dtype) + scalar(positions), 0)
    y = _rotated(heads, positions, cosines, sines, int(bool(interleaved)))
    return y if x.rank == 4 else _merged(y)


def _cached(past: Tensor | None, new: Tensor, starts: Tensor, room: Dim) -> Tensor:
    """The cache of each row up to its start, then what is `new`, then zeros."""
    batch, count, length, size = new.shape
    since = ops.iota(room) - along(starts, 0, 3)
    rows = ops.reshape(ops.iota(batch * count) * length, (batch, count, 1)) + ops.clip(since, 0, length - 1)
    since = ops.unsqueeze(since, 3)
    y = ops.where(since < length, ops.lookup(ops.reshape(new, (batch * count * length, size)), rows), 0)
    if past is None:
        return y
    past = ops.with_shape(past, (batch, count, past.shape[2], size))
    return ops.where(since < 0, pad_or_crop(past, [0] * 4, [0, 0, room - past.shape[2], 0]), y)


def _new_span(last_positions: Tensor, length: Dim, total: Dim, room: Dim) -> tuple[Tensor, Tensor]:
    """Where the `length` new tokens of each row start in the cache, and where the row ends."""
    ends = ops.cast(last_positions, DType.I32) + 1
    fits = (ends > 0) & (ends <= room)
    ends = ops.validate(ends, fits, "a sequence of ", Culprit.VALUE, " does not fit the cache")
    starts = ops.where(ops.equal(ops.constant(total), length), 0, ends - length)  # a prompt may be padded
    fits = (starts >= 0) & (starts <= room - length)
    return ops.validate(starts, fits, "the new tokens do not fit the cache"), ends


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
) -> tuple[Tensor, ...]:
    unsupported_unless(smooth_softmax != 1, "smooth_softmax")
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key is None or value is None:
        query, key, value = split_by(_heads(query, sum(counts)), 1, counts)
    else:
        query, key, value = map(_heads, (query, key, value), counts)
    batch, _, length, size = query.shape
    total = ops.size_from(total_length)
    room = dims.maximum(total, 0 if past_key is None else past_key.shape[2])
    starts, ends = _new_span(ops.reshape(last_positions, (batch,)), length, total, room)
    places = ops.unsqueeze(starts, 1) + ops.iota(length)
    if do_rotary:
        if cosines is None or sines is None:
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        at = places if positions is None else positions
        query, key = (_rotated(x, at, cosines, sines, int(bool(rotary_interleaved))) for x in (query, key))
    key, value = _cached(past_key, key, starts, room), _cached(past_value, value, starts, room)
    grouped = (batch, kv_num_heads, num_heads // kv_num_heads * length)
    scores = _scores(ops.reshape(query, (*grouped, size)), key, scale)
    scores = ops.reshape(scores, (batch, num_heads, length, room))
    if softcap:
        scores = ops.tanh(scores / softcap) * softcap
    if attention_bias is not None:
        scores += pad_or_crop(attention_bias, [0] * 4, [0, 0, 0, room - attention_bias.shape[3]])
    age = ops.unsqueeze(places, 1, 3) - ops.iota(room)
    seen = (age >= 0) & (ops.iota(room) < along(ends, 0, 4))
    seen = seen & (age < local_window_size) if local_window_size >= 0 else seen
    y = ops.matmul(ops.reshape(ops.softmax(ops.where(seen, scores, _HIDDEN)), (*grouped, room)), value)
    return _merged(ops.reshape(y, (batch, num_heads, length, value.shape[-1]))), key, value
