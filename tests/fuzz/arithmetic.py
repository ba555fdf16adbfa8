"""Steps that compute on elements, or along axes."""

import numpy as np

from tests.fuzz.choices import any_axis, any_type, cast, partner, pick, shortest, some_axes
from tests.fuzz.draft import magnitude, require


def unary(g):
    x = pick(g)
    names = {"f": ("Neg", "Abs", "Relu", "Relu", "Identity"), "i": ("Neg", "Abs", "Sign", "BitwiseNot")}
    if x.dtype.kind != "b" and g.chance(0.25):
        return g.op("Clip", x, g.choice((None, 0, 1)), g.choice((None, 1, 6)))
    return g.op(g.choice(names.get(x.dtype.kind, ["Not" if x.dtype == bool else "BitwiseNot"])), x)


def curve(g):
    x = pick(g, "f")
    name = g.choice(("Sigmoid", "Tanh", "Erf", "Exp", "Log", "Sqrt", "Reciprocal", "Pow", "other", "other"))
    if name == "other":
        name = g.choice(("LeakyRelu", "HardSigmoid", "HardSwish", "Softsign", "Elu", "Softplus", "Sin"))
        require(x.dtype != np.float64)  # onnxruntime expands some of them with float32 constants
    if name in ("Log", "Sqrt", "Reciprocal", "Pow"):
        x = g.op("Add", g.op("Abs", x), 0.5)
    return g.op(name, x, *[g.choice((2, 3, -1, 0.5, -0.5, 1, 1.5))] * (name == "Pow"))


def binary(g):
    x = pick(g)
    names = ["Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"]
    names += ["BitwiseAnd", "BitwiseOr", "BitwiseXor"] * (x.dtype.kind != "f")
    name = g.choice(["And", "Or", "Xor"] if x.dtype == bool else names)
    return g.op(name, *g.sample([x, partner(g, x)], 2))


def divide(g):
    x = pick(g, "fiu")
    if x.dtype.kind == "u" and g.chance(0.4):
        count = g.op("BitwiseAnd", partner(g, x), 7)
        return g.op("BitShift", x, count, direction=g.choice(("LEFT", "RIGHT")))
    y = g.constant(g.choice((1, 2, 3, 8)), x.dtype) if g.chance(0.4) else partner(g, x, exact=True)
    if not all(array.all() for array in y.arrays):
        y = g.op("Add", g.op("Abs", y), 1) if x.dtype.kind == "f" else g.op("BitwiseOr", y, 1)
    require(max(map(magnitude, x.arrays)) < 2**14)
    if x.exact and y.exact and g.chance(0.3):
        return g.op("Mod", x, y, fmod=int(x.dtype.kind == "f" or g.chance(0.5)))
    return g.op("Div", x, y)


def jump(g):
    x = pick(g, "fiu", exact=True)
    if x.dtype.kind == "f" and g.chance(0.4):
        return g.op(g.choice(("Floor", "Ceil", "Round", "Sign")), x)
    return g.op(g.choice(("Less", "Greater", "Equal", "LessOrEqual")), x, partner(g, x, exact=True))


def where(g):
    x = pick(g)
    return g.op("Where", partner(g, x, bool), *g.sample([x, partner(g, x)], 2))


def convert(g):
    x, dtype = pick(g), any_type(g, g.choice(("f", "iub", "iub")))
    if x.dtype.kind == "f" and dtype.kind != "f":
        require(x.exact and max(map(magnitude, x.arrays)) < 127)
        x = g.op("Abs", x) if dtype.kind == "u" else x
    return cast(g, x, dtype)


def reduce(g):
    x = pick(g, "fi", ranks=(1, 2, 3, 3, 4, 4, 5))
    names = ["Sum", "Sum", "Sum", "Max", "Min", "L1", "SumSquare"]
    names += ["Mean", "Mean", "Prod", "L2", "LogSumExp"] * (x.dtype.kind == "f")
    name, axes = g.choice(names), some_axes(g, x)
    # onnxruntime saturates integers, and has its own ideas about no elements.
    require(x.dtype.kind == "f" or max(map(magnitude, x.arrays)) < 200)
    require(name in ("Sum", "L1", "SumSquare") or all(shortest(x.shape[axis]) for axis in axes))
    # It also adds the powers one by one, and over a long axis drifts further than the estimate allows.
    require(name != "LogSumExp" or max(array.size for array in x.arrays) <= 10_000)
    return g.op(f"Reduce{name}", x, axes, keepdims=g.randint(0, 1))


def along_axis(g):
    x = pick(g, "f", ranks=(1, 2, 3, 4))
    name, axis = g.choice(("Softmax", "Softmax", "LogSoftmax", "CumSum")), g.choice((-1, any_axis(g, x)))
    if name == "CumSum":
        return g.op(name, x, g.constant(axis), exclusive=g.randint(0, 1), reverse=g.randint(0, 1))
    return g.op(name, x, axis=axis)


def order(g):
    x = pick(g, "fi", ranks=(1, 2, 3, 4), exact=True)
    axis = any_axis(g, x)
    require(shortest(x.shape[axis]))
    if g.chance(0.5):
        options = {"keepdims": g.randint(0, 1), "select_last_index": g.randint(0, 1)}
        require(all(array.size for array in x.arrays))  # onnxruntime gets the shape wrong
        return g.op(g.choice(("ArgMax", "ArgMin")), x, axis=axis % x.rank, **options)
    count = g.randint(1, shortest(x.shape[axis]))
    return g.op("TopK", x, [count], axis=axis, largest=g.randint(0, 1), outputs=2)


STEPS = {unary: 5, curve: 4, binary: 14, divide: 3, jump: 3, where: 3, convert: 5}
STEPS |= {reduce: 7, along_axis: 2, order: 1}
