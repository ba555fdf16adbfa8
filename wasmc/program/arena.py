"""Plans the arena: tensors whose lives do not overlap share a slot.

Sizes are symbolic, so the plan is code. A slot is as large as its largest tenant, and each run adds the
slots up to get their addresses. A size that depends on data starts a new region of slots, which is laid
out when the run gets there.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

from wasmc.base import dims
from wasmc.base.dims import Dim, Symbol
from wasmc.base.dtypes import DType
from wasmc.loop.expr import Expr, Var, maximum, size


@dataclass(eq=False)
class Slot:
    address: Var
    known: frozenset[Symbol]  # the sizes that have a value when it is laid out
    sizes: list[Dim] = field(default_factory=list)
    typical: int = 0
    holders: int = 0

    @property
    def size(self) -> Expr:
        """In float64, which cannot overflow."""
        return reduce(maximum, (size(dim, DType.F64) for dim in self.sizes))

    def admit(self, wanted: Dim) -> None:
        if not any(dims.at_most(wanted, dim) for dim in self.sizes):
            self.sizes = [dim for dim in self.sizes if not dims.at_most(dim, wanted)] + [wanted]
            self.typical = max(self.typical, dims.estimate(wanted))
        self.holders = 1


class Arena:
    def __init__(self, name: str, known: Iterable[Symbol]) -> None:
        self._name = name
        self._known = frozenset(known)
        self._count = 0
        self._free: list[Slot] = []
        self.region: list[Slot] = []

    def start_region(self, defined: Iterable[Symbol]) -> None:
        self._known = self._known.union(defined)
        self.region = []

    @property
    def known(self) -> frozenset[Symbol]:
        return self._known

    def take(self, wanted: Dim) -> Slot:
        """A slot for `wanted` bytes, with one holder: the free one that has to grow least, or a new one."""
        typical = dims.estimate(wanted)
        usable = [slot for slot in self._free if dims.symbols_of([wanted]) <= slot.known]
        if usable:
            slot = min(usable, key=lambda slot: (max(typical - slot.typical, 0), slot.typical))
            self._free.remove(slot)
        else:
            self._count += 1
            slot = Slot(Var(DType.U32, 1, f"{self._name}_{self._count}"), self._known)
            self.region.append(slot)
        slot.admit(wanted)
        return slot

    def release(self, slot: Slot) -> None:
        slot.holders -= 1
        if not slot.holders:
            self._free.append(slot)
