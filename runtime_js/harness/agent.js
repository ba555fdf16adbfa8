// The engine's side of wasmc/runner/session.py: it asks Python for calls, and answers each.

import { decodeMessage, encodeMessage } from "./wire.js";

/**
 * @param {string} channel the URL that takes an answer and gives the next call
 * @param {string} root the URL that scripts are relative to
 */
export async function answerCalls(channel, root) {
  /** @type {Blob | undefined} */
  let body = encodeMessage({ value: "ready" });
  for (;;) {
    /** @type {Response} */
    const response = await fetch(channel, { method: "POST", body });
    const message = await response.arrayBuffer();
    body = undefined;
    if (!message.byteLength) continue;
    try {
      const { script, name, values } = decodeMessage(message);
      const module = await import(new URL(script, root).href);
      if (typeof module[name] !== "function") throw new Error(`${script} exports no function ${name}`);
      body = encodeMessage({ value: await module[name](...values) });
    } catch (/** @type {any} */ error) {
      body = encodeMessage({ error: `${error?.message ?? error}`, stack: `${error?.stack ?? ""}` });
    }
  }
}

/**
 * Opens a page in a frame, and returns the first message that it posts to its parent.
 * @param {string} url
 */
export async function visit(url) {
  const frame = Object.assign(document.createElement("iframe"), { src: url, width: 1024, height: 768 });
  const listening = new AbortController();
  try {
    return await new Promise((resolve) => {
      const hear = (/** @type {MessageEvent} */ event) =>
        event.source === frame.contentWindow && resolve(event.data);
      addEventListener("message", hear, listening);
      document.body.append(frame);
    });
  } finally {
    listening.abort();
    frame.remove();
  }
}
