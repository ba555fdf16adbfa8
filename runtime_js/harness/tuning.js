// The engine's side of wasmc/tune/devices.py: runs bare modules in turn, and times each of their steps.

/**
 * @typedef {object} Module
 * @property {{ data: Uint8Array<ArrayBuffer> }} code
 * @property {number} weightsAddress
 * @property {number[]} sizes
 * @property {{ data: Uint8Array }[]} inputs
 * @property {[width: number, rank: number][]} outputs
 * @property {number} steps
 */

const CONTROL = 1024;
const DETAILS = 4;
const WARM_UP_MS = 150;
const ROUND_MS = 10;

/** @type {{ weights: Uint8Array }} */
const kept = { weights: new Uint8Array() };
/** @type {Map<string, (count: number) => number[]>} each gives the mean times of that many runs */
const slots = new Map();

const pause = () => new Promise((resolve) => setTimeout(resolve));

export function describe() {
  return `${navigator.userAgent} on ${navigator.hardwareConcurrency} cores`;
}

/** @param {{ data: Uint8Array }} bytes */
export function keepWeights(bytes) {
  kept.weights = bytes.data;
}

/**
 * @param {string} slot
 * @param {Module} module
 */
export async function load(slot, { code, weightsAddress, sizes, inputs, outputs, steps }) {
  slots.delete(slot);
  const times = new Float64Array(steps + 1);
  let last = 0;
  /** @param {number} step */
  const tick = (step) => {
    const now = performance.now();
    if (step >= 0) times[step] += now - last;
    last = now;
  };
  const { instance } = await WebAssembly.instantiate(code.data, { env: { tick } });
  const { memory, init, prepare, run } = /** @type {any} */ (instance.exports);
  const control = () => new Float64Array(memory.buffer, CONTROL).subarray(DETAILS);
  /** @param {number} status */
  const check = (status) => {
    if (status) throw new Error(`the module failed with status ${status}`);
  };
  new Uint8Array(memory.buffer).set(kept.weights, weightsAddress);
  check(init());
  control().set(sizes);
  check(prepare());
  inputs.forEach(({ data }, i) => new Uint8Array(memory.buffer).set(data, control()[sizes.length + i]));

  /** @param {number} count */
  const time = (count) => {
    times.fill(0);
    const start = performance.now();
    for (let i = 0; i < count; i++) check(run());
    times[steps] = performance.now() - start;
    return Array.from(times, (total) => total / count);
  };
  // The engine's optimizing tier must take over before anything is timed, and its code be what is checked.
  for (let round = 0, end = performance.now() + WARM_UP_MS; round < 2 || performance.now() < end; round++) {
    for (const until = performance.now() + ROUND_MS; performance.now() < until;) time(1);
    await pause();
  }
  slots.set(slot, time);

  let position = sizes.length + inputs.length;
  return outputs.map(([width, rank]) => {
    const [address, ...shape] = control().subarray(position, (position += 1 + rank));
    const data = new Uint8Array(
      memory.buffer,
      address,
      shape.reduce((a, b) => a * b, width),
    );
    return { shape, bytes: { type: "uint8", data, dims: [data.length] } };
  });
}

/**
 * For each slot and round, the milliseconds of each step and of the run. The order turns every round.
 * @param {string[]} names
 * @param {number} seconds
 * @param {number} minRounds
 */
export async function race(names, seconds, minRounds) {
  const end = performance.now() + 1000 * seconds;
  const lanes = names.map((name) => ({
    time: /** @type {(count: number) => number[]} */ (slots.get(name)),
    rounds: /** @type {number[][]} */ ([]),
  }));
  let count = 0;
  for (const until = performance.now() + ROUND_MS; !count || performance.now() < until; count++)
    lanes[0].time(1);
  const order = [...lanes];
  for (let round = 0; round < minRounds || performance.now() < end; round++) {
    for (const { time, rounds } of order.reverse()) rounds.push(time(count));
    await pause();
  }
  return lanes.map(({ rounds }) => rounds);
}
