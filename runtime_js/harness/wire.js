// Values as bytes, between Python and an engine. wasmc/runner/wire.py describes the format.

/**
 * @param {unknown} root
 * @returns {Blob}
 */
export function encodeMessage(root) {
  /** @type {any[]} */
  const blocks = [];
  let offset = 0;
  /** @type {(value: any) => unknown} */
  const encode = (value) => {
    if (typeof value === "bigint") return { integer: `${value}` };
    if (typeof value === "number" && !Number.isFinite(value)) return { number: `${value}` };
    if (value === null || typeof value !== "object") return value ?? null;
    if (Array.isArray(value)) return value.map(encode);
    if (!ArrayBuffer.isView(value)) {
      return { entries: Object.entries(value).map(([name, item]) => [name, encode(item)]) };
    }
    blocks.push(new Uint8Array(value.buffer, value.byteOffset, value.byteLength).slice());
    return { array: [value.constructor.name, offset, (offset += value.byteLength)] };
  };
  const header = new TextEncoder().encode(JSON.stringify(encode(root)));
  return new Blob([Uint32Array.of(header.length), header, ...blocks]);
}

/** @param {ArrayBuffer} buffer */
export function decodeMessage(buffer) {
  const data = 4 + new DataView(buffer).getUint32(0, true);
  /** @type {(value: any) => any} */
  const decode = (value) => {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(decode);
    if (value.integer) return BigInt(value.integer);
    if (value.number) return Number(value.number);
    if (value.entries) {
      return Object.fromEntries(value.entries.map((/** @type {any} */ [name, item]) => [name, decode(item)]));
    }
    const [name, start, end] = value.array;
    return new /** @type {any} */ (globalThis)[name](buffer.slice(data + start, data + end));
  };
  return decode(JSON.parse(new TextDecoder().decode(buffer.slice(4, data))));
}
