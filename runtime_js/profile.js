// Starts a module that was built for profiling, and gives the model a `profile` method.

/** @import { Engine } from "./contract.js" */

/**
 * @param {[kernel: string, layer: string][]} steps
 * @returns {(module: WebAssembly.Module, options: object, env?: object) => Promise<Engine>}
 */
export function profiled(steps) {
  return async (module, _, env) => {
    const { tick, profile } = createClock(steps);
    const { exports } = await WebAssembly.instantiate(module, { env: { ...env, tick } });
    return { .../** @type {any} */ (exports), members: { profile } };
  };
}

/** @param {[kernel: string, layer: string][]} steps */
function createClock(steps) {
  const totals = new Float64Array(steps.length);
  let runs = 0;
  let last = 0;
  return {
    /** @param {number} step */
    tick(step) {
      const now = performance.now();
      if (step < 0) runs++;
      else if (runs) totals[step] += now - last;
      last = now;
    },
    /** The mean over the runs since the last call, because a browser's clock is too coarse for one run. */
    profile() {
      const times = steps.map(([kernel, layer], i) => ({ kernel, layer, ms: totals[i] / (runs || 1) }));
      totals.fill((runs = 0));
      return times;
    },
  };
}
