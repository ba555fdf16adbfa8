// What test_loading.py and test_calls.py do inside an engine.

const ONES = { x: { data: Float32Array.of(1, 1, 1, 1), dims: [1, 4] }, ids: { data: [99], dims: [1] } };

async function open(entry, options) {
  const { load } = await import(new URL(entry, import.meta.url).href);
  return load(options);
}

async function lastRow(model) {
  return [...(await model.run(ONES)).y.data];
}

export async function predict(entry, options) {
  const model = await open(entry, options);
  const answer = { variant: model.variant, row: await lastRow(model) };
  model.dispose();
  return answer;
}

export async function fetched(entry) {
  const original = fetch;
  const names = [];
  globalThis.fetch = (url, options) => (names.push(url.split("/").pop()), original(url, options));
  try {
    await open(entry);
  } finally {
    globalThis.fetch = original;
  }
  return names;
}

export async function withoutFeatures(entry, features) {
  const { validate } = WebAssembly;
  // In the probes, the instruction that is asked about comes just before the end.
  WebAssembly.validate = (bytes) => validate(bytes) && !features.includes(bytes.at(-2));
  try {
    return await predict(entry);
  } finally {
    WebAssembly.validate = validate;
  }
}

/** The first `count` instances run on wrong weights, or trap. */
export async function onFaultyEngine(entry, count, trap) {
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (module) => {
    const { exports } = await instantiate(module);
    const run = () => {
      if (trap) throw new WebAssembly.RuntimeError("unreachable");
      new Float32Array(exports.memory.buffer, 2048, 8).fill(0.5);
      return exports.run();
    };
    return { exports: count-- > 0 ? { ...exports, run } : exports };
  };
  try {
    return await predict(entry);
  } finally {
    WebAssembly.instantiate = instantiate;
  }
}

/** The engine takes each vector instruction of `opcodes` for the one after it, as a wrong lowering would. */
export async function withWrongInstructions(entry, opcodes) {
  const { compile } = WebAssembly;
  const isWrong = (bytes, i) => bytes[i - 1] === 0xfd && opcodes.includes(bytes[i] - 128 + 128 * bytes[i + 1]);
  WebAssembly.compile = (bytes) => compile(bytes.map((byte, i) => byte + isWrong(bytes, i)));
  try {
    return await predict(entry);
  } finally {
    WebAssembly.compile = compile;
  }
}

/** As on an edge host, nothing compiles once the module is there. */
export async function precompiled(entry, bytes) {
  const { compile } = WebAssembly;
  const module = await compile(bytes.data);
  WebAssembly.compile = () => Promise.reject(new Error("not allowed"));
  try {
    return await predict(entry, { module });
  } finally {
    WebAssembly.compile = compile;
  }
}

export async function progress(entry) {
  const reports = [];
  (await open(entry, { onProgress: (report) => reports.push(report) })).dispose();
  return reports;
}

export async function abort(entry, when, baseUrl) {
  const controller = new AbortController();
  if (when === "before") controller.abort();
  if (when === "stalled") setTimeout(() => controller.abort(), 50);
  const onProgress = () => when === "during" && controller.abort();
  return open(entry, { signal: controller.signal, onProgress, baseUrl }).then(
    () => "loaded",
    (error) => error.name,
  );
}

export async function twoModels(first, second) {
  const models = await Promise.all([open(first), open(second), open(first)]);
  models[2].dispose();
  return Promise.all(models.map((model) => lastRow(model).catch((error) => error.message)));
}

async function watchMemory(entry) {
  const { instantiate } = WebAssembly;
  let memory;
  WebAssembly.instantiate = async (module) => {
    const instance = await instantiate(module);
    memory = new WeakRef(instance.exports.memory);
    return instance;
  };
  try {
    return [await open(entry), memory];
  } finally {
    WebAssembly.instantiate = instantiate;
  }
}

export async function memoryOverCalls(entry, feeds) {
  const [model, memory] = await watchMemory(entry);
  feeds.forEach((feed) => model.run(feed));
  const before = memory.deref().buffer.byteLength;
  for (let call = 0; call < 10000; call++) model.run(feeds[call % feeds.length]);
  return [before, memory.deref().buffer.byteLength];
}

export async function memoryIsAlive(entry) {
  const [model, memory] = await watchMemory(entry);
  const alive = async () => {
    for (let round = 0; round < 3; round++) {
      await new Promise((resolve) => setTimeout(resolve, 10));
      globalThis.gc();
    }
    return Boolean(memory.deref());
  };
  await lastRow(model);
  const before = await alive();
  model.dispose();
  return [before, await alive(), model.variant.length > 0];
}

export async function resultsAfterGrowth(entry, large) {
  const model = await open(entry);
  const { y } = model.run(ONES);
  model.run(large);
  return [...y.data];
}

/** `source` is an expression for a feed, which may use the valid tensors `x` and `ids`. */
export async function attempt(entry, source) {
  const model = await open(entry);
  const feed = new Function("x", "ids", `return ${source}`)(ONES.x, ONES.ids);
  try {
    return { outputs: await model.run(feed) };
  } catch (error) {
    return { error: error.message, next: await lastRow(model) };
  } finally {
    model.dispose();
  }
}
