// The known-answer tests that catch a faulty engine. wasmc/bundle/selftest.py works out the answers.

/** @import { Run } from "./contract.js" */
import { checksum } from "./download.js";

/**
 * @param {[name: string, dims: number[], levels: number, scale: number][]} inputs
 * @param {[name: string, fingerprint: number, tolerance: number][]} answers
 * @returns {(run: Run) => boolean}
 */
export function knownAnswer(inputs, answers) {
  return (run) => {
    const feed = inputs.map(([name, dims, levels, scale]) => {
      const length = dims.reduce((product, dim) => product * dim, 1);
      return [name, { data: Array.from({ length }, (_, i) => ((i * 7 + 1) % levels) * scale), dims }];
    });
    try {
      const results = run(Object.fromEntries(feed));
      return answers.every(([name, fingerprint, tolerance]) => {
        let i = 0;
        for (const value of results[name].data) fingerprint -= Number(value) * ((i++ % 7) - 2.5);
        return Math.abs(fingerprint) <= tolerance;
      });
    } catch {
      return false;
    }
  };
}

/**
 * For a model that has no cheap run: see wasmc/bundle/probe.py.
 * @param {Record<string, [checksum: number, module: number[]]>} tests by variant
 * @returns {(run: Run, variant: string) => Promise<boolean>}
 */
export function probes(tests) {
  return async (_, variant) => {
    const [expected, bytes] = tests[variant];
    try {
      const module = await WebAssembly.compile(new Uint8Array(bytes));
      const { memory, run } = /** @type {any} */ ((await WebAssembly.instantiate(module)).exports);
      return checksum(new Uint8Array(memory.buffer), run()) === expected;
    } catch {
      return false;
    }
  };
}
