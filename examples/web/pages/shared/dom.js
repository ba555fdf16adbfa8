// Finds and makes elements.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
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
    const row = element(
      "li",
      {},
      element("span", {}, label),
      element("data", { value: score }, format(score)),
    );
    row.classList.toggle("best", score === best && score > 0);
    row.style.setProperty("--score", `${Math.max(score, 0)}`);
    return row;
  });
  find("#ranking", HTMLElement).replaceChildren(...rows);
}
