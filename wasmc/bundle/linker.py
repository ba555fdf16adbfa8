"""Joins the declarations of runtime_js/ that a bundle uses into one small script.

This is no parser. It relies on what the formatter and the linter enforce there: a module's top level holds
named imports and declarations, and each starts in the first column.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import rjsmin

from wasmc.base.folders import shipped_folder
from wasmc.bundle.javascript import Symbol

_IMPORT = re.compile(r'^import \{([\w$,\s]*)\} from "([^"]+)";', re.MULTILINE)
_DECLARATION = re.compile(r"^(?:export )?((?:async )?(?:function\*?|const|class) ([\w$]+))", re.MULTILINE)
_WORD = re.compile(r"(?<![\w$])(?<![^.]\.)[A-Za-z_$][\w$]*")  # not a property, but what `...` spreads


@dataclass(frozen=True)
class _Declaration:
    source: str
    uses: tuple[Symbol, ...]


def link(roots: Iterable[Symbol], folder: Path | None = None) -> str:
    """The source of `roots` and of all that they use, each declaration after those that it needs."""
    folder = folder or shipped_folder("runtime_js")
    declarations: dict[Symbol, _Declaration] = {}
    owners: dict[str, Symbol] = {}
    lines: list[str] = []

    def visit(symbol: Symbol) -> None:
        if symbol.name in owners:
            if owners[symbol.name] != symbol:
                raise ValueError(
                    f"{owners[symbol.name].module} and {symbol.module} both declare {symbol.name}"
                )
            return
        owners[symbol.name] = symbol
        if symbol not in declarations:
            declarations.update(_read(folder, symbol.module))
        if symbol not in declarations:
            raise ValueError(f"{symbol.module} does not declare {symbol.name}")
        for used in declarations[symbol].uses:
            visit(used)
        lines.append(declarations[symbol].source)

    for root in roots:
        visit(root)
    return "\n".join(lines)


def _read(folder: Path, module: str) -> dict[Symbol, _Declaration]:
    text = (folder / module).read_text(encoding="utf-8")
    scope = {
        name: Symbol(posixpath.normpath(posixpath.join(posixpath.dirname(module), path)), name)
        for names, path in _IMPORT.findall(text)
        for name in re.findall(r"[\w$]+", names)
    }
    heads = list(_DECLARATION.finditer(text))
    scope |= {head[2]: Symbol(module, head[2]) for head in heads}
    declarations = {}
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=True):
        source = rjsmin.jsmin(text[head.start(1) : end])
        uses = tuple(scope[word] for word in dict.fromkeys(_WORD.findall(source)) if word in scope)
        declarations[scope[head[2]]] = _Declaration(source, uses)
    return declarations
