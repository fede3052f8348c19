// Talks to the server. Steps wait in an outbox, which outlasts a reload and stops at a failure.
import { insist } from "./dialog.js";

const PATIENCE_MS = 120_000;

// A GET, or with a body a POST. It asks for the token if the server wants one.
async function request(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path, { ...post, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.status === 401) {
    await request("api/login", { token: await insist("The server's token", { type: "password" }) });
    return path === "api/login" ? null : request(path, body);
  }
  const data = await reply.json().catch(() => null);
  if (reply.ok) return data;
  throw new Error(typeof data?.detail === "string" ? data.detail : `Error ${reply.status}.`);
}

export const source = await request("api/source");
export const address = (path, query = {}) => `api/${source.identity}/${path}?${new URLSearchParams(query)}`;
export const call = (path, query, body) => request(address(path, query), body);

const stored = `outbox ${source.identity}`;
const tab = [...crypto.getRandomValues(new Uint32Array(2))].join("_");
let count = 0;
let sending = null;

export const outbox = {
  steps: JSON.parse(sessionStorage.getItem(stored) ?? "[]"),
  failure: null,
  onChange() {},

  add(step) {
    this.steps.push({ ...step, tab, number: ++count });
    return this.send();
  },

  // Resolves to whether every step has been saved.
  send() {
    this.keep();
    sending ??= this.drain().finally(() => (sending = null));
    return sending;
  },

  async drain() {
    while (this.steps.length && !this.failure) {
      try {
        const note = await call("steps", {}, this.steps[0]);
        this.keep(this.steps.shift(), note);
      } catch (error) {
        this.failure = error.message;
        this.keep();
      }
    }
    return !this.failure;
  },

  keep(saved, note) {
    sessionStorage.setItem(stored, JSON.stringify(this.steps));
    this.onChange(saved, note);
  },
};

addEventListener("beforeunload", (event) => outbox.steps.length && event.preventDefault());
