"""Derives wasmc/kernels/math/coefficients.py. To write it: python -m tests.kernels.math.derive"""

from functools import reduce
from itertools import groupby
from pathlib import Path

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 60
NODES = 300
HALF_LN2 = mp.mpf("0.3468")  # a little more, for the rounding of x / ln 2
LOG_RANGE = mp.mpf("0.1716") ** 2
QUARTER_PI = mp.mpf("0.7855") ** 2


def horner(coefficients, x):
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def minimax(function, weight, low, high, terms, poles=0):
    """Remez's exchange: the P and Q = 1 + ... that minimize the largest |weight (P/Q - function)|."""
    low, high = mp.mpf(low), mp.mpf(high)
    xs = [low + (high - low) * (1 - mp.cospi((i + mp.mpf(0.5)) / NODES)) / 2 for i in range(NODES)]
    ys, ws = [function(x) for x in xs], [abs(weight(x)) for x in xs]
    count = terms + poles + 1
    chosen = [int((i + 0.5) * NODES / count) for i in range(count)]
    q = [1]
    for _ in range(25):
        rows = [
            [xs[i] ** k for k in range(terms)]
            + [-ys[i] * xs[i] ** k for k in range(1, poles + 1)]
            + [(-1) ** j * horner(q, xs[i]) / ws[i]]
            for j, i in enumerate(chosen)
        ]
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([ys[i] for i in chosen])))
        p, q = solution[:terms], [1, *solution[terms:-1]]
        errors = [w * (horner(p, x) / horner(q, x) - y) for x, y, w in zip(xs, ys, ws, strict=True)]
        size = [abs(error) for error in errors]
        if max(size) < abs(solution[-1]) * 1.02:
            break
        positive = [error > 0 for error in errors]
        chosen = [max(run, key=size.__getitem__) for _, run in groupby(range(NODES), positive.__getitem__)]
        while len(chosen) > count:
            chosen.pop(0 if size[chosen[0]] < size[chosen[-1]] else -1)
    return p, q, max(size)


def odd(function, first, skip=1):
    """f(x) = x (first[0] + first[1] z + ... + z^skip P(z)) with z = x^2: the target and weight of P."""

    def ratio(z):
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return lambda z: (ratio(z) - horner(first, z)) / z**skip, lambda z: z**skip / ratio(z)


def fits():
    """Each name, what it approximates, its target and weight, its range, and its terms by precision."""
    exp = (lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r))
    quick = (lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r))
    cos = (lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z**2)
    atanh = odd(lambda s: 2 * mp.atanh(s), [2])
    atanh_tail = odd(lambda s: 2 * mp.atanh(s), [2, mp.mpf(2) / 3], 2)

    def x_of(u):
        return (1 + 2 * u) / (1 - u)

    erfc = (lambda u: mp.erfc(x_of(u)) * mp.exp(x_of(u) ** 2), lambda u: mp.exp(-(x_of(u) ** 2)))
    return [
        ("EXP", "exp(r) = 1 + r P(r)", quick, (-HALF_LN2, HALF_LN2), {32: 5}),
        ("EXPM1", "expm1(r) = r + r^2 P(r)", exp, (-HALF_LN2, HALF_LN2), {32: 5, 64: 11}),
        ("LOG", "2 atanh(s) = 2 s + s^3 P(s^2)", atanh, (0, LOG_RANGE), {32: 3, 64: 7}),
        ("LOG_TAIL", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)", atanh_tail, (0, LOG_RANGE), {64: 8}),
        ("TANH", "tanh(x) = x + x^3 P(x^2)", odd(mp.tanh, [1]), (0, "0.49"), {64: 12}),
        ("ERF", "erf(x) = x + x P(x^2)", odd(mp.erf, [1], 0), (0, 1), {64: 12}),
        ("ERFC", "erfc(x) = exp(-x^2) P((x - 1) / (x + 2))", erfc, (0, "0.625"), {64: 13}),
        ("SIN", "sin(r) = r + r^3 P(r^2)", odd(mp.sin, [1]), (0, QUARTER_PI), {32: 4, 64: 6}),
        ("COS", "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)", cos, (0, QUARTER_PI), {32: 3, 64: 6}),
        ("ATAN", "atan(t) = t + t^3 P(t^2)", odd(mp.atan, [1]), (0, "0.3025"), {32: 6, 64: 14}),
    ]


def rounded(coefficients, bits):
    return tuple(float(str(np.float32(float(c)))) if bits == 32 else float(c) for c in coefficients)


def pieces(value, bits, count):
    """Floats of `bits` bits that add up to `value`. The last has all 53."""
    found = []
    for width in [bits] * (count - 1) + [53]:
        with mp.workprec(width):
            found.append(float(+value))
        value -= found[-1]
    return tuple(found)


def derive():
    """The name, value and description of each constant."""
    for name, formula, (target, weight), (low, high), sizes in fits():
        for bits, terms in sizes.items():
            p, _, error = minimax(target, weight, low, high, terms)
            yield f"{name}_{bits}", rounded(p, bits), f"{formula}, within {mp.nstr(error, 2)}"
    p, q, error = minimax(*odd(mp.erf, [0], 0), 0, 16, 6, 5)
    yield "ERF_ABOVE_32", rounded(p, 32), f"erf(x) = x P(x^2) / Q(x^2), within {mp.nstr(error, 2)}"
    yield "ERF_BELOW_32", rounded(q, 32), "That Q"
    yield "LN2_32", pieces(mp.log(2), 15, 2), "The first piece times an exponent is exact"
    yield "LN2_64", pieces(mp.log(2), 40, 2), "The first piece times an exponent is exact"
    yield "HALF_PI", pieces(mp.pi / 2, 53, 2), "Twice the precision of float64"
    yield "HALF_PI_PIECES", pieces(mp.pi / 2, 33, 4), "Each of the first three times 20 bits is exact"
    with mp.workprec(1400):
        digits = tuple(int(mp.ldexp(2 / mp.pi, 26 * i)) % 2**26 for i in range(1, 46))
    yield "TWO_OVER_PI", digits, "Its digits in base 2^26"


if __name__ == "__main__":
    lines = [
        '"""Minimax polynomials, lowest power first, and constants in pieces.\n',
        'Written by tests/kernels/math/derive.py. Do not edit.\n"""\n\n# fmt: off',
    ]
    for name, values, description in derive():
        step = 9 if isinstance(values[0], int) else 4
        rows = (", ".join(map(repr, values[at : at + step])) for at in range(0, len(values), step))
        lines += [f"\n# {description}\n{name} = (", *(f"    {row}," for row in rows), ")"]
    Path("wasmc/kernels/math/coefficients.py").write_text("\n".join(lines) + "\n")
