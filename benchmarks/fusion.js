// Times `predict` of one fused module against the same stages as separate modules, joined by JavaScript.

/** @param {string} name */
async function open(name) {
  return (await import(`./${name}/index.js`)).load();
}

/**
 * The times of each contender in milliseconds, taken in turns, and its last results.
 * @param {Record<string, unknown[]>} columns
 * @param {number} count
 * @param {number} seconds
 */
export async function race(columns, count, seconds) {
  const [fused, features, trees, line, blend] = await Promise.all(
    ["fused", "features", "trees", "line", "blend"].map(open),
  );
  const names = Object.keys(columns);
  const rows = Array.from({ length: count }, (_, i) =>
    Object.fromEntries(names.map((name) => [name, columns[name][i % columns[name].length]])),
  );
  const separate = () => {
    /** @type {number[][]} */
    const derived = features.predict(rows);
    const wide = derived.map(([ratio, size], i) => {
      const { carat, cut, color, clarity, depth, table, x, y, z } = rows[i];
      return { carat, cut, color, clarity, depth, table, x, y, z, ratio, size };
    });
    const [boosted, linear] = [trees.predict(wide), line.predict(rows)];
    return blend.predict(rows.map((row, i) => [row.carat, boosted[i], linear[i]]));
  };
  const contenders = [() => fused.predict(rows), separate].map((run) => ({
    run,
    times: /** @type {number[]} */ ([]),
    result: run(),
  }));
  const repeats = Math.ceil(2000 / count);
  for (const end = performance.now() + seconds * 1000; performance.now() < end;) {
    for (const contender of contenders) {
      const start = performance.now();
      for (let i = 0; i < repeats; i++) contender.result = contender.run();
      contender.times.push((performance.now() - start) / repeats);
    }
  }
  return contenders.map(({ times, result }) => ({ times, result: result.slice(-1000) }));
}
