"""A module that follows the contract without the compiler, so that hosts are tested on their own.

    y[n, 4] = x[n, 4] * table[ids[n]]        count[] = n        an id outside the table is an error

`echo` copies its input, of any element type, to its output.
"""

import numpy as np
import wasmtime

from wasmc.base.dtypes import DType
from wasmc.codegen.artifact import Artifact
from wasmc.program.interface import Interface, Port, Step

WEIGHTS = 2048

_PRELUDE = """
  (memory (export "memory") {pages})
  (func $get (param $slot i32) (result i32)
    (i32.trunc_f64_u (f64.load offset=1024 (i32.shl (local.get $slot) (i32.const 3)))))
  (func $set (param $slot i32) (param $value i32)
    (f64.store offset=1024 (i32.shl (local.get $slot) (i32.const 3)) (f64.convert_i32_u (local.get $value))))
  ;; The address of region $i of the arena, whose regions hold 16 bytes for each of n items.
  (func $region (param $i i32) (result i32)
    (i32.add (i32.const {arena}) (i32.mul (local.get $i) (i32.shl (call $get (i32.const 4)) (i32.const 4)))))
  (func $reserve (local $missing i32)
    (local.set $missing
      (i32.sub (i32.add (i32.shr_u (call $region (i32.const 3)) (i32.const 16)) (i32.const 1)) (memory.size)))
    (if (i32.gt_s (local.get $missing) (i32.const 0)) (then (drop (memory.grow (local.get $missing))))))
  (func (export "init") (result i32) (i32.const 0))
"""

_AFFINE = """
  (func (export "prepare") (result i32)
    (call $reserve)
    (call $set (i32.const 5) (call $region (i32.const 0)))
    (call $set (i32.const 6) (call $region (i32.const 1)))
    (i32.const 0))
  (func (export "run") (result i32) (local $i i32) (local $id i64)
    (local $x i32) (local $w i32) (local $y i32)
    {start}
    (block $done (loop $next
      (br_if $done (i32.ge_u (local.get $i) (call $get (i32.const 4))))
      (local.set $id (i64.load (i32.add (call $get (i32.const 6)) (i32.shl (local.get $i) (i32.const 3)))))
      (if (i64.ge_u (local.get $id) (i64.const {rows})) (then
        (f64.store (i32.const 1024) (f64.convert_i64_s (local.get $id)))
        (call $set (i32.const 1) (i32.const {rows}))
        (return (i32.const 1))))
      (local.set $x (i32.add (call $get (i32.const 5)) (i32.shl (local.get $i) (i32.const 4))))
      (local.set $y (i32.add (call $region (i32.const 2)) (i32.shl (local.get $i) (i32.const 4))))
      (local.set $w (i32.add (i32.const 2048) (i32.shl (i32.wrap_i64 (local.get $id)) (i32.const 4))))
      {multiply}
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br $next)))
    {tick}
    (call $set (i32.const 7) (call $region (i32.const 2)))
    (call $set (i32.const 8) (local.get $i))
    (call $set (i32.const 9) (i32.const 4))
    (i32.store (i32.const 512) (local.get $i))
    (call $set (i32.const 10) (i32.const 512))
    (i32.const 0))
"""

_ECHO = """
  (func (export "prepare") (result i32)
    (call $reserve) (call $set (i32.const 5) (call $region (i32.const 0))) (i32.const 0))
  (func (export "run") (result i32)
    (call $set (i32.const 6) (call $get (i32.const 5))) (call $set (i32.const 7) (call $get (i32.const 4)))
    (i32.const 0))
"""

_OPERANDS = "(v128.load (local.get $x)) (v128.load (local.get $w))"
_MULTIPLY = {
    "relaxed": f"(v128.store (local.get $y) (f32x4.relaxed_madd {_OPERANDS} (v128.const f32x4 0 0 0 0)))",
    "simd": f"(v128.store (local.get $y) (f32x4.mul {_OPERANDS}))",
    "scalar": "".join(
        f"(f32.store offset={at} (local.get $y)"
        f" (f32.mul (f32.load offset={at} (local.get $x)) (f32.load offset={at} (local.get $w))))"
        for at in (0, 4, 8, 12)
    ),
}


def table(rows=100, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, 4)).astype(np.float32)


def affine(rows=100, seed=0, names=("x", "ids", "y", "count"), size="n", profiled=False):
    interface = Interface(
        inputs=(Port(names[0], DType.F32, (size, 4)), Port(names[1], DType.I64, (size,))),
        outputs=(Port(names[2], DType.F32, (size, 4)), Port(names[3], DType.I32, ())),
        sizes=(size,),
        errors=((f"{names[1]}: the id ", " is not below ", ""),),
        weights_address=WEIGHTS,
        weights_bytes=rows * 16,
        steps=(Step("scale", "layer one"),) if profiled else (),
    )
    imports = '(import "env" "tick" (func $tick (param i32)))' * profiled
    ticks = {
        "start": "(call $tick (i32.const -1))" * profiled,
        "tick": "(call $tick (i32.const 0))" * profiled,
    }
    modules = {
        variant: _module(_AFFINE.format(rows=rows, multiply=multiply, **ticks), rows * 16, imports)
        for variant, multiply in _MULTIPLY.items()
    }
    return Artifact(interface, modules, table(rows, seed).tobytes())


def echo(dtype):
    interface = Interface((Port("x", dtype, ("n",)),), (Port("y", dtype, ("n",)),), ("n",), (), WEIGHTS, 0)
    return Artifact(interface, {"scalar": _module(_ECHO, 0)}, b"")


def feed(n, rows=100):
    rng = np.random.default_rng(n)
    return {"x": rng.standard_normal((n, 4)).astype(np.float32), "ids": rng.integers(0, rows, n)}


def expected(inputs, rows=100, seed=0):
    return inputs["x"] * table(rows, seed)[inputs["ids"]]


def _module(functions, weights_bytes, imports=""):
    arena = WEIGHTS + weights_bytes
    prelude = _PRELUDE.format(pages=arena // 65536 + 1, arena=arena)
    return bytes(wasmtime.wat2wasm(f"(module {imports}{prelude}{functions})"))
