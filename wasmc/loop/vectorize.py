"""Turns scalar code that mentions a lane index into vector code."""

from __future__ import annotations

from dataclasses import replace

from wasmc.base import dims
from wasmc.base.dims import Symbol
from wasmc.loop.expr import Expr, Load, Pointer, Size, Splat, const, pack, size, splat, substitute
from wasmc.loop.stmt import Store


class Vectorizer:
    """Computes an expression for every value of `lane` at once. What does not depend on it stays scalar."""

    def __init__(self, lane: Symbol, lanes: int) -> None:
        self.lane = lane
        self.lanes = lanes
        self._done: dict[Expr, Expr] = {}

    def __call__(self, x: Expr) -> Expr:
        if self.lane not in x.symbols:
            return x
        if x not in self._done:
            self._done[x] = self._widen(x)
        return self._done[x]

    def store(self, pointer: Pointer, value: Expr) -> Store | None:
        """One vector store, or None if the lanes do not go to neighbouring addresses."""
        if dims.stride_of(pointer.offset, self.lane) != 1:
            return None
        return Store(self.at(pointer, 0), splat(self(value), self.lanes))

    def at(self, pointer: Pointer, lane: int) -> Pointer:
        return substitute(pointer, {self.lane: lane})

    def _widen(self, x: Expr) -> Expr:
        every = range(self.lanes)
        match x:
            case Load(pointer=pointer) if dims.stride_of(pointer.offset, self.lane) == 1:
                return self.at(pointer, 0).load(self.lanes)
            case Size(dim=dim) if isinstance(step := dims.stride_of(dim, self.lane), int):
                first = size(dims.substitute(dim, {self.lane: 0}), x.dtype)
                return first + pack([const(step * lane, x.dtype) for lane in every])
            case Load() | Size():
                return pack([substitute(x, {self.lane: lane}) for lane in every])
            case Splat(operand=operand):
                return self(operand)
        return replace(x.rebuilt(lambda operand: splat(self(operand), self.lanes)), lanes=self.lanes)
