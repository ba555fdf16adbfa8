"""A loop is shared only where that cannot change its result."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.threads.handmade import COSTLY, COUNT, TARGET, artifact_of, handmade
from wasmc.base.dims import Symbol
from wasmc.base.dtypes import DType
from wasmc.loop.builder import Builder
from wasmc.loop.expr import as_dim, const, pack, select, size
from wasmc.loop.printer import format_functions
from wasmc.loop.stmt import Return, reachable
from wasmc.runner.wasmtime_runner import WasmtimeRunner

INDEX = np.arange(COUNT)


def number(value):
    return const(value, DType.I32)


def reads_registers(b, y):
    flag, wide = b.var(const(True, DType.BOOL)), b.var(const(2.5, DType.F64))
    vector, step = b.var(pack([number(i) for i in (1, 2, 3, 4)])), b.var(number(1))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(y + i * as_dim(step), select(flag, (wide * i).to(DType.I32), 0) + vector.lane(2))


def reads_a_cursor_and_its_source(b, y):
    cursor = b.cursor(y + 50)
    with b.loop(50, cost=COSTLY) as i:
        b.store(cursor + i, size(i))
        b.store(y + i, y[50 + i] + 1)


def reads_a_local(b, y):
    table = b.local(DType.I32, COUNT)
    with b.loop(COUNT) as i:
        b.store(table + i, size(i * i))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(y + i, table[i])


def inside_a_serial_loop_from_a_start(b, y):
    with b.loop(10) as row, b.loop(10, row, cost=COSTLY) as column:
        b.store(y + row * 10 + column, size(row + 1))


def nested_and_through_a_call(b, y):
    inner, row = Builder(TARGET), Symbol("row")
    out = inner.argument(DType.I32, "out")
    with inner.loop(10, cost=COSTLY) as column:
        inner.store(out + column, size(row * column))
    with b.loop(10, cost=COSTLY) as i:
        b.call(inner.finish("inner"), y + i * 10, i)


def uses_thread_scratch(b, y):
    own = b.thread_scratch(DType.I32, 1)
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(own, size(i))
        b.store(y + i, own[0])


def is_cheap(b, y):
    with b.loop(COUNT, cost=1) as i:
        b.store(y + i, size(i))


def carries_a_register(b, y):
    total = b.var(number(0))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.set(total, total + i)
        b.store(y + i, total)


def advances_a_cursor(b, y):
    cursor = b.cursor(y)
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(cursor, size(i))
        b.advance(cursor, 1)


def leaves_a_register_behind(b, y):
    with b.loop(COUNT, cost=COSTLY) as i:
        last = b.var(size(i))
    b.store(y, last)


def writes_a_local(b, y):
    cell = b.cursor(b.local(DType.I32, 1))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(cell, size(i))
        b.store(y + i, cell[0])


def lends_a_local(b, y):
    inner = Builder(TARGET)
    out, cell = inner.argument(DType.I32, "out"), inner.argument(DType.I32, "cell")
    with inner.loop(COUNT, cost=COSTLY) as i:
        inner.store(cell, size(i))
        inner.store(out + i, cell[0])
    b.call(inner.finish("inner"), y, b.local(DType.I32, 1))


def holds_a_cursor_into_thread_scratch(b, y):
    own = b.cursor(b.thread_scratch(DType.I32, 1))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(own, size(i))
        b.store(y + i, own[0])


def prepares_thread_scratch(b, y):
    own = b.thread_scratch(DType.I32, 1)
    b.store(own, number(7))
    with b.loop(COUNT, cost=COSTLY) as i:
        b.store(y + i, own[0])


def returns(b, y):
    with b.loop(COUNT, cost=COSTLY) as i:
        with b.when(size(i).eq(10)):
            b.emit(Return())
        b.store(y + i, number(1))


@pytest.mark.parametrize(
    ("kernel", "tasks", "expected"),
    [
        (reads_registers, 1, INDEX * 5 // 2 + 3),
        (reads_a_cursor_and_its_source, 1, INDEX % 50 + (INDEX < 50)),
        (reads_a_local, 1, INDEX**2),
        (inside_a_serial_loop_from_a_start, 1, (INDEX // 10 + 1) * (INDEX % 10 >= INDEX // 10)),
        (nested_and_through_a_call, 1, INDEX // 10 * (INDEX % 10)),
        (uses_thread_scratch, 1, INDEX),
        (is_cheap, 0, INDEX),
        (carries_a_register, 0, INDEX.cumsum()),
        (advances_a_cursor, 0, INDEX),
        (leaves_a_register_behind, 0, (INDEX == 0) * 99),
        (writes_a_local, 0, INDEX),
        (lends_a_local, 0, INDEX),
        (holds_a_cursor_into_thread_scratch, 0, INDEX),
        (prepares_thread_scratch, 0, np.full(COUNT, 7)),
        (returns, 0, INDEX < 10),
    ],
)
def test_what_is_shared(kernel, tasks, expected):
    code, exports = handmade(kernel)
    outlined = [f for f in reachable(*exports) if f.name.endswith("_task") and f.name != "run_task"]
    assert len(outlined) == tasks, format_functions(*exports)
    np.testing.assert_array_equal(WasmtimeRunner(artifact_of(code)).run({})["y"], expected)


@pytest.mark.skipif(not shutil.which("wasm-ld") or not shutil.which("wasm2wat"), reason="needs lld and wabt")
def test_lld_links_the_same_atomics_over_a_shared_memory(tmp_path):
    code, _ = handmade(reads_a_local)
    (tmp_path / "object.o").write_bytes(code)
    (tmp_path / "ours.wasm").write_bytes(artifact_of(code).modules[TARGET.name])
    flags = ["--no-entry", "--shared-memory", "--import-memory", f"--max-memory={2**32}", "--no-gc-sections"]
    subprocess.run(["wasm-ld", *flags, "object.o", "-o", "theirs.wasm"], cwd=tmp_path, check=True)
    ours, theirs = (
        subprocess.check_output(["wasm2wat", "--enable-threads", name], cwd=tmp_path, text=True).splitlines()
        for name in ("ours.wasm", "theirs.wasm")
    )
    atomics = [[line.strip(" )") for line in text if "atomic" in line] for text in (ours, theirs)]
    assert atomics[0] == atomics[1] != []
    for text in (ours, theirs):
        (line,) = (line for line in text if "(import " in line)
        assert '"env" "memory"' in line
        assert line.endswith(" 65536 shared))")
