"""Steps that move elements: views, crops, pads, joins, gathers and scatters."""

import math

import numpy as np

from tests.fuzz.choices import any_axis, cast, length, pick, shortest, some_axes, tensor
from tests.fuzz.draft import per_feed, require

_RANKS = (1, 2, 2, 3, 3, 4, 4, 5)
_END = 2**63 - 1


def transpose(g):
    x = pick(g, ranks=_RANKS[1:])
    return g.op("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def reshape(g):
    """Merges a run of axes, and splits the product another way."""
    x = pick(g, ranks=_RANKS)
    first = g.randrange(x.rank)
    stop = g.randint(first + 1, x.rank)
    fixed = math.prod(size for size in x.shape[first:stop] if isinstance(size, int))
    parts = [length(g, x, axis) for axis in range(first, stop) if isinstance(x.shape[axis], tuple)]
    for _ in range(g.randint(0, 2)):
        factor = g.choice([n for n in range(1, 20) if fixed % n == 0])
        parts.append(g.constant([factor], np.int64))
        fixed //= factor
    parts.append(g.constant([fixed], np.int64))
    g.shuffle(parts)
    while len(parts) > 1 and g.chance(0.5):
        parts.append(g.op("Mul", parts.pop(), parts.pop()))
    inferred = g.chance(0.3) and all(array.size for array in x.arrays)
    if inferred:
        parts[g.randrange(len(parts))] = g.constant([-1], np.int64)
    around = [length(g, x, axis) for axis in (*range(first), *range(stop, x.rank))]
    shape = g.op("Concat", *around[:first], *parts, *around[first:], axis=0)
    return g.op("Reshape", x, shape, allowzero=int(not inferred))


def unit_axes(g):
    x = pick(g)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.6):
        return g.op("Squeeze", x, [g.choice(ones)])
    if g.chance(0.3):
        return g.op("Flatten", x, axis=g.randint(0, x.rank))
    return g.op("Unsqueeze", x, [g.randint(0, x.rank)])


def crop(g):
    x = pick(g, ranks=_RANKS)
    axes = some_axes(g, x)
    steps = [g.choice((1, 1, 1, 1, 2, 3, -1, -2)) for _ in axes]
    starts = [g.choice((0, 0, 1, 1, 2, -2, -5) if step > 0 else (-1, -1, -2, 3)) for step in steps]
    ends = [g.choice((_END, _END, -1, -1, 3, 4, 8) if step > 0 else (-_END, -_END, 0, -4)) for step in steps]
    return g.op("Slice", x, starts, ends, axes, steps)


def trim(g):
    """A crop that the kernel before it can do, by dropping rows."""
    x = pick(g, ranks=_RANKS[1:])
    axes = [axis for axis in some_axes(g, x) if axis < x.rank - 1 or x.rank == 4] or [0]
    return g.op("Slice", x, [g.randint(0, 2) for _ in axes], [g.choice((_END, -1, 3)) for _ in axes], axes)


def split(g):
    x = pick(g, ranks=_RANKS)
    count = g.randint(2, 3)
    return g.op("Split", x, axis=any_axis(g, x), num_outputs=count, outputs=count)


def pad(g):
    x = pick(g, ranks=_RANKS)
    axes, mode = some_axes(g, x), g.choice(["constant"] * 6 + ["reflect", "edge", "wrap"])
    amounts = [g.choice((0, 1, 1, 2, 3, -1 if mode == "constant" else 0)) for _ in 2 * axes]
    if mode != "constant" or min(amounts) < 0:
        require(all(shortest(x.shape[axis]) > max(*amounts, 1) for axis in axes))
    fill = g.choice((None, None, tensor(g, [], x.dtype))) if mode == "constant" else None
    return g.op("Pad", x, amounts, fill, axes, mode=mode)


def concat(g):
    x = pick(g, ranks=_RANKS)
    axis = g.randrange(x.rank)

    def others(y):
        return y.dtype, y.rank, y.shape[:axis], y.shape[axis + 1 :]

    def part():
        if g.chance(0.6):
            return g.choice([y for y in g.pool if others(y) == others(x)])
        return tensor(g, [*x.shape[:axis], g.size(), *x.shape[axis + 1 :]], x.dtype)

    parts = [x, *(part() for _ in range(g.choice((1, 1, 2, 3))))]
    return g.op("Concat", *g.sample(parts, len(parts)), axis=axis)


def repeat(g):
    x = pick(g, ranks=(0, 1, 2, 3, 4))
    if x.rank and g.chance(0.3):
        return g.op("Tile", x, [g.choice((1, 1, 2, 3)) for _ in x.shape])
    shape = [g.size() if size == 1 else g.choice((1, size)) for size in [1] * g.randint(0, 1) + x.shape]
    return g.op("Expand", x, g.op("Shape", g.input(shape, bool)))


def _positions(g, shape, size):
    limit = shortest(size)
    require(limit)
    dtype = g.choice((np.int64, np.int64, np.int32))
    if all(isinstance(n, int) for n in shape) and g.chance(0.5):
        return g.constant(g.numbers.integers(-limit, limit, shape), dtype)
    return g.input(shape, dtype, lambda sizes, _: g.numbers.integers(-limit, limit, sizes))


def gather(g):
    x = pick(g, ranks=_RANKS)
    axis = g.randrange(x.rank)
    name = g.choice(("Gather", "Gather", "Gather", "GatherElements", "GatherND"))
    if name == "GatherND":
        return g.op(name, x, cast(g, _positions(g, [g.size(), 1], x.shape[0]), np.int64))
    shape = [g.size() for _ in range(g.randint(0, 2))]
    if name == "GatherElements":
        shape = [*x.shape[:axis], g.size(), *x.shape[axis + 1 :]]
    return g.op(name, x, _positions(g, shape, x.shape[axis]), axis=axis)


def scatter(g):
    """Positions repeat, so only a reduction makes the result definite, or a single update."""
    x = pick(g, "fi", ranks=_RANKS)
    reduction = g.choice(("none", "add", "max"))
    count = 1 if reduction == "none" else g.size()
    if g.chance(0.5):
        positions = cast(g, _positions(g, [count, 1], x.shape[0]), np.int64)
        return g.op("ScatterND", x, positions, tensor(g, [count, *x.shape[1:]], x.dtype), reduction=reduction)
    axis = g.randrange(x.rank)
    shape = [*x.shape[:axis], count, *x.shape[axis + 1 :]]
    operands = x, _positions(g, shape, x.shape[axis]), tensor(g, shape, x.dtype)
    return g.op("ScatterElements", *operands, axis=axis, reduction=reduction)


def from_sizes(g):
    x = pick(g, "fi", ranks=_RANKS)
    if x.rank > 1 and g.chance(0.4):
        return g.op("Trilu", x, g.constant(g.randint(-2, 2)), upper=g.randint(0, 1))
    size = g.op("Squeeze", length(g, x, -1))
    if g.chance(0.4):
        size = g.op(g.choice(("Div", "Mod", "Sub", "Min", "Max")), g.op("Add", size, g.randint(-3, 3)), 3)
        return g.op("Add", x, cast(g, size, x.dtype))
    return g.op("Add", x, cast(g, g.op("Range", g.constant(0), size, 1), x.dtype))


def sized_by_data(g):
    x = pick(g, ranks=(1, 2, 3))
    axis, kind = g.randrange(x.rank), g.randrange(5)
    amount = g.input([1], np.int64, lambda shape, _: g.numbers.integers(0, 5, shape))
    if kind == 0:
        require(x.exact)
        return g.op("NonZero", x)
    if kind == 1:
        return g.op("Compress", x, g.input([x.shape[axis]], bool), axis=axis)
    if kind == 2:
        return g.op("Slice", x, *g.choice(((amount, [_END]), ([0], amount))), [axis])
    if kind == 3:
        return g.op("Pad", x, g.op("Concat", amount, [1], axis=0), None, [axis])
    require(x.exact and all(all(per_feed(size)) for size in x.shape))
    return g.op("Unique", x, outputs=4, sorted=g.randint(0, 1))[g.choice((0, 0, 1, 2, 3))]


STEPS = {transpose: 9, reshape: 8, unit_axes: 3, crop: 8, split: 2, pad: 6, concat: 7, repeat: 3}
STEPS |= {gather: 4, scatter: 2, from_sizes: 2, sized_by_data: 3}
