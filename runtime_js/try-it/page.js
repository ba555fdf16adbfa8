// The page of `wasmc serve`: it loads the bundle beside it, and runs it on what a form holds.

import { recordPanel } from "./records.js";
import { tensorPanel } from "./tensors.js";

/** @import { Panel } from "./dom.js" */

const TIMING_MS = 200;

/** @param {string} id */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} path */
async function fetchJson(path) {
  return (await fetch(path)).json();
}

/** @param {() => Promise<void>} action */
async function reporting(action) {
  part("results").ariaBusy = "true";
  try {
    await action();
    part("error").hidden = true;
  } catch (/** @type {any} */ error) {
    Object.assign(part("error"), { hidden: false, textContent: error.message });
    for (const id of ["latency", "results"]) part(id).replaceChildren();
  }
  part("results").ariaBusy = "false";
}

/** @param {Panel} panel */
async function runPanel(panel) {
  const call = await panel.bind();
  const start = performance.now();
  let [result, runs] = [call(), 1];
  for (; performance.now() - start < TIMING_MS; runs++) result = call();
  const ms = (performance.now() - start) / runs;
  part("latency").textContent = `${+ms.toPrecision(3)} ms a run` + (runs > 1 ? `, the mean of ${runs}` : "");
  part("results").replaceChildren(...panel.show(result));
}

async function startPage() {
  const [{ name }, { inputs, records }] = await Promise.all(
    ["package.json", "try-it/model.json"].map(fetchJson),
  );
  document.title = part("name").textContent = name;

  const start = performance.now();
  const progress = /** @type {HTMLProgressElement} */ (part("progress"));
  const { load } = await import(new URL("index.js", location.href).href);
  const model = await load({
    /** @param {{ loaded: number, total: number }} bytes */
    onProgress: ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded }),
  });
  const size =
    progress.max < 1e6 ? `${(progress.max / 1e3).toFixed(1)} kB` : `${(progress.max / 1e6).toFixed(1)} MB`;
  const ms = Math.round(performance.now() - start);
  part("facts").textContent = `The ${model.variant} module and its weights, ${size}, loaded in ${ms} ms.`;

  const panel = records ? recordPanel(model, records) : tensorPanel(model, inputs);
  part("fields").append(...panel.fields);
  part("run").removeAttribute("disabled");
  part("form").onsubmit = (event) => {
    event.preventDefault();
    reporting(() => runPanel(panel));
  };
  await runPanel(panel);
}

export const started = reporting(startPage);
