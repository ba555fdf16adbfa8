// A model that lives in a worker, as its owner sees it: the same methods, returning promises.

/** @import { Options } from "./contract.js" */
import { workerFromText } from "./workers.js";

/**
 * @param {() => Worker} createWebWorker
 * @param {string} entryUrl where Node finds the worker's script; a literal URL would make bundlers copy it twice
 * @param {Options} [options]
 */
export function loadInWorker(createWebWorker, entryUrl, options) {
  const node = globalThis.process?.getBuiltinModule?.("worker_threads");
  const create = () =>
    node ? new node.Worker(new URL("worker-host.js", entryUrl), { execArgv: [] }) : createWebWorker();
  return connect(
    create,
    "serve worker-host.js from this origin, or with Vite 7 set optimizeDeps.exclude",
    options,
  );
}

/**
 * For a toolchain that bundles no worker's script, and copies no files.
 * @param {string} source the worker's script
 * @param {(() => Uint8Array)[]} files
 * @param {Options} [options]
 */
export async function loadInEmbeddedWorker(source, files, options) {
  const all = { ...options, files: files.map((file) => file()) };
  return connect(
    () => workerFromText(source),
    "allow blob: in the Content-Security-Policy's worker-src",
    all,
  );
}

/**
 * @param {() => any} createWorker gives a worker of Node, or of the web
 * @param {string} remedy for a worker that does not start, of which a browser tells no cause
 * @param {Options} [options]
 */
async function connect(createWorker, remedy, { onProgress, signal, baseUrl, ...options } = {}) {
  signal?.throwIfAborted();
  /** @type {Map<number, [resolve: (value: any) => void, reject: (reason: unknown) => void]>} */
  const pending = new Map();
  let calls = 0;
  /** @type {{ reason: unknown } | undefined} */
  let ended;

  const worker = createWorker();
  const inNode = Boolean(worker.on);

  /** @param {unknown} reason */
  const end = (reason) => {
    ended ??= { reason };
    worker.terminate();
    for (const [, reject] of pending.values()) reject(reason);
    pending.clear();
  };
  /** @param {{ id: number, value?: unknown, error?: unknown, progress?: any }} message */
  const hear = ({ id, value, error, progress }) => {
    if (progress) return onProgress?.(progress);
    pending.get(id)?.[error ? 1 : 0](error ?? value);
    pending.delete(id);
    if (!pending.size) worker.unref?.(); // an idle model must not keep Node from exiting
  };
  /** @type {(method: string, values: unknown[]) => Promise<any>} */
  const call = (method, values) =>
    new Promise((resolve, reject) => {
      if (ended) throw ended.reason;
      worker.postMessage({ id: ++calls, method, values });
      pending.set(calls, [resolve, reject]);
      worker.ref?.();
    });

  if (inNode) worker.on("message", hear).on("error", end);
  else {
    worker.onmessage = (/** @type {MessageEvent} */ { data }) => hear(data);
    worker.onerror = (/** @type {ErrorEvent} */ { message }) =>
      end(new Error(`the model's worker failed: ${message || remedy}`));
  }

  const abort = () => end(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    // A relative URL means the page's folder, which the worker does not know.
    baseUrl &&= `${inNode ? baseUrl : new URL(baseUrl, globalThis.document?.baseURI ?? location.href)}`;
    const { methods, properties } = await call("load", [{ ...options, baseUrl }]);
    /** @param {string} name */
    const forward = (name) => [name, (/** @type {unknown[]} */ ...values) => call(name, values)];
    return {
      ...properties,
      ...Object.fromEntries(methods.map(forward)),
      run: async (/** @type {object} */ feed) => call("run", [cloneable(feed)]),
      dispose: () => end(new Error("the model was disposed")),
    };
  } catch (error) {
    end(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/**
 * The `data` of an onnxruntime-web tensor is a getter, which a message would lose.
 * @param {object} feed
 */
function cloneable(feed) {
  return Object.fromEntries(
    Object.entries(feed ?? {}).map(([name, tensor]) => [
      name,
      tensor && { data: tensor.data, dims: tensor.dims },
    ]),
  );
}
