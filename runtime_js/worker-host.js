// The worker's side of worker-client.js.

/** @import { Model, Options } from "./contract.js" */

/** @param {(options: Options) => Promise<Model>} load */
export function hostModel(load) {
  const port = /** @type {any} */ (
    globalThis.process?.getBuiltinModule?.("worker_threads").parentPort ?? globalThis
  );
  /** @type {any} */
  let model;

  /** @param {Options} options */
  const start = async (options) => {
    model = await load({ ...options, onProgress: (progress) => port.postMessage({ progress }) });
    const members = Object.entries(model);
    return {
      methods: members.filter(([, member]) => typeof member === "function").map(([name]) => name),
      properties: Object.fromEntries(members.filter(([, member]) => typeof member !== "function")),
    };
  };

  port.onmessage = async (/** @type {MessageEvent} */ { data: { id, method, values } }) => {
    try {
      const value = method === "load" ? await start(values[0]) : model[method](...values);
      const buffers = method === "run" ? Object.values(value).map(({ data }) => data.buffer) : [];
      port.postMessage({ id, value }, buffers);
    } catch (error) {
      port.postMessage({ id, error });
    }
  };
}
