"""NumPy's functions that are no ufuncs, on stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial, reduce
from typing import Any

import numpy as np

from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.frontend.tabular.search import interpolate
from wasmc.frontend.traced import operations
from wasmc.frontend.traced.array import Array, cell_of
from wasmc.frontend.traced.cells import FLOAT, INT, Cell, Number, looked_up, note, number, spread, tensor_of
from wasmc.frontend.traced.reductions import REDUCTIONS, within_rows
from wasmc.frontend.traced.refusals import Refusal, across_rows
from wasmc.frontend.traced.values import FILTER, Traced, call_ufunc, elementwise, is_pandas
from wasmc.graph import ops


def holds_traced(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, Traced) or (isinstance(value, list | tuple) and any(map(holds_traced, value)))


def as_array(value: Any) -> Any:
    """An `Array`, or a constant as it is."""
    if is_pandas(value):
        return value.to_numpy()
    return _stack(value) if isinstance(value, list | tuple) and holds_traced(value) else value


def _asarray(a: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    array = as_array(a) if dtype is None else as_array(a).astype(dtype, copy=False)
    return array.copy() if copy else array


def _on_arrays(function: Callable[..., Cell], *operands: Any) -> Any:
    return elementwise(function, *map(as_array, operands))


def _on_numbers(name: str, function: Callable[[Number], Cell], x: Any) -> Any:
    return _on_arrays(lambda cell: function(number(cell, name)), x)


def _where(condition: Any, *choices: Any) -> Any:
    def choose(flags: Cell, a: Cell, b: Cell) -> Cell:
        return operations.choose(number(flags, "a condition").truth, a, b, pandas=False)

    if not choices:
        raise Refusal(FILTER)
    flags = Array(condition.trace, condition.cell) if isinstance(condition, Traced) else condition
    return _on_arrays(choose, flags, *choices)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    cases = list(zip(condlist, choicelist, strict=True))
    return reduce(lambda rest, case: _where(*case, rest), reversed(cases), default)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return a.clip(low, high) if isinstance(a, Traced) else np.minimum(np.maximum(a, low), high)


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Array:
    parts = list(map(as_array, arrays))
    if not all(isinstance(part, Array) for part in parts):
        raise Refusal(
            "it joins the rows with an array of fixed length. Use `np.ones_like(x)` for a constant."
        )
    first = parts[0]
    if not isinstance(first.sizes[axis], int):
        raise across_rows("joining along the rows", "Put columns side by side with `np.column_stack`.")
    if first.ndim == 2 and axis % 2 == 1 and any(isinstance(part.contents, tuple) for part in parts):
        joined = Array(first.trace, tuple(cell for part in parts for cell in part.split()))
        alike = len({part.dtype for part in parts}) == 1
        return joined if alike or joined.dtype.kind == "O" else joined.promoted()
    numbers = [number(part.cell, "joining arrays") for part in parts]
    dtype = operations.common_type(numbers)
    return Array(first.trace, Number(ops.concat([x.held_as(dtype) for x in numbers], axis), dtype))


def _expand_dims(a: Any, axis: int) -> Any:
    array = as_array(a)
    if not isinstance(array, Array):
        return np.expand_dims(array, axis)
    shape = list(array.shape)
    shape.insert(axis % (array.ndim + 1), 1)
    return array.reshape(shape)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return _concatenate([_expand_dims(array, axis) for array in arrays], axis)


def _stacked_on(axis: int, tup: Sequence[Any]) -> Array:
    parts = list(map(as_array, tup))
    return _concatenate([_expand_dims(x, axis) if getattr(x, "ndim", 1) == 1 else x for x in parts], axis)


def _filled_like(a: Any, fill_value: Any, dtype: Any = None) -> Array:
    cell = spread(cell_of(np.array(fill_value, dtype or as_array(a).dtype)), a.sizes)
    return Array(a.trace, cell)


def _reduction(name: str, a: Any, axis: Any = None, **options: Any) -> Any:
    """NumPy leaves a DataFrame to the method of pandas, which skips missing values."""
    if is_pandas(a) and a.ndim == 2 and name in REDUCTIONS and name != "median":
        return a.reduce(name, axis, **{"ddof": 0, **options})
    return as_array(a).reduce(name.removeprefix("nan"), axis, skipna=name.startswith("nan"), **options)


def _fold(name: str, array: Any, axis: Any = 0, **options: Any) -> Any:
    """`ufunc.reduce`, which skips no missing value, even in a DataFrame."""
    if is_pandas(array) and array.ndim == 2 and name not in ("any", "all"):
        return array.reduce(name, axis, skipna=False, **options)
    return as_array(array).reduce(name, axis, **options)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array = as_array(a)
    if weights is None:
        return array.mean(axis)
    (own,) = within_rows("average", array.sizes, axis)
    shares = np.reshape(weights, (-1, *(1,) * (array.ndim - 1 - own)))
    return (array * shares).sum(axis) / shares.sum()


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    sizes = abs(as_array(x) * 1.0)
    if ord is None or ord == "fro":
        ord = 2
    elif len(within_rows("norm", sizes.sizes, axis)) > 1:
        raise Refusal("of the norms of a matrix, only the default one is traced. Give one axis.")
    if abs(ord) == np.inf:
        return sizes.reduce("max" if ord > 0 else "min", axis, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).astype(sizes.dtype).sum(axis, keepdims=keepdims)
    return (sizes**ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def _cumsum(a: Any, axis: int | None = None) -> Any:
    """NumPy leaves a DataFrame to pandas, which sums past a missing value."""
    (own,) = within_rows("cumsum", as_array(a).sizes, axis)
    x = number(as_array(a.fillna(0) if is_pandas(a) else a).cell, "cumsum")
    dtype = x.dtype if x.dtype.kind == "f" else INT
    sums = Array(as_array(a).trace, Number(ops.accumulate(Fn.ADD, x.floats, own), dtype))
    return a.labelled(sums, a.columns).mask(a.isna()) if is_pandas(a) else sums


def _matmul(a: Any, b: Any, frame_method: bool = True) -> Any:
    """`@` on a DataFrame goes by the names of the columns and keeps labels. `numpy.dot` does neither."""
    if frame_method and is_pandas(a) and a.ndim == 2 and hasattr(b, "loc") and not isinstance(b, Traced):
        b = b.loc[a.columns]
    left, right = (number(cell_of(as_array(x)), "matmul") for x in (a, b))
    if isinstance(b, Traced) == isinstance(a, Traced) or not isinstance(left.values.shape[-1], int):
        raise across_rows("this product", "Multiply by constant weights, or write `(a * b).sum(axis=1)`.")
    within_rows("this product", right.values.shape, -min(2, right.values.rank))
    dtype = operations.common_type([left, right])
    trace = (a if isinstance(a, Traced) else b).trace
    result = Array(trace, Number(ops.matmul(left.held_as(dtype), right.held_as(dtype)), dtype))
    return a.labelled(result, getattr(b, "columns", None)) if is_pandas(a) and frame_method else result


def _check_ascending(edges: Any) -> None:
    if holds_traced(edges) or (np.diff(edges) < 0).any():
        raise Refusal("the edges must be constants in ascending order.")


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    def count(values: Number) -> Cell:
        note(values, bins)
        return operations.edges_below(values, list(bins), inclusive=not right)

    _check_ascending(bins)
    return _on_numbers("digitize", count, x)


def _interp(x: Any, xp: Any, fp: Any, left: float | None = None, right: float | None = None) -> Any:
    _check_ascending(xp)
    knots, heights = np.asarray(xp, float), np.asarray(fp, float)

    def between(cell: Number) -> Cell:
        note(cell, knots)
        at = cell.held_as(FLOAT)
        y = ops.reshape(interpolate(ops.reshape(at, (at.size, 1)), [knots], [heights]), at.shape)
        y = y if left is None else ops.where(at < float(knots[0]), float(left), y)
        y = y if right is None else ops.where(at > float(knots[-1]), float(right), y)
        return Number.of(ops.where(ops.isnan(at), np.nan, y) if len(knots) > 1 else y)

    return _on_numbers("interp", between, x)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    """A table of constants, read at positions that the data gives."""
    if holds_traced(a) or (np.ndim(a) > 1 and axis != 0):
        raise Refusal(
            "take is traced on a table of constants, along its first axis. Index with `x[:, [...]]`."
        )
    whole = tensor_of(as_array(indices).astype(int).cell)
    positions = ops.checked_positions(ops.cast(whole, DType.I64), len(a))
    if np.asarray(a).dtype.kind in "biuf":
        return Array(indices.trace, Number.of(ops.lookup(ops.constant(a), positions)))
    return Array(indices.trace, looked_up(positions, list(a)))


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = as_array(a), as_array(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


def _isin(element: Any, test_elements: Any, invert: bool = False) -> Any:
    if isinstance(test_elements, Set | Mapping):
        raise Refusal("NumPy takes a set or a dict for one object, and finds nothing in it. Pass a list.")
    found = _on_arrays(lambda x: operations.among(x, list(test_elements), pandas=False), element)
    return ~found if invert else found


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    return _on_numbers("nan_to_num", lambda own: operations.without_nan(own, nan, posinf, neginf), x)


def _method(name: str) -> Callable[..., Any]:
    return lambda a, *args, **options: getattr(as_array(a), name)(*args, **options)


_FOLDS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_FOLDS |= {"logical_and": "all", "logical_or": "any"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_reduction, name) for name in (*REDUCTIONS, "argmin", "argmax")},
    **{f"nan{name}": partial(_reduction, f"nan{name}") for name in REDUCTIONS if name not in ("any", "all")},
    **{f"{name}.reduce": partial(_fold, own) for name, own in _FOLDS.items()},
    **{name: _method(name) for name in ("ravel", "squeeze", "transpose", "copy", "astype")},
    **dict.fromkeys(("asarray", "asanyarray", "ascontiguousarray"), _asarray),
    **dict.fromkeys(("round", "around"), lambda a, decimals=0: a.round(decimals)),
    "amin": partial(_reduction, "min"),
    "amax": partial(_reduction, "max"),
    "array": partial(_asarray, copy=True),
    "average": _average,
    "clip": _clip,
    "column_stack": partial(_stacked_on, 1),
    "concatenate": _concatenate,
    "count_nonzero": lambda a, axis=None: call_ufunc(np.not_equal, as_array(a), 0).sum(axis),
    "cumsum": _cumsum,
    "digitize": _digitize,
    "dot": partial(_matmul, frame_method=False),
    "expand_dims": _expand_dims,
    "full_like": _filled_like,
    "hstack": lambda tup: _concatenate(tup, min(as_array(tup[0]).ndim - 1, 1)),
    "interp": _interp,
    "isclose": _isclose,
    "isin": _isin,
    "linalg.norm": _norm,
    "matmul": _matmul,
    "nan_to_num": _nan_to_num,
    "ndim": lambda a: a.ndim,
    "ones_like": partial(_filled_like, fill_value=1),
    "ptp": lambda a, axis=None: as_array(a).max(axis) - as_array(a).min(axis),
    "reshape": lambda a, shape: as_array(a).reshape(shape),
    "searchsorted": lambda a, v, side="left": _digitize(v, a, right=side == "left"),
    "select": _select,
    "shape": lambda a: a.shape,
    "stack": _stack,
    "take": _take,
    "vstack": partial(_stacked_on, 0),
    "where": _where,
    "zeros_like": partial(_filled_like, fill_value=0),
}
FUNCTIONS = {f"numpy.{name}": function for name, function in _FUNCTIONS.items()}
