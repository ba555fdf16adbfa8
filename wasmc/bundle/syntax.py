"""Parses JavaScript, and finds the declaration that each name refers to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

SHORTHANDS = ("shorthand_property_identifier", "shorthand_property_identifier_pattern")
_VARIABLES = ("identifier", *SHORTHANDS)
_NAMED_DECLARATIONS = ("function_declaration", "generator_function_declaration", "class_declaration")
_NAMED_EXPRESSIONS = ("function_expression", "generator_function", "class")
_PATTERN_LISTS = ("formal_parameters", "object_pattern", "array_pattern", "rest_pattern")
_PATTERN_FIELDS = {"pair_pattern": "value", "assignment_pattern": "left", "object_assignment_pattern": "left"}


@dataclass(frozen=True)
class Variable:
    """One mention of a name. Variables that are visible at the same place have different slots.

    `slot` is None for a name that is declared outside the node that was searched.
    """

    node: Node
    slot: int | None


def parse(source: str, origin: str) -> Node:
    root = Parser(Language(tree_sitter_javascript.language())).parse(source.encode()).root_node
    if root.has_error:
        raise ValueError(f"{origin} is not valid JavaScript")
    return root


def text_of(node: Node | None) -> str:
    assert node is not None and node.text is not None
    return node.text.decode()


def declared_by(statement: Node) -> list[str]:
    """The names that a statement adds to the block that holds it."""
    if statement.type == "variable_declaration":
        raise ValueError("the runtime may not use var")
    if statement.type in _NAMED_DECLARATIONS:
        return _bound_by(statement.child_by_field_name("name"))
    if statement.type == "lexical_declaration":
        return [
            name for part in statement.named_children for name in _bound_by(part.child_by_field_name("name"))
        ]
    return []


def variables_in(node: Node, visible: Mapping[str, int] | None = None, used: int = 0) -> Iterator[Variable]:
    """Each mention of a variable under `node`, in the order of the source."""
    if node.type in _VARIABLES:
        yield Variable(node, (visible or {}).get(text_of(node)))
        return
    names = _scope_of(node)
    own = {name: used + index for index, name in enumerate(names)}
    inner = {**(visible or {}), **own} if own else visible
    for child in node.named_children:
        # The name of a declared function, or of a method, lies outside the scope of its parameters.
        outside = node.type not in _NAMED_EXPRESSIONS and child == node.child_by_field_name("name")
        yield from variables_in(child, visible if outside else inner, used + len(names))


def _scope_of(node: Node) -> list[str]:
    """The names that are visible only inside `node`."""
    field = node.child_by_field_name
    match node.type:
        case "statement_block" | "for_statement":
            return [name for statement in node.named_children for name in declared_by(statement)]
        case "switch_body":
            statements = (statement for case in node.named_children for statement in case.named_children)
            return [name for statement in statements for name in declared_by(statement)]
        case "for_in_statement":
            return _bound_by(field("left")) if field("kind") else []
    own_name = _bound_by(field("name")) if node.type in _NAMED_EXPRESSIONS else []
    return own_name + _bound_by(field("parameters") or field("parameter"))


def _bound_by(pattern: Node | None) -> list[str]:
    if pattern is None:
        return []
    if pattern.type in _VARIABLES:
        return [text_of(pattern)]
    if pattern.type in _PATTERN_FIELDS:
        return _bound_by(pattern.child_by_field_name(_PATTERN_FIELDS[pattern.type]))
    parts = pattern.named_children if pattern.type in _PATTERN_LISTS else []
    return [name for part in parts for name in _bound_by(part)]
