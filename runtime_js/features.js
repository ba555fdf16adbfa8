// What the engine can run, found by validating a tiny module.

/**
 * Whether a function may apply the instructions `code` to a vector.
 * @param {number[]} code
 */
function validates(...code) {
  const body = [0, 65, 0, 253, 15, ...code, 11]; // no locals; i32.const 0; i8x16.splat; code; end
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0]; // one () -> v128
  return WebAssembly.validate(new Uint8Array([...header, 10, body.length + 2, 1, body.length, ...body]));
}

export const hasSimd = () => validates(253, 98); // i8x16.popcnt, among the last to join the proposal

export const hasRelaxedSimd = () => validates(253, 129, 2); // i32x4.relaxed_trunc_f32x4_s
