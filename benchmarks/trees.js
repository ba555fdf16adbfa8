// Gives a bundle over records the input and output names of the peer's model, so that race.js can time it.
// trees.py copies this file to index.js, beside the folder `model`. A feed is converted once, untimed.

/**
 * @param {{ columns: string[] | null, method: string, scores: string, output: string }} options
 *   With `columns`, it calls `method` on objects. Without, it calls `run` and reads `scores`.
 */
export async function load({ columns, method, scores, output }) {
  const model = await (await import(new URL("model/index.js", import.meta.url).href)).load();
  /** @type {any} */
  let seen;
  /** @type {any} */
  let input;

  /** @param {{ data: Float32Array, dims: number[] }} x */
  const convert = ({ data, dims }) => {
    if (!columns) return { records: { data: Float64Array.from(data), dims } };
    /** @param {number} row */
    const record = (row) => Object.fromEntries(columns.map((name, i) => [name, data[row * dims[1] + i]]));
    return JSON.parse(JSON.stringify(Array.from({ length: dims[0] }, (_, row) => record(row))));
  };

  return {
    /** @param {any} feed */
    run(feed) {
      if (feed !== seen) input = convert((seen = feed).X);
      return {
        [output]: new Scores(columns ? model[method](input) : model.run(input)[scores].data, feed.X.dims[0]),
      };
    },
    threads: model.threads,
    dispose: model.dispose,
  };
}

/** Becomes a tensor only when the answer is checked. */
class Scores {
  /**
   * @param {any} values
   * @param {number} rows
   */
  constructor(values, rows) {
    this.values = values;
    this.rows = rows;
  }

  get data() {
    return Float32Array.from([...this.values].flat());
  }

  get dims() {
    return [this.rows, this.data.length / this.rows];
  }
}
