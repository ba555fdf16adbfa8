"""Lowers tree ensembles."""

from __future__ import annotations

from wasmc.base import dims
from wasmc.graph.primitives.forest import Forest
from wasmc.kernels.forest.kernel import run_forest
from wasmc.kernels.forest.layout import ForestSchedule, Operands, Tables
from wasmc.program.forest_tables import pack_forest
from wasmc.program.kernel import KernelBuilder, lower


@lower.register
def _forest(op: Forest, k: KernelBuilder) -> None:
    rows, features = k.operand_types[0].shape
    schedule = k.schedule(ForestSchedule(), features)
    packed = pack_forest(op, dims.resolve(features, {}), schedule)
    forest = Operands(packed.layout, schedule, Tables(*map(k.table, packed.tables)), packed.counts)
    run_forest(k, forest, k.operand(0), k.result(), rows)
