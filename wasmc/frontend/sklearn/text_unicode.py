"""Asks this Python what it does with each character, and writes the answers as the tables of a text spec."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

_END = sys.maxunicode + 1


@cache
def _everything() -> str:
    return np.arange(_END, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _assigned() -> str:
    """Only these can have a case, a decomposition or a combining class."""
    return "".join(
        letter for letter in _everything() if unicodedata.category(letter) not in ("Cn", "Co", "Cs")
    )


def _steps(edges: Iterable[int]) -> list[int]:
    return [after - before for before, after in pairwise([0, *edges])]


def _set_of(letters: Iterable[str]) -> list[int]:
    codes = set(map(ord, letters))
    return _steps(sorted(codes ^ {code + 1 for code in codes}))


@lru_cache(maxsize=256)
def matching(atom: str, flags: int) -> tuple[int, ...]:
    """The set of characters that a pattern for one character matches."""
    runs = re.finditer(f"{atom}+", _everything(), flags)
    return tuple(_steps(edge for run in runs for edge in run.span()))


@cache
def case_tables() -> dict[str, Any]:
    changed = [(letter, letter.lower()) for letter in _assigned() if letter.lower() != letter]
    runs: list[list[int]] = []  # start, count, stride, shift
    for code, shift in ((ord(big), ord(small) - ord(big)) for big, small in changed if len(small) == 1):
        start, count, stride, last_shift = runs[-1] if runs else (0, 0, 0, 0)
        stride = code - start if count == 1 else stride
        if shift == last_shift and code == start + count * stride:
            runs[-1] = [start, count + 1, stride, shift]
        else:
            runs.append([code, 1, 1, shift])
    gaps = _steps(run[0] for run in runs)
    # Python has no direct test for these two properties, but a sigma's lowercase depends on them.
    cased = {letter for letter in _assigned() if f"{letter}Σ".lower()[-1] == "ς"}
    either = {letter for letter in _assigned() if f"A{letter}Σ".lower()[-1] == "ς"}
    return {
        "runs": [[gap, *run[1:]] for gap, run in zip(gaps, runs, strict=True)],
        "longer": [[big, small] for big, small in changed if len(small) > 1],
        "cased": _set_of(cased),
        "ignorable": _set_of(either - cased),
    }


@cache
def accent_tables(to_ascii: bool) -> dict[str, Any]:
    """NFKD also reorders marks, but only those that are dropped. So each character can be taken alone."""
    parts = ((letter, unicodedata.normalize("NFKD", letter)) for letter in _assigned())
    decomposed = [
        letter for letter, normal in parts if normal != letter and (not to_ascii or min(normal) < "\x80")
    ]
    dropped = _steps([0x80, _END]) if to_ascii else _set_of(filter(unicodedata.combining, _assigned()))
    return {"decomposed": _set_of(decomposed), "dropped": dropped}
