// `predict` and its siblings: raw records in, labels and scores out. wasmc/records has the same rules.

/** @import { Model, RecordColumn, RecordMethod, Records, Tensor } from "./contract.js" */

/**
 * @param {Model} model
 * @param {Records} records
 */
export function attachRecords(model, { columns, pick, block, methods, addTexts, selects, classes }) {
  const width = columns.length;
  const plain = columns.map(({ read }) => read === readNumber);
  const input = { data: new Float64Array(0), dims: [0, width] };
  const method = { data: new Int32Array(1), dims: [1] };
  /** @type {Record<string, Tensor>} */
  const feed = selects ? { records: input, method } : { records: input };

  /** @type {(rows: any[], first: number, count: number) => void} */
  const encode = (rows, first, count) => {
    if (input.dims[0] !== count) input.data = new Float64Array((input.dims[0] = count) * width);
    const { data } = input;
    const kept = [];
    for (let i = 0, at = 0; i < count; i++) {
      const row = rows[first + i];
      const listed = Array.isArray(row) || ArrayBuffer.isView(row);
      /** @type {any} */
      const values = listed ? row : pick && row && typeof row === "object" ? pick(row) : [row];
      if (values.length !== width) {
        throw new TypeError(
          `row ${i}: expected ${pick && !listed ? "an object" : width + " values"}, not ${listed ? values.length : showValue(row)}`,
        );
      }
      for (let j = 0; j < width; j++) {
        const value = values[j];
        data[at++] =
          typeof value === "number" && plain[j] && value - value === 0
            ? value
            : encodeValue(value, columns[j], listed ? null : row, i, j);
      }
      if (addTexts) kept.push(values);
    }
    addTexts?.(feed, kept);
  };

  /** @type {(method: RecordMethod, position: number) => [string, (rows: any[]) => unknown[]]} */
  const define = ([name, output, decode], position) => [
    name,
    (rows) => {
      if (!Array.isArray(rows)) throw new TypeError(`${name} takes an array of rows, not ${showValue(rows)}`);
      const results = [];
      for (let first = 0; first < rows.length; first += block) {
        const count = Math.min(block, rows.length - first);
        try {
          encode(rows, first, count);
          if (selects) method.data[0] = position;
          const { data, dims } = model.run(feed)[output];
          const size = dims[1];
          for (let i = 0, at = 0; i < count; i++) {
            let result;
            if (size === undefined) result = data[i];
            else {
              result = new Array(size);
              for (let j = 0; j < size; j++) result[j] = data[at++];
            }
            results.push(decode ? decode(result) : result);
          }
        } catch (/** @type {any} */ error) {
          const message = error.message.replace(
            /^row (\d+)/,
            (/** @type {string[]} */ ...found) => `row ${+found[1] + first}`,
          );
          throw message === error.message ? error : new error.constructor(message);
        }
      }
      return results;
    },
  ];
  return { ...Object.fromEntries(methods.map(define)), ...(classes && { classes: () => [...classes] }) };
}

/** @type {(value: any, column: RecordColumn, row: any, i: number, j: number) => number} */
function encodeValue(value, column, row, i, j) {
  if (!column.read) return 0;
  const missing = value === null || value === undefined || value !== value;
  let result = missing ? NaN : column.read(value);
  if (typeof result === "string") result = `expected ${result}, not ${showValue(value)}`;
  else if (result - result === 0) return result;
  else if (result ? column.finite : column.required) {
    result = `the model does not accept ${result ? "an infinite" : "a missing"} value`;
  }
  // Every object inherits some names, such as `constructor`.
  const name = column.name ?? `${j}`;
  if (
    row &&
    typeof row === "object" &&
    value === /** @type {any} */ ({})[name] &&
    !Object.hasOwn(row, name)
  ) {
    result = "it is absent";
  }
  if (typeof result === "number") return result;
  throw new TypeError(`row ${i}, column ${showValue(name)}: ${result}`);
}

/** @param {unknown} value */
function showValue(value) {
  return typeof value === "string"
    ? JSON.stringify(value.slice(0, 60))
    : Object(value) === value
      ? `a value of type ${typeof value}`
      : String(value);
}

/**
 * A reader gives the number that stands for a value, or else says what it expected.
 * @param {unknown} value
 * @returns {number | string}
 */
export function readNumber(value) {
  if (typeof value !== "string") return /^(n|b)/.test(typeof value) ? Number(value) : "a number";
  const text = value.trim().toLowerCase();
  if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/.test(text)) return +text;
  return text === "true" ? 1 : text === "false" ? 0 : text ? "a number" : NaN;
}

/**
 * @param {string[]} categories
 * @param {boolean} open whether other strings are accepted too
 * @returns {(value: unknown) => number | string}
 */
export function categoryReader(categories, open) {
  const UNSEEN = -1;
  /** @type {Map<unknown, number>} */
  const codes = new Map(categories.map((category, code) => [category, code]));
  const listed = categories.slice(0, 8).map(showValue).join(", ") + (categories.length > 8 ? ", ..." : "");
  return (value) =>
    codes.get(typeof value === "string" || Object(value) === value ? value : String(value)) ??
    (!open ? `one of ${listed}` : typeof value === "string" ? UNSEEN : "a string");
}

/** @param {unknown} value */
export function readText(value) {
  return typeof value === "string" ? 0 : "a string";
}

/**
 * @param {[name: string, column: number, vectorize: (texts: string[]) => Record<string, ArrayLike<number>>][]} inputs
 * @returns {Records["addTexts"]}
 */
export function textEncoder(inputs) {
  return (feed, rows) => {
    for (const [name, column, vectorize] of inputs) {
      const entries = vectorize(rows.map((values) => values[column]));
      for (const part of ["rows", "columns", "values"]) {
        feed[`${name}.${part}`] = { data: entries[part], dims: [entries[part].length] };
      }
    }
  };
}

/**
 * @param {unknown[][]} labels the classes of each target
 * @returns {(positions: number | number[]) => unknown}
 */
export function labelDecoder(labels) {
  return (positions) =>
    typeof positions === "number" ? labels[0][positions] : positions.map((at, target) => labels[target][at]);
}

/**
 * @param {number[]} widths
 * @returns {(scores: number[]) => number[][]}
 */
export function splitDecoder(widths) {
  return (scores) => widths.map((width) => scores.splice(0, width));
}
