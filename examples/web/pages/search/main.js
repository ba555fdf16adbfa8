import { load } from "search-model/worker";
import { find, showBars } from "../shared/dom.js";
import { enable, fetchFile, latestOnly, loadModel, timed } from "../shared/page.js";
import { createTokenizer } from "./wordpiece.js";

const query = find("#query", HTMLInputElement);
const collection = find("#passages", HTMLTextAreaElement);
const [model, vocabulary] = await Promise.all([loadModel(load), fetchFile("vocabulary.json")]);
const tokenize = createTokenizer(await vocabulary.json());

/**
 * The mean of the tokens' vectors, scaled to length 1.
 * @param {string} text
 */
async function embed(text) {
  const ids = tokenize(text);
  const dims = [1, ids.length];
  const { last_hidden_state: states } = await model.run({
    input_ids: { data: ids, dims },
    attention_mask: { data: ids.map(() => 1), dims },
    token_type_ids: { data: ids.map(() => 0), dims },
  });
  const sum = new Float32Array(states.dims[2]);
  states.data.forEach((value, i) => (sum[i % sum.length] += value));
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

/** @type {Map<string, Float32Array>} */
let index = new Map();

async function updateIndex() {
  const updated = new Map();
  for (const line of collection.value.split("\n")) {
    const passage = line.trim();
    if (passage) updated.set(passage, index.get(passage) ?? (await embed(passage)));
  }
  index = updated;
}

const update = latestOnly(async () => {
  await updateIndex();
  if (!query.value.trim()) return showBars([]);
  const wanted = await timed(() => embed(query.value));
  const matches = Array.from(index, ([label, vector]) => ({
    label,
    score: vector.reduce((sum, value, i) => sum + value * wanted[i], 0),
  }));
  showBars(matches.sort((a, b) => b.score - a.score).slice(0, 5), (score) => score.toFixed(2));
});

query.addEventListener("input", () => update());
collection.addEventListener("input", () => update());
for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    query.value = button.innerText;
    update();
  });
}

await update();
enable();
