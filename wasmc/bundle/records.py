"""Gives a bundle `predict` and its siblings, with types that name the columns, categories and labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wasmc.bundle.extension import Extension, Method
from wasmc.bundle.javascript import Call, Code, Symbol, key, literal, member
from wasmc.records import schema as records

_MAX_UNION = 1000  # TypeScript slows down on larger unions
_EXAMPLE_COLUMNS = 40
_LISTED_VALUES = 8
_VALUE_TYPES = {"number": "Numeric", "text": "string", "date": "Date | string", "unused": "unknown"}
_DOCS = {
    "predict": "The prediction for each row.",
    "predict_proba": "For each row, the probability of each class.",
    "decision_function": "The raw score of each row.",
    "score_samples": "How typical each row is.",
    "transform": "The features of each row.",
}


def javascript_name(method: str) -> str:
    first, *others = method.split("_")
    return first + "".join(map(str.capitalize, others))


def listing(values: Sequence[object]) -> str:
    shown, more = ", ".join(map(repr, values[:_LISTED_VALUES])), len(values) - _LISTED_VALUES
    return f"{shown} and {more:,} more" if more > 0 else shown


def accepted_values(column: records.Column) -> str:
    """What a column takes, in words."""
    if column.kind == "unused":
        return "not used"
    text: str = column.kind
    if column.kind == "category":
        text = f"one of {listing(column.categories)}{', or any other' if column.unseen else ''}"
    return f"{text}; may be missing" if column.missing else text


def records_extension(stored: Mapping[str, Any]) -> Extension:
    schema = records.Schema.from_json(stored)
    config: dict[str, object] = {
        "columns": [_column(column, str(i)) for i, column in enumerate(schema.columns)],
        "block": schema.block,
        "methods": [(javascript_name(m.name), m.name, *_decoder(m)) for m in schema.methods],
    }
    if schema.form in ("named", "single"):
        # One property access for each column is several times faster than a loop over the names.
        values = ("0" if column.kind == "unused" else f"r{member(column.name)}" for column in schema.columns)
        config["pick"] = Code(f"r=>[{','.join(values)}]")
    if schema.texts:
        inputs = [(t.name, t.column, Call(Symbol("text.js", "vectorizer"), (t.spec,))) for t in schema.texts]
        config["addTexts"] = _call("textEncoder", inputs)
    if schema.selects:
        config["selects"] = True
    methods = tuple(
        Method(javascript_name(m.name), "rows: readonly Row[]", f"{_result_type(m)}[]", _doc(m, schema))
        for m in schema.methods
    )
    if schema.classes:
        config["classes"] = schema.classes
        methods += (Method("classes", "", "Label[]", "The labels, in the order of the probabilities."),)
    usage = f"const results = model.{methods[0].name}([{_example(schema)}]);"
    attach = Symbol("records.js", "attachRecords")
    return Extension(attach, config, _declarations(schema), methods, usage, _column_rows(schema))


def _column_rows(schema: records.Schema) -> tuple[tuple[str, str], ...]:
    rows = tuple((column.name, accepted_values(column)) for column in schema.columns)
    if schema.form != "named" and len(rows) > 1 and len({accepted for _, accepted in rows}) == 1:
        return ((f"0 to {len(rows) - 1}", rows[0][1]),)
    return rows


def _call(function: str, *arguments: object) -> Call:
    return Call(Symbol("records.js", function), arguments)


def _column(column: records.Column, position: str) -> dict[str, object]:
    readers = {
        "number": Symbol("records.js", "readNumber"),
        "text": Symbol("records.js", "readText"),
        "date": Symbol("dates.js", "readDate"),
        "category": _call("categoryReader", column.categories, column.unseen),
    }
    if column.kind not in readers:
        return {}
    return {
        **({} if column.name == position else {"name": column.name}),
        "read": readers[column.kind],
        **({} if column.missing else {"required": True}),
        **({} if column.infinite else {"finite": True}),
    }


def _decoder(method: records.Method) -> tuple[Call, ...]:
    if method.labels:
        return (_call("labelDecoder", method.labels),)
    return (_call("splitDecoder", method.splits),) if method.splits else ()


def _union(values: Iterable[records.Label]) -> str:
    listed = list(values)
    if len(listed) <= _MAX_UNION:
        return " | ".join(dict.fromkeys(map(literal, listed))) or "never"
    return " | ".join(sorted({"string" if isinstance(value, str) else "number" for value in listed}))


def _value_type(column: records.Column) -> str:
    if column.kind == "category":
        known = _union(column.categories) + " | (string & {})" * column.unseen
    else:
        known = _VALUE_TYPES[column.kind]
    return known + " | null | undefined" * (column.missing and column.kind != "unused")


def _declarations(schema: records.Schema) -> str:
    lines = []
    if any(column.kind == "number" for column in schema.columns):
        lines += [
            '/** A number, or text such as a form\'s "0.7". */',
            "export type Numeric = number | bigint | boolean | string;",
            "",
        ]
    if schema.form == "named":
        used = [column for column in schema.columns if column.kind != "unused"]
        lines += ["export interface Row {", *(f"  {literal(c.name)}: {_value_type(c)};" for c in used), "}"]
    elif schema.form == "single":
        lines.append(f"export type Row = {_value_type(schema.columns[0])};")
    elif len(types := dict.fromkeys(map(_value_type, schema.columns))) == 1:
        lines += [
            f"/** {len(schema.columns)} values. */",
            f"export type Row = ArrayLike<{next(iter(types))}>;",
        ]
    else:
        lines.append(f"export type Row = readonly [{', '.join(map(_value_type, schema.columns))}];")
    if labels := [label for method in schema.methods for target in method.labels for label in target]:
        lines += ["", f"export type Label = {_union(dict.fromkeys(labels))};"]
    return "\n".join(lines)


def _result_type(method: records.Method) -> str:
    return ("Label" if method.labels else "number") + "[]" * (2 if method.splits else method.rank - 1)


def _doc(method: records.Method, schema: records.Schema) -> str:
    if method.name == "predict_proba" and 0 < len(schema.classes) <= _EXAMPLE_COLUMNS:
        return f"For each row, the probabilities of {', '.join(map(literal, schema.classes))}."
    return _DOCS[method.name]


def _example(schema: records.Schema) -> str:
    def value(column: records.Column) -> str:
        if column.kind == "date":
            return literal("2024-03-09T14:30:00")
        text = column.categories[0] if column.categories else "some text"
        return literal(text if column.kind in ("category", "text") else column.example)

    if schema.form == "single":
        return value(schema.columns[0])
    if schema.form == "named":
        used = [column for column in schema.columns if column.kind != "unused"]
        return "{ " + ", ".join(f"{key(column.name)}: {value(column)}" for column in used) + " }"
    if len(schema.columns) > _EXAMPLE_COLUMNS and all(column.kind == "number" for column in schema.columns):
        return f"new Float64Array({len(schema.columns)})"
    return f"[{', '.join(map(value, schema.columns))}]"
