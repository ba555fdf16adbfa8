// What the tests of threads run in an engine.

const open = async (entry, options) => (await import(new URL(entry, import.meta.url).href)).load(options);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs each feed `rounds` times. `steady` says whether every answer equals the first. */
export async function answers(entry, options, feeds, rounds = 1) {
  const model = await open(entry, options);
  const results = [];
  let steady = true;
  for (let round = 0; round < rounds; round++) {
    for (const [position, feed] of feeds.entries()) {
      try {
        const outputs = await model.run(feed);
        results[position] ??= outputs;
        for (const [name, { data }] of Object.entries(outputs)) {
          const first = results[position][name].data;
          steady &&= data.buffer instanceof ArrayBuffer && data.every((value, i) => value === first[i]);
        }
      } catch (error) {
        results[position] = `${error}`;
      }
    }
  }
  const profile = await model.profile?.();
  model.dispose();
  return { threads: model.threads, variant: model.variant, results, steady, profile };
}

/** The same, while `Worker` misbehaves in the way that `fault` names. */
export async function answersWithFault(fault, ...values) {
  const Real = Worker;
  const script = (source) => URL.createObjectURL(new Blob([source]));
  let made = 0;
  globalThis.Worker = {
    absent: undefined,
    refused: function () {
      throw new DOMException("refused", "SecurityError");
    },
    crashing: function () {
      return new Real(script("throw 1"));
    },
    silent: function () {
      return new Real(script(""));
    },
    "no file": function (url, options) {
      return new Real(`${url}`.replace("thread.js", "missing.js"), options);
    },
    "only one": function (url, options) {
      return new Real(made++ ? script("throw 1") : url, options);
    },
  }[fault];
  const realTimeout = setTimeout;
  if (fault === "silent") globalThis.setTimeout = (call, ms) => realTimeout(call, ms / 50);
  try {
    return await answers(...values);
  } finally {
    globalThis.Worker = Real;
    globalThis.setTimeout = realTimeout;
  }
}

/** In Node: how many workers are alive after each step of a model's life, and the CPU time of a pause. */
export async function life(entry, feed) {
  const workers = new Set();
  const watch = (worker) => workers.add(worker.on("exit", () => workers.delete(worker)));
  const alive = async (expected) => {
    for (let tries = 0; tries < 200 && (await sleep(25), workers.size !== expected); tries++) globalThis.gc();
    return workers.size;
  };
  process.on("worker", watch);
  const model = await open(entry, { threads: 3 });
  model.run(feed);
  const loaded = await alive(2);
  let idleMs = Infinity;
  for (let tries = 0; tries < 20 && idleMs > 10; tries++) {
    const before = process.cpuUsage(); // the first pauses may include V8's compiler
    await sleep(100);
    idleMs = process.cpuUsage(before).user / 1000;
  }
  model.dispose();
  const disposed = await alive(0);

  const forget = async () => void (await open(entry, { threads: 3 })).run(feed);
  await forget();
  const forgotten = await alive(0);

  const controller = new AbortController();
  process.once("worker", () => controller.abort("enough"));
  const reason = await open(entry, { threads: 3, signal: controller.signal }).catch((error) => error);
  const aborted = await alive(0);
  process.off("worker", watch);
  return { loaded, idleMs, disposed, forgotten, reason, aborted };
}
