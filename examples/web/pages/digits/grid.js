// Turns pen strokes into the 8 x 8 cells that the model reads.

/** @typedef {{ x: number, y: number }[]} Stroke */

const SIDE = 32;
const WIDEST = 24;
const PEN = 5;

/**
 * @param {CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D} context
 * @param {Stroke[]} strokes
 * @param {number} pen
 */
export function paint(context, strokes, pen) {
  Object.assign(context, { lineWidth: pen, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const stroke of strokes) {
    context.moveTo(stroke[0].x + 0.01, stroke[0].y); // a line without length leaves no dot
    for (const { x, y } of stroke) context.lineTo(x, y);
  }
  context.stroke();
}

/**
 * Draws the strokes again, centred and at full height, with a pen like that of the training data. So it
 * does not matter where or how large they were drawn.
 * @param {Stroke[]} strokes at least one
 * @returns {Float32Array} the ink of each cell, from 0 to 16
 */
export function toGrid(strokes) {
  const [middleX, width] = extent(strokes.flat().map(({ x }) => x));
  const [middleY, height] = extent(strokes.flat().map(({ y }) => y));
  const scaleY = (SIDE - PEN) / height;
  const scaleX = Math.min(scaleY, (WIDEST - PEN) / width);
  const framed = strokes.map((stroke) =>
    stroke.map(({ x, y }) => ({
      x: SIDE / 2 + (x - middleX) * scaleX,
      y: SIDE / 2 + (y - middleY) * scaleY,
    })),
  );

  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true })
  );
  paint(context, framed, PEN);
  const { data } = context.getImageData(0, 0, SIDE, SIDE);
  const grid = new Float32Array(64);
  for (let y = 0; y < SIDE; y++) {
    for (let x = 0; x < SIDE; x++) grid[8 * (y >> 2) + (x >> 2)] += data[4 * (SIDE * y + x) + 3] / 255;
  }
  return grid;
}

/**
 * @param {number[]} values
 * @returns {[middle: number, length: number]}
 */
function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  return [(low + high) / 2, Math.max(high - low, 1)];
}
