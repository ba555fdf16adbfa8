"""The scalar functions that the graph IR and the loop IR share."""

from enum import Enum

from wasmc.base.dtypes import DType


class Fn(Enum):
    """A function of one element of each operand. Integers wrap around, and nothing traps."""

    NEG = "neg"
    ABS = "abs"
    NOT = "not"  # logical for bool, bitwise for integers; so are AND, OR and XOR
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"  # ties go to the even neighbour
    TRUNC = "trunc"
    SQRT = "sqrt"
    EXP = "exp"
    EXPM1 = "expm1"
    LOG = "log"
    LOG1P = "log1p"
    TANH = "tanh"
    SIGMOID = "sigmoid"
    ERF = "erf"
    SIN = "sin"
    COS = "cos"
    ATAN = "atan"
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"  # an integer quotient is truncated toward zero, and is 0 for a divisor of 0
    REM = "rem"  # has the sign of the dividend; an integer remainder is 0 for a divisor of 0
    POW = "pow"
    MIN = "min"  # MIN and MAX give NaN if either operand is NaN
    MAX = "max"
    AND = "and"
    OR = "or"
    XOR = "xor"
    SHL = "shl"  # a shift by the type's width or more moves every bit out
    SHR = "shr"
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    LE = "le"
    SELECT = "select"  # (condition, if true, if false)


COMPARISONS = frozenset({Fn.EQ, Fn.NE, Fn.LT, Fn.LE})
TRANSCENDENTAL = frozenset(
    {Fn.EXP, Fn.EXPM1, Fn.LOG, Fn.LOG1P, Fn.TANH, Fn.SIGMOID, Fn.ERF, Fn.SIN, Fn.COS, Fn.ATAN, Fn.POW}
)


def accepts(fn: Fn, dtype: DType) -> bool:
    """Whether `fn` is defined on operands of this type."""
    if fn in TRANSCENDENTAL or fn in (Fn.FLOOR, Fn.CEIL, Fn.ROUND, Fn.TRUNC, Fn.SQRT):
        return dtype.is_float
    if fn in (Fn.NOT, Fn.AND, Fn.OR, Fn.XOR):
        return not dtype.is_float
    if fn in (Fn.SHL, Fn.SHR):
        return dtype.is_integer
    return dtype is not DType.BOOL or fn in COMPARISONS or fn in (Fn.SELECT, Fn.MIN, Fn.MAX)


def identity(fn: Fn, dtype: DType) -> float:
    """The result of reducing no elements with `fn`."""
    return {Fn.ADD: 0, Fn.MUL: 1, Fn.MIN: dtype.highest, Fn.MAX: dtype.lowest}[fn]
