// The try-it form for a model that takes records. wasmc/records/schema.py describes the schema.

import { bars, element, heading, labelled, rounded } from "./dom.js";

/** @import { Panel } from "./dom.js" */
/** @typedef {{ name: string, kind: string, categories: string[], missing: boolean }} Column */

const MOST_FIELDS = 2000;
const RECORD_METHODS = ["predict", "predictProba", "decisionFunction", "scoreSamples", "transform"];

/**
 * @param {any} model
 * @param {{ columns: Column[], form: string, methods: { name: string, labels: unknown[][] }[] }} schema
 * @returns {Panel}
 */
export function recordPanel(model, { columns, form, methods }) {
  if (columns.length > MOST_FIELDS) throw new Error(`This page shows at most ${MOST_FIELDS} columns.`);
  const editors = columns.map(columnEditor);
  const offered = RECORD_METHODS.filter((name) => name in model);
  const classes = methods.find(({ name }) => name === "predict")?.labels[0];

  function record() {
    const values = editors.map((editor) => editor.read());
    if (form === "named") return Object.fromEntries(columns.map(({ name }, i) => [name, values[i]]));
    return form === "single" ? values[0] : values;
  }

  /**
   * @param {string} method
   * @param {any} value
   */
  function describe(method, value) {
    if (method === "predictProba" && typeof value[0] === "number") return bars(value, classes);
    const text = [value].flat(2).map(rounded).join(", ");
    return [element("pre", { className: method === "predict" ? "answer" : "" }, text)];
  }

  return {
    fields: editors.flatMap((editor) => editor.fields),
    async bind() {
      const rows = [record()];
      return () => model[offered[0]](rows);
    },
    show: () =>
      offered.flatMap((method) => [heading(method), ...describe(method, model[method]([record()])[0])]),
  };
}

/**
 * @param {Column} column
 * @param {number} position
 */
function columnEditor({ name, kind, categories, missing }, position) {
  if (kind === "unused") return { fields: [], read: () => null };
  if (kind === "text") {
    const area = element("textarea", { name, rows: 3 });
    return { fields: [labelled(name, area)], read: () => area.value };
  }
  const value = kind === "number" ? "0" : (categories[0] ?? "");
  const field = element("input", { name, value, autocomplete: "off", placeholder: missing ? "missing" : "" });
  const known = element("datalist", { id: `categories-${position}` });
  for (const category of categories) known.append(new Option(category));
  field.setAttribute("list", known.id);
  return { fields: [labelled(name, field, known)], read: () => field.value || null };
}
