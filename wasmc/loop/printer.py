"""Prints loop IR as text that looks like Python."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from wasmc.base.dims import Dim
from wasmc.base.functions import Fn
from wasmc.loop import expr as e
from wasmc.loop import stmt as s

_INFIX = {
    Fn.ADD: "+",
    Fn.SUB: "-",
    Fn.MUL: "*",
    Fn.DIV: "/",
    Fn.LT: "<",
    Fn.LE: "<=",
    Fn.EQ: "==",
    Fn.NE: "!=",
}


def format_functions(*roots: s.Function) -> str:
    """`roots`, and all that they call."""
    functions = s.reachable(*roots)
    names = {function: f"{function.name}_{position}" for position, function in enumerate(functions)}
    lines = []
    for function in functions:
        lines.append(f"def {names[function]}({', '.join(map(_value, function.parameters))}):")
        lines += [*_block(function.body or (), names), ""]
    return "\n".join(lines)


def format_expr(x: e.Expr) -> str:
    """A part that is used more than once gets a name at its first use."""
    uses: Counter[e.Expr] = Counter()
    names: dict[e.Expr, str] = {}

    def count(part: e.Expr) -> None:
        uses[part] += 1
        if uses[part] == 1:
            for operand in _operands(part):
                count(operand)

    def show(part: e.Expr) -> str:
        if part in names:
            return names[part]
        text = _expr(part, [show(operand) for operand in _operands(part)])
        if uses[part] == 1 or not _operands(part):
            return text
        names[part] = f"t{len(names)}"
        return f"({names[part]} := {text})"

    count(x)
    return show(x)


def _operands(x: e.Expr) -> list[e.Expr]:
    return [part for part in e.parts(x) if isinstance(part, e.Expr)]


def _expr(x: e.Expr, operands: list[str]) -> str:
    match x:
        case e.Const():
            return repr(x.value)
        case e.Size():
            return f"({x.dim})"
        case e.Var():
            return x.name
        case e.Load():
            return _element(x.pointer, x.lanes)
        case e.AddressOf():
            return f"address({_value(x.pointer)})"
        case e.Apply() if x.fn in _INFIX:
            return f"({operands[0]} {_INFIX[x.fn]} {operands[1]})"
        case e.Apply():
            name = x.fn.value
        case e.Intrinsic():
            name = x.name
        case e.Convert():
            name = str(x.dtype)
        case e.Shuffle():
            name = f"shuffle{list(x.positions)}"
        case _:
            name = type(x).__name__.lower()
    return f"{name}({', '.join(operands)})"


def _element(pointer: e.Pointer, lanes: int) -> str:
    return f"{pointer.base or 'memory'}[{pointer.offset}{f' :+{lanes}' if lanes > 1 else ''}]"


def _value(value: e.Pointer | e.Expr | Dim) -> str:
    if isinstance(value, e.Pointer):
        return (value.base or "memory") + (f" + {value.offset}" if value.offset != 0 else "")
    return format_expr(value) if isinstance(value, e.Expr) else str(value)


def _block(block: s.Block, names: Mapping[s.Function, str]) -> Iterator[str]:
    for statement in block:
        yield from (f"    {line}" for line in _statement(statement, names))


def _statement(x: s.Stmt, names: Mapping[s.Function, str]) -> Iterator[str]:
    match x:
        case s.Store():
            yield f"{_element(x.pointer, x.value.lanes)} = {_value(x.value)}"
        case s.Assign():
            yield f"{x.var.name} = {_value(x.value)}"
        case s.Point():
            yield f"{x.name} = {_value(x.pointer)}"
        case s.Bind():
            yield f"{x.symbol} = {_value(x.value)}"
        case s.Local():
            yield f"{x.name} = stack({x.size})"
        case s.Copy():
            yield f"copy({_value(x.destination)}, {_value(x.source)}, {x.count})"
        case s.For():
            yield f"for {x.index} in {'range' if x.cost is None else 'parallel'}({x.start}, {x.stop}):"
            yield from _block(x.body, names)
        case s.While():
            yield f"while {_value(x.condition)}:"
            yield from _block(x.body, names)
        case s.When():
            yield f"if {_value(x.condition)}:"
            yield from _block(x.then, names)
            if x.otherwise:
                yield "else:"
                yield from _block(x.otherwise, names)
        case s.Return():
            yield "return" if x.value is None else f"return {_value(x.value)}"
        case s.Trap():
            yield "trap"
        case s.Atomic():
            operands = ", ".join([_value(x.pointer), *map(_value, x.operands)])
            yield f"{x.result.name} = atomic_{x.op}({operands})"
        case s.Call():
            result = "" if x.result is None else f"{x.result.name} = "
            yield f"{result}{names[x.function]}({', '.join(map(_value, x.arguments))})"
