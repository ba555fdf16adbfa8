"""What the original answers for groups of records, and the comparison of a bundle with that."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError, VerificationError
from wasmc.frontend.tabular.model import RecordModel
from wasmc.records.schema import Method
from wasmc.verify import ties
from wasmc.verify.compare import difference
from wasmc.verify.frames import for_javascript, for_original
from wasmc.verify.hard_rows import HUGE, Rows
from wasmc.verify.verdict import Verdict

Runner: TypeAlias = Callable[[str, Rows], Any]
"""Runs a method, and raises `InputError` if it refuses a row."""

SAMPLE = "the sample"
_REFUSALS = 6  # of each group, how many refused rows are tried: the original takes them one by one
_ROUNDING = "the original's own answer changes as much with the last bits of its input"


@dataclass(frozen=True)
class _Group:
    accepted: Rows
    refused: Rows
    expected: Mapping[str, Array]


class Answers:
    """`probe` is a bundle: it finds the refused rows much faster than the original could."""

    def __init__(
        self, model: RecordModel, groups: Mapping[str, Rows], probe: Runner, tolerance: float
    ) -> None:
        self.model = model
        self.tolerance = tolerance
        self.notes: list[str] = []
        self.excused: Counter[str] = Counter()
        self.groups: dict[str, _Group] = {}
        self._first = model.schema.methods[0].name
        self._checked: list[str] = []
        self._worst = 0.0
        try:
            for name, rows in groups.items():
                self.groups[name] = self._group(name, rows, probe)
        except ImportError as error:
            self.notes.append(f"The original cannot run here: {error}.")
        if self.groups and not any(len(group.accepted) for group in self.groups.values()):
            self.notes.append("The model refuses every generated row. Give a sample.")
            self.groups = {}

    def check(self, name: str, runner: Runner, limit: int | None = None) -> None:
        """Raises `VerificationError` unless `runner` answers and refuses as the original does."""
        for place, group in self.groups.items():
            for row in group.refused:
                if _accepted(partial(runner, self._first), row[None]).any():
                    raise self._mismatch(name, place, row, "accepts a row that the original refuses")
            rows = group.accepted[:limit]
            for method in self.model.schema.methods if len(rows) else ():
                try:
                    actual = _array(runner(method.name, rows))
                except InputError as error:
                    raise VerificationError(
                        f"{name} refuses {place}, which the original accepts: {error}"
                    ) from None
                if method.name in group.expected:
                    self._compare(name, place, method, rows, group.expected[method.name][:limit], actual)
        self._checked.append(name)

    def verdict(self) -> Verdict:
        count = sum(len(group.accepted) + len(group.refused) for group in self.groups.values())
        notes = [
            f"On {rows:,} row{'s' * (rows > 1)} the bundle differs from the original, where {reason}."
            for reason, rows in self.excused.items()
        ]
        reference = "the original model" if self.groups else None
        return Verdict(
            reference, tuple(self._checked), count, self._worst, self.tolerance, (*self.notes, *notes)
        )

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _original(self, method: str, rows: Rows) -> Array:
        assert self.model.original
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return _array(self.model.original(method, for_original(rows, self.model)))

    def _refusal(self, rows: Rows) -> Exception | None:
        try:
            self._original(self._first, rows)
        except ImportError:
            raise
        except Exception as error:  # each library has its own
            return error
        return None

    def _group(self, place: str, rows: Rows, probe: Runner) -> _Group:
        kept = _accepted(partial(probe, self._first), rows)
        accepted, refused = rows[kept], []
        for row in rows[~kept][:_REFUSALS]:
            if self._refusal(row[None]):
                refused.append(row)
            elif place == SAMPLE:
                raise self._mismatch("the bundle", place, row, "refuses a row that the original accepts")
            else:
                self._note(f"The bundle refuses some of {place}, which the original accepts.")
        if place == SAMPLE and not kept.all():
            self.notes.append(f"The model refuses {(~kept).sum():,} of the sample's {len(rows):,} rows.")
        expected = {}
        for method in self.model.schema.methods if len(accepted) else ():
            try:
                expected[method.name] = self._original(method.name, accepted)
            except ImportError:
                raise
            except Exception as error:
                if method.name == self._first:
                    raise self._unexpected(place, accepted, error) from None
                self._note(f"{method.name} was not checked on all rows, as the original's fails: {error}")
        return _Group(accepted, np.array(refused, object), {} if place.endswith(HUGE) else expected)

    def _unexpected(self, place: str, rows: Rows, error: Exception) -> VerificationError:
        while len(rows) > 1:
            half = rows[: len(rows) // 2]
            rows = half if self._refusal(half) else rows[len(half) :]
        cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        return self._mismatch(
            "the bundle", place, rows[0], f"accepts what the original's {self._first} refuses ({cause})"
        )

    def _compare(
        self, name: str, place: str, method: Method, rows: Rows, expected: Array, actual: Array
    ) -> None:
        if expected.shape != actual.shape:
            raise VerificationError(
                f"{name}: {method.name} has the shape {list(actual.shape)}, and "
                f"should have {list(expected.shape)}."
            )
        wrong = self._wrong(method, expected, actual)
        excused = np.zeros(len(rows), bool)
        if wrong.any():
            for reason, own in self._excuses(method, rows[wrong], expected, actual[wrong]).items():
                self.excused[reason] = max(self.excused[reason], int(own.sum()))
                excused[np.flatnonzero(wrong)[own]] = True
            self.excused = +self.excused
        if (wrong & ~excused).any():
            at = int(np.argmax(wrong & ~excused))
            got, want = (np.array2string(np.asarray(x[at]), threshold=12) for x in (actual, expected))
            problem = f"gives {got} from {method.name}, and the original {want}"
            problem += f" ({wrong.sum():,} of {len(rows):,} rows differ)"
            raise self._mismatch(name, place, rows[at], problem)
        if not method.labels:
            found = difference(expected[~wrong].astype(np.float64), actual[~wrong], self.tolerance)
            self._worst = max(self._worst, min(found.error, self.tolerance))

    def _wrong(self, method: Method, expected: Array, actual: Array, scale: Array | None = None) -> Array:
        if method.labels:
            differs = expected.astype(object) != actual.astype(object)
        else:
            expected = expected.astype(np.float64)
            sizes = abs(expected if scale is None else scale.astype(np.float64))
            allowed = self.tolerance * sizes[np.isfinite(sizes)].max(initial=0)
            with np.errstate(invalid="ignore"):
                close = (abs(expected - actual) <= allowed) | (expected == actual)
            differs = ~(close | (np.isnan(expected) & np.isnan(actual)))
        return np.asarray(differs.reshape(len(differs), -1).any(1))

    def _excuses(self, method: Method, rows: Rows, scale: Array, actual: Array) -> dict[str, Array]:
        found = ties.undecided(self.model, rows)
        if step := ties.rounding_step(self.model):
            nearby = ties.nudged(self.model, rows, step, partial(self._original, method.name))
            options = nearby if method.labels or not nearby else [ties.nearest_within(actual, nearby)]
            near = np.zeros(len(rows), bool)
            for option in options:
                near |= ~self._wrong(method, option, actual, scale)
            names = [own.name for own in self.model.schema.methods if not own.splits]
            scores = next((own for own in ("decision_function", "predict_proba") if own in names), None)
            if scores and len(method.labels) == 1:
                near |= ties.close_calls(self._original(scores, rows), step)
            found[_ROUNDING] = near & ~np.any([np.zeros_like(near), *found.values()], axis=0)
        return found

    def _mismatch(self, name: str, place: str, row: Array, problem: str) -> VerificationError:
        shown = repr(for_javascript(row[None], self.model.schema)[0])
        shown = shown if len(shown) < 600 else shown[:600] + "..."
        return VerificationError(f"on {place}, {name} {problem}. The row is {shown}.")


def _accepted(run: Callable[[Rows], Any], rows: Rows) -> Array:
    try:
        run(rows)
    except InputError:
        if len(rows) == 1:
            return np.zeros(1, bool)
        return np.concatenate([_accepted(run, half) for half in np.array_split(rows, 2)])
    return np.ones(len(rows), bool)


def _array(result: Any) -> Array:
    if isinstance(result, list) and result and np.ndim(result[0]) == 2:
        return np.hstack(result)
    return np.asarray(result.toarray() if hasattr(result, "toarray") else result)
