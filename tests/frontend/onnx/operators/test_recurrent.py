from itertools import product

import numpy as np
import pytest

from tests.frontend.onnx.oracle import Fed, check, check_node, normal, one_node
from wasmc.frontend.onnx import read_onnx
from wasmc.graph.primitives.contraction import MatMul
from wasmc.graph.primitives.loop import Loop

KINDS = [
    ("RNN", 1, {}),
    ("GRU", 3, {}),
    ("GRU", 3, {"linear_before_reset": 1}),
    ("LSTM", 4, {}),
    ("LSTM", 4, {"input_forget": 1}),
]
SIZE = 5


def layer(name, gates, direction="forward", lengths=None, steps=4, **attributes):
    count = 1 + (direction == "bidirectional")
    weights = [
        normal(count, gates * SIZE, 3),
        normal(count, gates * SIZE, SIZE) / 2,
        normal(count, 2 * gates * SIZE),
    ]
    states = [Fed(normal(count, 3, SIZE, seed=i), 1) for i in range(1 + (name == "LSTM"))]
    peepholes = [normal(count, 3 * SIZE)] * (name == "LSTM")
    operands = Fed(normal(steps, 3, 3), 0, 1), *weights, lengths, *states, *peepholes
    return one_node(
        name, *operands, outputs=1 + len(states), hidden_size=SIZE, direction=direction, **attributes
    )


@pytest.mark.parametrize(("name", "gates", "attributes"), KINDS)
def test_directions_and_lengths(name, gates, attributes):
    for direction, lengths in product(
        ["forward", "reverse", "bidirectional"], [None, Fed(np.int32([4, 0, 2]), 0)]
    ):
        compiled = direction == "bidirectional" and lengths is not None and not attributes
        check(*layer(name, gates, direction, lengths, **attributes), compiled=compiled)


def test_activations_and_clipping():
    options = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4], "clip": 1.5}
    check(*layer("LSTM", 4, activations=["HardSigmoid", "LeakyRelu", "Softsign"], **options), compiled=False)
    check(*layer("GRU", 3, activations=["Sigmoid", "Relu"], clip=0.7), compiled=False)


def test_a_step_has_one_matmul():
    graph = read_onnx(layer("LSTM", 4)[0])
    (loop,) = [node.op for node in graph.nodes if isinstance(node.op, Loop)]
    assert [sum(isinstance(node.op, MatMul) for node in g.nodes) for g in (graph, *loop.bodies)] == [1, 1]


def test_a_single_step_needs_no_loop():
    operands = Fed(normal(1, 2, 3), 1), normal(1, 20, 3), normal(1, 20, 5)
    check_node("LSTM", *operands, outputs=3, hidden_size=5)
    assert not any(
        isinstance(n.op, Loop) for n in read_onnx(one_node("LSTM", *operands, hidden_size=5)[0]).nodes
    )
