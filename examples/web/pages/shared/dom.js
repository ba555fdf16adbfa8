// Finds and makes elements.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * @param {string} selector
 * @param {string} text
 */
export function write(selector, text) {
  find(selector, Element).textContent = text;
}

/**
 * Fills the list `#ranking` with a bar for each item.
 * @param {{ label: string, score: number }[]} items scores are at most 1
 * @param {(score: number) => string} format
 */
export function showBars(items, format = (score) => `${(100 * score).toFixed(1)}%`) {
  const best = Math.max(...items.map(({ score }) => score));
  const rows = items.map(({ label, score }) => {
    const row = document.createElement("li");
    row.classList.toggle("best", score === best && score > 0);
    row.style.setProperty("--score", `${Math.max(score, 0)}`);
    row.append(
      Object.assign(document.createElement("span"), { textContent: label }),
      Object.assign(document.createElement("data"), { value: score, textContent: format(score) }),
    );
    return row;
  });
  find("#ranking", HTMLElement).replaceChildren(...rows);
}
