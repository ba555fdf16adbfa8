"""RNN, GRU and LSTM. The inputs of all steps are projected by one matmul, before the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from wasmc.base.dims import Dim
from wasmc.frontend.onnx.arguments import choose, fixed, one_of
from wasmc.frontend.onnx.operators import activations as functions
from wasmc.frontend.onnx.operators.indexing import checked_lengths
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect

Activation = Callable[[Tensor], Tensor]

_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}

# Each takes as many of alpha and beta as it has defaults for.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "relu": (functions.relu, {}),
    "tanh": (ops.tanh, {}),
    "sigmoid": (ops.sigmoid, {}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
    "elu": (functions.elu, {"alpha": 1.0}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": 1.0}),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, {"alpha": 1.0, "beta": 1.0}),
}


@dataclass(frozen=True)
class _Direction:
    """What one direction has of the operands and attributes."""

    matrix: Tensor  # the recurrent one, `[hidden, gates * hidden]`
    input_bias: Tensor
    recurrent_bias: Tensor
    activations: list[Activation]

    @property
    def bias(self) -> Tensor:
        return self.input_bias + self.recurrent_bias


@dataclass(frozen=True)
class _Cell:
    """One direction. `advance(projected, *states, *weights)` gives the next states, the hidden one first."""

    bias: Tensor
    weights: Sequence[Tensor]
    advance: Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class _Layer:
    """The attributes that the three operators share."""

    hidden_size: int | None = None
    direction: str = "forward"
    layout: int = 0
    clip: float | None = None
    activations: Sequence[str] = ()
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()

    @property
    def backward(self) -> list[bool]:
        return choose("direction", self.direction, _BACKWARD)

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else ops.clip(x, -self.clip, self.clip)

    def directions(
        self, recurrence: Tensor, bias: Tensor | None, gates: int, defaults: Sequence[str]
    ) -> Iterator[_Direction]:
        count, size = len(self.backward), self.hidden_size or fixed(recurrence.shape, "weights' shape")[-1]
        recurrence = ops.with_shape(recurrence, (count, gates * size, size))
        shape = (count, 2 * gates * size)
        bias = ops.full(shape, 0, recurrence.dtype) if bias is None else ops.with_shape(bias, shape)
        activations = self._activations(self.activations or [*defaults] * count)
        expect(len(activations) >= count * len(defaults), "it has too few activations")
        for i in range(count):
            input_bias, recurrent_bias = _gates(_row(bias, i), 2)
            own = activations[i * len(defaults) : (i + 1) * len(defaults)]
            yield _Direction(ops.transpose(_row(recurrence, i), (1, 0)), input_bias, recurrent_bias, own)

    def _activations(self, names: Sequence[str]) -> list[Activation]:
        given = {"alpha": iter(self.activation_alpha), "beta": iter(self.activation_beta)}
        chosen: list[Activation] = []
        for name in names:
            function, defaults = choose("an activation", name.lower(), _ACTIVATIONS)
            parameters = {key: next(given[key], default) for key, default in defaults.items()}
            chosen.append(partial(function, **parameters))
        return chosen

    def run(
        self,
        x: Tensor,
        weights: Tensor,
        lengths: Tensor | None,
        initial: Sequence[Tensor | None],
        cells: Sequence[_Cell],
    ) -> tuple[Tensor, ...]:
        one_of("layout", self.layout, 0, 1)
        x = ops.move_axis(x, self.layout, 0)
        steps, batch, _ = x.shape
        shape = (len(cells), batch, cells[0].weights[0].shape[0])
        zeros = ops.full(shape, 0, x.dtype)
        given = [zeros if state is None else ops.move_axis(state, self.layout, 0) for state in initial]
        states = [ops.with_shape(state, shape) for state in given]
        limits = None if lengths is None else ops.unsqueeze(checked_lengths(lengths, batch, steps), 1)
        runs = []
        for i, (cell, backward) in enumerate(zip(cells, self.backward, strict=True)):
            projected = ops.matmul(x, ops.transpose(ops.take(weights, ops.constant(i)), (1, 0))) + cell.bias
            runs.append(_sweep(cell, projected, [_row(state, i) for state in states], limits, backward))
        *finals, outputs = zip(*runs, strict=True)
        y = ops.stack(outputs, 1)
        return ops.move_axis(y, 2, 0) if self.layout else y, *(ops.stack(f, self.layout) for f in finals)


def _row(x: Tensor, position: Dim) -> Tensor:
    return ops.squeeze(ops.narrow(x, 0, position, 1), 0)


def _gates(x: Tensor, count: int) -> list[Tensor]:
    size = x.shape[-1] // count
    return [ops.narrow(x, -1, i * size, size) for i in range(count)]


def _sweep(
    cell: _Cell, projected: Tensor, states: list[Tensor], limits: Tensor | None, backward: bool
) -> list[Tensor]:
    """The last states, and the hidden state of each step. A row past its length keeps its state."""
    steps, count = projected.shape[0], len(states)

    def advance(step: Dim, *values: Tensor) -> list[Tensor]:
        old, (source, *weights) = values[:count], values[count:]
        time = steps - 1 - step if backward else step
        new = cell.advance(_row(source, time), *old, *weights[: len(cell.weights)])
        if limits is None:
            return [*new, new[0]]
        live = weights[-1] > time
        return [*(ops.where(live, a, b) for a, b in zip(new, old, strict=True)), ops.where(live, new[0], 0)]

    captured = [projected, *cell.weights, *([] if limits is None else [limits])]
    *finals, outputs = ops.scan(steps, states, captured, advance)
    if limits is not None:  # as in onnxruntime, an empty sequence ends in zeros
        finals = [ops.where(limits > 0, state, 0) for state in finals]
    return [*finals, ops.flip(outputs, 0) if backward else outputs]


@operator("RNN")
def rnn(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def advance(fs: list[Activation], projected: Tensor, h: Tensor, matrix: Tensor) -> list[Tensor]:
        return [fs[0](layer.clipped(ops.matmul(h, matrix) + projected))]

    layer = _Layer(**attributes)
    directions = layer.directions(recurrence, bias, 1, ["tanh"])
    cells = [_Cell(way.bias, [way.matrix], partial(advance, way.activations)) for way in directions]
    return layer.run(x, weights, lengths, [hidden], cells)


@operator("GRU")
def gru(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def advance(
        fs: list[Activation], projected: Tensor, h: Tensor, matrix: Tensor, more: Tensor
    ) -> list[Tensor]:
        """`more` is the recurrent bias if the reset comes last, and else the candidate's matrix."""
        own = _gates(projected, 3)
        product = ops.matmul(h, matrix)
        recurrent = _gates(product + more, 3) if linear_before_reset else _gates(product, 2)
        update, reset = (fs[0](layer.clipped(own[i] + recurrent[i])) for i in range(2))
        gated = reset * recurrent[2] if linear_before_reset else ops.matmul(reset * h, more)
        return [(1 - update) * fs[1](layer.clipped(gated + own[2])) + update * h]

    layer, cells = _Layer(**attributes), []
    for way in layer.directions(recurrence, bias, 3, ["sigmoid", "tanh"]):
        step = partial(advance, way.activations)
        if linear_before_reset:
            cells.append(_Cell(way.input_bias, [way.matrix, way.recurrent_bias], step))
        else:
            parts = [ops.narrow(way.matrix, 1, 0, 2 * way.matrix.shape[0]), _gates(way.matrix, 3)[2]]
            cells.append(_Cell(way.bias, parts, step))
    return layer.run(x, weights, lengths, [hidden], cells)


@operator("LSTM")
def lstm(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    memory: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def advance(
        fs: list[Activation], projected: Tensor, h: Tensor, c: Tensor, matrix: Tensor, *peeps: Tensor
    ) -> list[Tensor]:
        def gate(i: int, state: Tensor) -> Tensor:
            return fs[0](layer.clipped(sums[i] + peeps[i] * state if peeps else sums[i]))

        sums = _gates(ops.matmul(h, matrix) + projected, 4)  # input, output, forget, candidate
        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * fs[1](layer.clipped(sums[3]))
        return [gate(1, c) * fs[2](c), c]

    layer, cells = _Layer(**attributes), []
    for i, way in enumerate(layer.directions(recurrence, bias, 4, ["sigmoid", "tanh", "tanh"])):
        peeps = [] if peepholes is None else _gates(ops.take(peepholes, ops.constant(i)), 3)
        cells.append(_Cell(way.bias, [way.matrix, *peeps], partial(advance, way.activations)))
    return layer.run(x, weights, lengths, [hidden, memory], cells)
