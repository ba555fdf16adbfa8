"""Primitives that read no tensor, and the link from a tensor's value back to a size."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from wasmc.base.dims import Dim, Symbol, resolve
from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import InputError
from wasmc.base.limits import MAX_DIM
from wasmc.graph.core import Op, Sizes, Tensor, TensorType, concrete, expect, primitive


@primitive
class Parameter(Op):
    """An input of a graph."""

    is_input: ClassVar[bool] = True
    name: str
    type: TensorType

    def infer(self, *inputs: Tensor) -> TensorType:
        return self.type


@primitive
class Constant(Op):
    value: Array

    def infer(self, *inputs: Tensor) -> TensorType:
        return TensorType(DType.of(self.value.dtype), self.value.shape)

    def evaluate(self, sizes: Sizes, *inputs: Array) -> Array:
        return self.value


@primitive
class SizeValues(Op):
    """A small integer tensor whose elements are symbolic, such as the shape of another tensor."""

    values: tuple[Dim, ...]
    type: TensorType

    def infer(self, *inputs: Tensor) -> TensorType:
        return self.type

    def evaluate(self, sizes: Sizes, *inputs: Array) -> Array:
        values = np.array(concrete(self.values, sizes), np.int64)
        return values.astype(self.type.dtype.numpy).reshape(concrete(self.type.shape, sizes))


@primitive
class Iota(Op):
    """0, 1, 2 and so on, as int32."""

    length: Dim

    def infer(self, *inputs: Tensor) -> TensorType:
        return TensorType(DType.I32, (self.length,))

    def evaluate(self, sizes: Sizes, *inputs: Array) -> Array:
        return np.arange(resolve(self.length, sizes), dtype=np.int32)


@primitive
class BindSize(Op):
    """Gives `symbol` the value of an int64 scalar. The run fails if that is no valid size."""

    symbol: Symbol

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return (self.symbol,)

    def infer(self, *inputs: Tensor) -> tuple[TensorType, ...]:
        expect(inputs[0].type == TensorType(DType.I64, ()), "a size must be an int64 scalar")
        return ()

    def evaluate(self, sizes: Sizes, *inputs: Array) -> tuple[Array, ...]:
        if not 0 <= inputs[0] <= MAX_DIM:
            raise InputError(f"the size {inputs[0]} is outside 0 to {MAX_DIM}")
        sizes[self.symbol] = int(inputs[0])
        return ()
