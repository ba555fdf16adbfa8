import numpy as np

from tests.compiled import compiled
from wasmc.base.dtypes import DType
from wasmc.graph import ops


def test_a_slot_may_grow_after_a_size_is_bound():
    def function(x, n):
        count = ops.size_from(ops.validate(n, n > 0, "n must be positive"))
        return ops.lookup(ops.softmax(ops.softmax(x) * 9), ops.iota(count)) + ops.iota(count, DType.F32)

    compiled(function, (500,), (DType.I64,)).check(
        {"x0": np.linspace(0, 9, 500, dtype="f"), "x1": np.array(400)}
    )


def test_carried_values_take_turns_without_overwriting_each_other():
    def fibonacci(a, b, steps):
        return ops.scan(steps.shape[0], [a, b], [], lambda step, a, b: [b, a + b, a * step])

    def expected(a, b, steps):
        items = np.zeros((len(steps), *a.shape), "f")
        for step in range(len(steps)):
            a, b, items[step] = b, a + b, a * step
        return a, b, items

    model = compiled(fibonacci, ("n",), ("n",), ("steps",))
    for steps in range(4):
        model.check(oracle=expected, n=5, steps=steps)
