"""Quantized operators, and those that onnxruntime's optimizer writes."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from tests.frontend.onnx.oracle import Fed, check, check_node, ints, normal, one_node, parse
from wasmc.frontend.onnx import read_onnx
from wasmc.graph.primitives.sources import Constant

X = Fed(normal(2, 3, 16), 0, 1)
SCALE = np.float32(0.02)


def codes(*shape, dtype=np.uint8):
    """Signed ones have 7 bits, since onnxruntime's products of 8 bits saturate on some processors."""
    return (
        np.random.default_rng(shape)
        .integers(*(-64, 64) if dtype is np.int8 else (0, 256), shape)
        .astype(dtype)
    )


def check_microsoft(name, *operands, **attributes):
    check_node(f"com.microsoft.{name}", *operands, **attributes)


def stored_bytes(model):
    return sum(node.op.value.nbytes for node in read_onnx(model).nodes if isinstance(node.op, Constant))


def test_activations_and_normalizations():
    gamma, beta, bias = (normal(16, seed=i) for i in range(3))
    for name, operands in [("Gelu", ()), ("QuickGelu", ()), ("FastGelu", (bias,)), ("BiasGelu", (bias,))]:
        check_microsoft(name, X, *operands)
    skip = Fed(normal(2, 3, 16, seed=1), 0, 1)
    check_microsoft("SkipLayerNormalization", X, skip, gamma, beta, bias, epsilon=1e-3)
    check_microsoft("SkipSimplifiedLayerNormalization", X, skip, gamma, epsilon=1e-3)
    check_node("SimplifiedLayerNormalization", X, gamma, epsilon=1e-3)
    ids, mask = Fed(np.int32([[1, 4, 0], [2, 0, 0]]), 0, 1), Fed(np.int32([[1, 1, 0], [1, 0, 0]]), 0, 1)
    tables = normal(5, 16), normal(9, 16), normal(2, 16)
    check_microsoft("EmbedLayerNormalization", ids, mask, *tables, gamma, beta, mask, outputs=3)
    check_microsoft("FusedMatMul", X, normal(5, 16), alpha=0.5, transB=1)


def test_fused_activations():
    for activation, parameters in [("Relu", {}), ("Clip", {"activation_params": [0.0, 0.5]})]:
        operands = Fed(normal(1, 2, 5, 5)), normal(3, 2, 3, 3), normal(3), Fed(normal(1, 3, 3, 3))
        check_microsoft("FusedConv", *operands, activation=activation, **parameters)
    check_microsoft(
        "FusedGemm", Fed(normal(2, 4)), normal(4, 3), normal(3), activation="LeakyRelu", activation_alpha=0.2
    )


MASKS = [
    None,
    np.int32([3, 2]),
    np.int32([[1, 1, 1], [0, 1, 1]]),
    np.int32([3, 2, 1, 0]),
    np.int32(codes(2, 3, 3) > 40),
]


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    mask = None if mask is None else Fed(mask)
    check_microsoft("Attention", Fed(X.value), normal(16, 48) / 4, normal(48), mask, num_heads=2)
    extra = Fed(normal(1, 2, 3, 3))
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "scale": 0.3}
    check_microsoft("Attention", Fed(X.value), normal(16, 20) / 4, normal(20), mask, None, extra, **options)


def test_attention_with_a_cache():
    past, mask = Fed(normal(2, 2, 2, 4, 8), 1, 3), Fed(np.int32(codes(2, 7) > 30), 0, 1)
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    check_microsoft("Attention", X, normal(16, 48) / 4, normal(48), mask, past, compiled=True, **options)
    operands = Fed(codes(2, 3, 16)), codes(16, 48, dtype=np.int8), normal(48), SCALE, SCALE / 9, mask
    check_microsoft("QAttention", *operands, np.uint8(120), np.int8(0), past, **options)


def test_multi_head_attention():
    key, value, mask = (
        Fed(normal(2, 5, 16), 0, 1),
        Fed(normal(2, 5, 8), 0, 1),
        Fed(np.int32(codes(2, 5) > 60), 0, 1),
    )
    check_microsoft(
        "MultiHeadAttention", X, key, value, normal(40), mask, Fed(normal(2, 2, 3, 5)), num_heads=2
    )
    heads = [Fed(normal(2, 2, 4, 8, seed=i), 0, 2) for i in range(2)]
    check_microsoft("MultiHeadAttention", X, *heads, normal(48), num_heads=2)
    check_microsoft(
        "MultiHeadAttention", X, X, X, None, None, None, *heads, num_heads=2, unidirectional=1, outputs=3
    )


def test_rotary_embedding():
    for interleaved, positions in product((0, 1), (ints(2), ints([0, 1, 2], [5, 3, 4]))):
        check_microsoft(
            "RotaryEmbedding", X, Fed(positions), normal(9, 4), normal(9, 4, seed=1), interleaved=interleaved
        )
    operands = Fed(normal(2, 2, 3, 8)), Fed(ints(1)), normal(9, 2), normal(9, 2, seed=1)
    check_microsoft("RotaryEmbedding", *operands, rotary_embedding_dim=4, num_heads=2)


@pytest.mark.parametrize(("batch", "new", "past"), [(2, 3, 0), (2, 1, 4), (1, 3, 2)])
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 1.5, "scale": 0.4}]
)
def test_group_query_attention(batch, new, past, options):
    fresh = [Fed(normal(batch, new, width, seed=i), 0, 1) for i, width in enumerate((64, 32, 32))]
    cache = [Fed(normal(batch, 2, past, 16, seed=i), 0, 2) for i in range(2)]
    lengths = Fed(np.full(batch, past + new - 1, np.int32), 0), Fed(np.int32(past + new))
    tables = [normal(9, 8, seed=i) for i in range(2 * ("do_rotary" in options))]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "compiled": bool(tables) and batch == 1}
    check_microsoft("GroupQueryAttention", *fresh, *cache, *lengths, *tables, **attributes, **options)


@pytest.mark.parametrize(("bits", "depth"), [(4, 96), (4, 70), (8, 64), (2, 64)])
def test_matmul_on_packed_weights(bits, depth):
    blocks = -(-depth // 32)
    for zeros in (None, codes(40, -(-blocks * bits // 8))):
        operands = (
            Fed(normal(2, 3, depth), 0, 1),
            codes(40, blocks, 4 * bits),
            normal(40, blocks),
            zeros,
            None,
            normal(40),
        )
        model, feed = one_node(
            "com.microsoft.MatMulNBits", *operands, K=depth, N=40, bits=bits, block_size=32
        )
        check(model, feed, compiled=depth == 96)
        assert stored_bytes(model) < 40 * depth * 2


def test_gather_from_packed_weights():
    indices = Fed(ints([3, 0], [4, 4]), 0)
    check_microsoft("GatherBlockQuantized", codes(5, 32), indices, normal(5, 2), block_size=32)
    table, zeros = ((codes(5, n) % 16 - 8.0).astype(ml_dtypes.int4) for n in (64, 4))
    check_microsoft("GatherBlockQuantized", table, indices, normal(5, 4), zeros, block_size=16, opset=21)


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(ml_dtypes.int4, 0.5), (ml_dtypes.uint4, 0.5), (np.int8, 1), (ml_dtypes.float8_e4m3fn, 1)],
)
def test_dequantized_weights_stay_small(dtype, size):
    model = parse(
        "g (float[n, 129] x) => (float[n, 65] y) { w = DequantizeLinear(q, scale) y = MatMul(x, w) }",
        opset=21,
        q=(codes(129, 65) % 16 - 8.0 * (dtype is not ml_dtypes.uint4)).astype(dtype),
        scale=normal(65),
    )
    check(model, {"x": normal(2, 129)})
    assert stored_bytes(model) < 129 * 65 * size + 1500


def test_bfloat16_weights():
    text = "g (float[5] x) => (float[5] y) { w = Cast <to = 1> (stored) y = Mul(x, w) }"
    check(parse(text, stored=normal(5).astype(ml_dtypes.bfloat16)), {"x": normal(5)}, compiled=False)


def test_integer_products():
    b = codes(16, 5, dtype=np.int8)
    check_microsoft("DynamicQuantizeMatMul", X, b, abs(normal(5)), codes(5, dtype=np.int8), normal(5))
    check_microsoft("MatMulIntegerToFloat", Fed(codes(3, 16)), b, SCALE, abs(normal(5)), np.uint8(9))
    image, weights = Fed(codes(1, 4, 6, 6), 2, 3), codes(6, 2, 3, 3, dtype=np.int8)
    quantization = (
        SCALE,
        np.uint8(100),
        weights,
        abs(normal(6)) / 99,
        np.zeros(6, np.int8),
        np.float32(0.1),
        np.uint8(128),
    )
    check_node(
        "QLinearConv",
        image,
        *quantization,
        codes(6, dtype=np.int32),
        group=2,
        pads=[1, 1, 1, 1],
        compiled=True,
    )


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("QLinearAdd", 2, {}),
        ("QLinearMul", 2, {}),
        ("QLinearSigmoid", 1, {}),
        ("QLinearLeakyRelu", 1, {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", 1, {}),
        ("QLinearAveragePool", 1, {"kernel_shape": [3, 3]}),
    ],
)
def test_operators_between_quantized_tensors(name, inputs, attributes):
    operands = [
        v for i in range(inputs) for v in (Fed(codes(2, 3, 5, 5) + np.uint8(77 * i)), SCALE, np.uint8(120))
    ]
    model, feed = one_node(f"com.microsoft.{name}", *operands, np.float32(0.0137), np.uint8(60))
    model.graph.node[0].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    check(model, feed, compiled=False)


@pytest.mark.parametrize("opset", [11, 13])
def test_quantized_softmax(opset):
    operands = Fed(codes(2, 3, 4)), SCALE, np.uint8(120), np.float32(1 / 256), np.uint8(0)
    model, feed = one_node("com.microsoft.QLinearSoftmax", *operands, axis=1)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    check(model, feed, compiled=False)


def test_quantized_where():
    a, b = (Fed(codes(2, 3)), SCALE, np.uint8(9)), (codes(3), np.float32(0.013), np.uint8(90))
    check_microsoft("QLinearWhere", Fed(normal(2, 3) > 0), *a, *b, np.float32(0.031), np.uint8(70))


def test_quantized_gemm_concat_and_lstm():
    a, b = (
        (Fed(codes(3, 16)), SCALE, np.uint8(9)),
        (codes(5, 16, dtype=np.int8), abs(normal(5)) / 50, np.zeros(5, np.int8)),
    )
    check_microsoft("QGemm", *a, *b, codes(5, dtype=np.int32), transB=1, alpha=0.5)
    check_microsoft("QGemm", *a, *b, None, np.float32(0.37), np.uint8(128), transB=1)
    check_microsoft("QLinearConcat", np.float32(0.031), np.uint8(7), *a, *a, axis=0)
    weights = codes(1, 16, 20, dtype=np.int8), codes(1, 5, 20, dtype=np.int8), normal(1, 40)
    scales = np.float32([0.002]), np.int8([0]), abs(normal(1, 20)) / 300, np.zeros((1, 20), np.int8)
    check_microsoft(
        "DynamicQuantizeLSTM", X, *weights, *[None] * 4, *scales, hidden_size=5, outputs=3, tolerance=2e-2
    )
