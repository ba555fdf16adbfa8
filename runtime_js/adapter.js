// Strings and `predict` for a module that has its model's own inputs and outputs, as ONNX-ML models do.
// wasmc/records/adapter.py has the same rules.

/** @import { Model, Records, Tensor } from "./contract.js" */
import { attachRecords } from "./records.js";

/**
 * @typedef {object} Adapter
 * @property {string[]} words the strings by code
 * @property {string[]} strings the inputs and outputs that hold strings
 * @property {[name: string, type: string, shape: number[]][]} inputs with the shape of one row
 * @property {[method: string, output: string, rank: number][]} outputs
 * @property {Records} [records]
 */

/**
 * @param {Model} model
 * @param {Adapter} adapter
 */
export function attachAdapter(model, { words, strings, inputs, outputs, records }) {
  const { run } = model;
  const codes = new Map(words.map((word, code) => [word, code]));

  /** @type {(tensors: Record<string, any>, change: (value: any, name: string) => unknown) => any} */
  const convert = (tensors, change) =>
    Object.fromEntries(
      Object.entries(tensors ?? {}).map(([name, x]) => [
        name,
        strings.includes(name) && x?.data
          ? { data: Array.from(x.data, (value) => change(value, name)), dims: x.dims }
          : x,
      ]),
    );

  /** @type {(value: unknown, name: string) => number} */
  const encode = (value, name) => {
    if (typeof value === "string") return codes.get(value) ?? -1;
    throw new TypeError(`input "${name}" holds strings, and has the ${typeof value} ${String(value)}`);
  };

  /** @type {Model["run"]} */
  const onRecords = ({ records: { data, dims } }) => {
    const [count, width] = Array.from(dims);
    let start = 0;
    const parts = inputs.map(([name, type, shape]) => {
      const size = shape[0] ?? 1;
      const whole = type[0] !== "f";
      const View = { float32: Float32Array, float64: Float64Array }[type];
      const part = View ? new View(count * size) : [];
      for (let row = 0, at = 0; row < count; row++) {
        for (let column = 0; column < size; column++) {
          const value = /** @type {number} */ (data[row * width + start + column]);
          if (whole && !Number.isInteger(value)) {
            throw new TypeError(`row ${row}: input "${name}" holds ${type}, which ${value} is not`);
          }
          part[at++] = value;
        }
      }
      start += size;
      return [name, { data: part, dims: [count, ...shape] }];
    });
    const results = run(Object.fromEntries(parts));
    /** @type {ReturnType<Model["run"]>} */
    const answers = {};
    for (const [method, output, rank] of outputs) {
      const { data, dims } = /** @type {any} */ (results[output]);
      answers[method] = {
        data: typeof data[0] === "bigint" ? Array.from(data, Number) : data,
        dims: dims.slice(0, rank),
      };
    }
    return answers;
  };

  return {
    ...(records && attachRecords({ ...model, run: onRecords }, records)),
    run: strings.length
      ? (/** @type {Record<string, Tensor>} */ feed) =>
          convert(run(convert(feed, encode)), (code) => words[code])
      : run,
  };
}
