// The element types of tensors, and which JavaScript values each takes.

/** @import { ElementType } from "./contract.js" */

/**
 * @param {string} name
 * @param {ElementType["View"]} View
 * @returns {ElementType}
 */
export function floats(name, View) {
  return {
    name,
    View,
    native: View.name,
    accepts: /^Array/,
    store: (heap, index, value) => typeof (value ??= NaN) === "number" && ((heap[index] = value), true),
  };
}

/**
 * Any array of integers will do, as long as each of them fits.
 * @param {string} name
 * @param {ElementType["View"]} View
 * @returns {ElementType}
 */
export function integers(name, View) {
  const cast = View.BYTES_PER_ELEMENT > 4 ? BigInt : Number;
  return {
    name,
    View,
    native: View.name,
    accepts: /^Array|int/i,
    store(heap, index, value) {
      if (!Number.isSafeInteger(value) && typeof value !== "bigint") return false;
      const integer = cast(value);
      heap[index] = integer;
      return heap[index] === integer;
    },
  };
}

/** @type {ElementType} */
export const BOOL = {
  name: "bool",
  View: Uint8Array,
  accepts: /^Array|int8/i,
  store(heap, index, value) {
    heap[index] = value ? 1 : 0;
    return value === 0 || value === 1 || typeof value === "boolean";
  },
};

/**
 * Not every engine has Float16Array. So a Uint16Array holds bits, as in onnxruntime-web; other arrays hold
 * numbers, which are rounded; and outputs are widened to a Float32Array.
 * @type {ElementType}
 */
export const FLOAT16 = {
  name: "float16",
  View: Uint16Array,
  native: "Uint16Array",
  accepts: /^(Array|Float16|Float32)/,
  store: (heap, index, value) => typeof (value ??= NaN) === "number" && ((heap[index] = toHalf(value)), true),
  decode: (bits) => Float32Array.from(bits, fromHalf),
};

/** @param {number} value */
function toHalf(value) {
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.abs(value);
  if (!(magnitude < 65520)) return sign | (magnitude ? 0x7c00 : 0x7e00);
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), -14);
  // Adding 2^52 rounds to an integer, ties to even. A carry moves into the exponent, as it should.
  const significand = magnitude * 2 ** (10 - exponent) + 2 ** 52 - 2 ** 52;
  return sign | (((exponent + 14) << 10) + significand);
}

/** @param {number} bits */
function fromHalf(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  const finite = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return (bits & 0x8000 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NaN : Infinity);
}
