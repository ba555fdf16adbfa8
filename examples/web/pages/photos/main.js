import { load } from "photos-model/worker";
import { find, showBars, write } from "../shared/dom.js";
import { enable, fetchFile, latestOnly, loadModel, timed } from "../shared/page.js";

// How timm prepares an image for these weights.
const SIDE = 224;
const CROP = 0.95;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

const picker = find("#file", HTMLInputElement);
const preview = find("#preview", HTMLCanvasElement);
const [model, names] = await Promise.all([loadModel(load), fetchFile("classes.json")]);
/** @type {string[]} */
const classes = await names.json();

/**
 * Fills a square canvas with the middle of the photo, on white.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} photo
 */
function drawMiddle(canvas, photo) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const side = CROP * Math.min(photo.width, photo.height);
  const [left, top] = [(photo.width - side) / 2, (photo.height - side) / 2];
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(photo, left, top, side, side, 0, 0, canvas.width, canvas.height);
  return context;
}

/** @param {ImageBitmap} photo */
function toTensor(photo) {
  const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
  const pixels = drawMiddle(canvas, photo).getImageData(0, 0, SIDE, SIDE).data;
  const data = new Float32Array(3 * SIDE * SIDE);
  for (let channel = 0; channel < 3; channel++) {
    for (let i = 0; i < SIDE * SIDE; i++) {
      data[channel * SIDE * SIDE + i] = (pixels[4 * i + channel] / 255 - MEAN[channel]) / DEVIATION[channel];
    }
  }
  return { data, dims: [1, 3, SIDE, SIDE] };
}

/** @param {Float32Array} logits */
function softmax(logits) {
  const largest = Math.max(...logits);
  const powers = Array.from(logits, (logit) => Math.exp(logit - largest));
  const total = powers.reduce((a, b) => a + b);
  return powers.map((power) => power / total);
}

const classify = latestOnly(async (/** @type {File | string} */ source) => {
  const file =
    typeof source === "string" ? new File([await (await fetchFile(source)).blob()], source) : source;
  const photo = await createImageBitmap(file).catch(() => {
    throw new Error(`This browser cannot read ${file.name} as a photo. Try a JPEG, PNG or WebP file.`);
  });
  drawMiddle(preview, photo);
  const image = toTensor(photo);
  photo.close();

  const { logits } = await timed(() => model.run({ image }));
  const ranked = softmax(logits.data)
    .map((score, i) => ({ label: classes[i], score }))
    .sort((a, b) => b.score - a.score);
  write("#answer", ranked[0].label);
  showBars(ranked.slice(0, 5));
});

/** @param {FileList | null | undefined} files */
const classifyFirst = (files) => files?.length && classify(files[0]);

find("#choose", HTMLButtonElement).addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  classifyFirst(picker.files);
  picker.value = ""; // or choosing the same file again would be no change
});
addEventListener("paste", (event) => classifyFirst(event.clipboardData?.files));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  classifyFirst(event.dataTransfer?.files);
});
for (const button of document.querySelectorAll("button")) {
  if (button.value) button.addEventListener("click", () => classify(button.value));
}

await classify("coffee.png");
enable();
