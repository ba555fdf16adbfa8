"""How raw records become a module's inputs, and its outputs become predictions.

The Python and the JavaScript encoder both follow a `Schema`. They fill these inputs:

    records          float64 [rows, columns]: a number as it is, a category as its position in
                     `Column.categories` or as `UNSEEN`, a date as microseconds since 1970, a missing
                     value as NaN, any other column as 0
    <text>.rows      int32 [entries], for each of `Schema.texts`: the row of each entry, ascending
    <text>.columns   int32 [entries]: its feature, ascending and without repeats within a row
    <text>.values    float64 [entries]: its count
    method           int32 [1], only if `Schema.selects`: the position of the wanted method in `methods`

A failure whose message starts with "row N" counts from the start of the block, and the host corrects it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from wasmc.base.errors import BundleError

VERSION = 1
RECORDS = "records"
METHOD = "method"
UNSEEN = -1

Kind: TypeAlias = Literal["number", "category", "text", "date", "unused"]
Form: TypeAlias = Literal["named", "positional", "single", "sparse"]
Label: TypeAlias = str | int | float | bool | None


@dataclass(frozen=True)
class Column:
    """One column of a record. The flags say what the model accepts; the encoder refuses the rest."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    missing: bool = True
    infinite: bool = True
    unseen: bool = True
    example: float = 1.0
    """A number for the bundle's README to show."""
    dtype: str = ""
    """The sample's type, as pandas names it. A later verification gives the original the same."""


@dataclass(frozen=True)
class TextInput:
    """A vectorizer that the host runs on one column. `spec` is JSON, and belongs to the vectorizer."""

    name: str
    column: int
    spec: Mapping[str, Any]


@dataclass(frozen=True)
class Method:
    """`predict` or one of its siblings. The module has an output of the same name, with one row a record."""

    name: str
    rank: int = 1
    labels: tuple[tuple[Label, ...], ...] = ()
    """If the output holds positions among classes: the classes of each target."""
    label_dtype: str = ""
    splits: tuple[int, ...] = ()
    """If the original returns one matrix for each target: their widths. The output has them side by side."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    form: Form
    """A record is an object (or an array), an array, one bare value, or an array whose zeros are absent."""
    methods: tuple[Method, ...]
    texts: tuple[TextInput, ...] = ()
    block: int = 1024
    """The most rows for one run, which bounds the memory."""
    selects: bool = False

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels of a classifier with one target, in the order of its probabilities."""
        labels = self.methods[0].labels
        return labels[0] if len(labels) == 1 else ()

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self)}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Schema:
        if stored.get("version") != VERSION:
            raise BundleError(
                f"the record schema has version {stored.get('version')}, and this wasmc reads {VERSION}. "
                "Upgrade wasmc, or compile the model again."
            )
        return Schema(
            tuple(Column(**{**c, "categories": tuple(c["categories"])}) for c in stored["columns"]),
            stored["form"],
            tuple(map(_method, stored["methods"])),
            tuple(TextInput(**text) for text in stored["texts"]),
            stored["block"],
            stored["selects"],
        )


def _method(stored: Mapping[str, Any]) -> Method:
    labels = tuple(map(tuple, stored["labels"]))
    return Method(stored["name"], stored["rank"], labels, stored["label_dtype"], tuple(stored["splits"]))
