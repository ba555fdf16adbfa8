"""Chooses the operands of a step."""

import numpy as np
from onnx import helper

from tests.fuzz.draft import per_feed, require

F32 = np.dtype(np.float32)
_TYPES = [np.dtype(t) for t in [*"f" * 16, *"ddeiiqq?bBhHIQ"]]


def any_type(g, kinds="fiub"):
    return g.choice([dtype for dtype in _TYPES if dtype.kind in kinds])


def pick(g, kinds="fiub", ranks=(0, 1, 2, 2, 3, 3, 3, 4, 4, 5), exact=False, where=lambda x: True):
    """A value from the pool, most often the latest. If none fits, a new input."""
    fitting = [
        x for x in g.pool if x.dtype.kind in kinds and x.rank in ranks and (x.exact or not exact) and where(x)
    ]
    if fitting:
        return fitting[-1] if g.chance(g.focus) else g.choice(fitting)
    x = g.input([g.size() for _ in range(g.choice(ranks))], any_type(g, kinds))
    require(where(x))
    g.pool.append(x)
    return x


def pick_or_feed(g, shape, where=lambda x: True):
    """A float32 value from the pool with the rank of `shape`, or else a new input of that shape."""

    def fits(x):
        return x.dtype == F32 and x.rank == len(shape) and where(x)

    if not any(map(fits, g.pool)):
        g.pool.append(g.input(shape, F32))
    return pick(g, where=fits)


def tensor(g, shape, dtype, fed=0.5):
    """Weights or an input."""
    fixed = all(isinstance(size, int) for size in shape)
    return g.weights(shape, dtype) if fixed and not g.chance(fed) else g.input(shape, dtype)


def partner(g, x, dtype=None, exact=False):
    """What broadcasts with `x`, perhaps only at run time."""
    dtype = np.dtype(dtype or x.dtype)
    known = [y for y in g.pool if y.dtype == dtype and (y.exact or not exact) and _broadcasts(x, y)]
    if known and g.chance(0.2 if known == [x] else 0.7):
        return g.choice(known)

    def stretching(size):
        if size == 1:
            return g.size() if g.chance(0.3) else 1
        if g.chance(0.15):
            return tuple(g.choice((1, n)) for n in per_feed(size))
        return 1 if g.chance(0.3) else size

    shape = [stretching(size) for size in x.shape]
    return tensor(g, shape[g.choice((0, 0, g.randint(0, x.rank))) :], dtype, fed=0.3)


def _broadcasts(x, y):
    pairs = (zip(a.shape[::-1], b.shape[::-1], strict=False) for a, b in zip(x.arrays, y.arrays, strict=True))
    return all(m == n or 1 in (m, n) for pair in pairs for m, n in pair)


def any_axis(g, x):
    return g.randrange(-x.rank, x.rank)


def some_axes(g, x):
    return g.sample(range(x.rank), min(g.choice((1, 1, 2, g.randint(1, x.rank))), x.rank))


def shortest(size):
    return min(per_feed(size))


def length(g, x, axis):
    """The size of an axis, as a vector of one int64."""
    size = x.shape[axis]
    if isinstance(size, int) and g.chance(0.8):
        return g.constant([size], np.int64)
    return g.op("Gather", g.op("Shape", x), [axis])


def cast(g, x, dtype):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
