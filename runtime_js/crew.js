// The workers of one model: starts them, finds out which of them work, and ends them.

/** @import { Crew, PoolExports, PoolSpec } from "./contract.js" */
import { workerFromText } from "./workers.js";

/**
 * @param {PoolSpec} pool
 * @param {WebAssembly.Module} module
 * @param {PoolExports} exports
 * @param {number} count
 * @returns {Crew}
 */
export function recruit(pool, module, exports, count) {
  const PATIENCE_MS = 5000;
  /** @type {PoolExports | undefined} */
  let owner = exports;
  /** @type {Set<any>} */
  const starting = new Set();
  /** @type {Set<any>} */
  const ready = new Set();
  let settled = () => {};

  /**
   * @param {number} thread
   * @param {(() => any)[]} ways to make a worker, of which the first that works is used
   */
  const launch = (thread, [create, ...others]) => {
    /** @type {any} */
    let worker;
    const fail = () => {
      if (worker && !starting.delete(worker)) return;
      worker?.terminate();
      if (others.length) launch(thread, others);
      if (!starting.size) settled();
    };
    /** @param {boolean} works */
    const hear = (works) => {
      if (!works) fail();
      else if (starting.delete(worker)) {
        ready.add(worker);
        worker.unref?.(); // an idle model must not keep Node from exiting
        if (!starting.size) settled();
      }
    };
    try {
      starting.add((worker = create()));
      if (worker.on) worker.on("message", hear).on("error", fail);
      else {
        worker.onmessage = (/** @type {MessageEvent} */ { data }) => hear(data);
        worker.onerror = (/** @type {Event} */ event) => (event.preventDefault(), fail());
      }
      worker.postMessage([module, owner?.memory, thread]);
    } catch {
      fail();
    }
  };
  /** @param {Set<any>} workers */
  const end = (workers) => {
    for (const worker of workers) worker.terminate();
    workers.clear();
  };

  for (let thread = 1; thread <= count; thread++) launch(thread, workerMakers(pool));
  return {
    async hire(signal) {
      if (starting.size && !signal?.aborted) {
        await new Promise((resolve) => {
          const timer = setTimeout(() => settled(), PATIENCE_MS);
          settled = () => {
            clearTimeout(timer);
            signal?.removeEventListener("abort", settled);
            resolve(null);
          };
          signal?.addEventListener("abort", settled);
        });
      }
      end(starting);
      if (ready.size) owner?.hire(count); // the others take the share of one that is absent
      return ready.size;
    },
    dismiss() {
      owner?.dismiss(); // browsers take seconds to stop a worker that waits
      owner = undefined;
      end(starting);
      end(ready);
    },
  };
}

/**
 * The script's file suits a Content-Security-Policy. Its text serves where the file was left behind by a
 * bundler, or lies on another origin.
 * @param {PoolSpec} pool
 */
function workerMakers({ source, fromFile }) {
  const fromText = () => workerFromText(source);
  return fromFile && !globalThis.process?.getBuiltinModule ? [fromFile, fromText] : [fromText];
}
