"""Node runs each snippet before and after it is shrunk."""

import secrets

import pytest

from wasmc.bundle.minifier import minify
from wasmc.bundle.syntax import parse

MANY = [f"value{index}" for index in range(300)]
SNIPPETS = [
    "const one = 1, two = { one }; const { one: three, four = one, five: [six = 6, ...rest] = [] } = two;"
    "return [two, three, four, six, rest];",
    "const first = isNaN(1); { const isNaN = 2; if (isNaN) return [first, isNaN, ((isNaN) => isNaN)(3)]; }",
    "const key = 'k'; return { key, [key]: 1, got: { key: 2, [key](key) { return key; } }.k(5) };",
    "let one = 1; return [one + +one, one - -one, one++ + ++one, 4 / /x/.exec('x').length, one < !one];",
    "const word = 'a'; return [`\\n${word}b \\u0041${`  ${word /* } */}`}`,"
    "' // ', /[/] /i instanceof RegExp];",
    "return [/a/ instanceof RegExp, typeof (() => 1), [1, , 2,].length, [,].length, Math.max(1, 2,)];",
    "const seen = []; for (let step = 0; step < 2; step++) for (const [key, { length }] of [['a', 'bc']])"
    "for (const name in { key }) seen.push(step, name, length);"
    "let last; for (last of seen); return [seen, last];",
    "const error = 1; try { throw 2; } catch (error) {"
    "switch (error) { case 2: const inner = 3; return inner; } }",
    "return [later(3), (function again(count) { return count && again(count - 1) + 1; })(4)];"
    "function later(later) { return later; }",
    "class Box { static size = 2; #held; constructor(held) { this.#held = held; }"
    "get held() { return this.#held; } }"
    "return [new Box(1).held, Box.size];",
    "function* count(limit) { yield limit; } const wait = async (value) => value;"
    "outer: for (;;) break outer;"
    "let left, right; ({ left, right = 2 } = { left: 1 }); return [...count(2), await wait(3), left, right];",
    "return [helper(), { helper }.helper(), undefined ?? CONSTANT];",
    "".join(f"const {name} = {index};" for index, name in enumerate(MANY)) + f"return [{','.join(MANY)}];",
]


@pytest.mark.parametrize("body", SNIPPETS, ids=range(len(SNIPPETS)))
def test_the_meaning_stays(node, body):
    source = (
        f"const CONSTANT = 7;\nfunction helper() {{ return CONSTANT; }}\nasync function main() {{ {body} }}"
    )
    small = minify(parse(source, "snippet").named_children, {"main"})
    assert "CONSTANT" not in small
    results = []
    for script in (source, small):
        name = f"{secrets.token_hex(4)}.js"
        node.write(name, f"{script}\nexport {{ main }};")
        results.append(node.call(name, "main"))
    assert results[0] == results[1] is not None
