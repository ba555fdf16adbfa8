// Starts a worker where a bundler has left its script's file behind.

/**
 * In a browser, a Content-Security-Policy must allow `blob:` workers for this.
 * @param {string} source a script without imports
 * @returns {any} a worker of Node, or of the web
 */
export function workerFromText(source) {
  const node = globalThis.process?.getBuiltinModule?.("worker_threads");
  if (node) return new node.Worker(source, { eval: true, execArgv: [] });
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  setTimeout(() => URL.revokeObjectURL(url), 60_000); // Safari reads it some time after `new Worker`
  return new Worker(url);
}
