import { load } from "diamonds-model";
import { find, write } from "../shared/dom.js";
import { enable, latestOnly, loadModel, timed } from "../shared/page.js";

const CHART = { width: 400, height: 300, carats: 2.5, dollars: 25_000 };
const CARATS = Array.from({ length: 116 }, (_, step) => 0.2 + step / 50);
const dollars = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 0,
});

const form = find("form", HTMLFormElement);
const model = await loadModel(load);

/** @type {(carat: number, price: number) => string} */
const position = (carat, price) =>
  `${(carat / CHART.carats) * CHART.width},${Math.max(0, 1 - price / CHART.dollars) * CHART.height}`;

const update = latestOnly(async () => {
  // The fields go in as they are: the bundle parses numbers, encodes the grades and fills in blanks.
  const row = Object.fromEntries(new FormData(form));
  write("#weight", `${Number(row.carat).toFixed(2)} carats`);
  const invalid = [...form.querySelectorAll("input")].find((field) => !field.validity.valid);
  if (invalid) {
    write("#answer", "?");
    throw new Error(`${invalid.name}: ${invalid.validationMessage}`);
  }

  const [price] = await timed(() => model.predict([row]));
  write("#answer", dollars.format(price));

  const prices = model.predict(CARATS.map((carat) => ({ ...row, carat })));
  find("#curve", SVGElement).setAttribute(
    "points",
    CARATS.map((carat, i) => position(carat, prices[i])).join(" "),
  );
  find("#marker", SVGElement).setAttribute("transform", `translate(${position(Number(row.carat), price)})`);
});

form.addEventListener("input", () => update());
await update();
enable();
