// Requests to the server, and the model that it has in use.

import { $, fill, folded, h } from "./dom.js";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** `query` is an object or a list of pairs; `body` is a file, or is sent as JSON. */
export async function send(method, path, { query = {}, body } = {}) {
  const json = body !== undefined && !(body instanceof Blob);
  const address = new URL(`v1/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const headers = { "content-type": json ? "application/json" : "application/octet-stream" };
  const reply = await fetch(address, { method, headers, body: json ? JSON.stringify(body) : body }).catch(() => {
    const file = body instanceof Blob ? " If the file has changed since you chose it, choose it again." : "";
    throw new Refusal(`The server does not answer. Your earlier decisions are stored; try again shortly.${file}`, 0);
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw new Refusal(error ?? `The server answered with the error ${reply.status}.`, reply.status);
}

export const api = async (...request) => (await send(...request)).json();

/** The model in use. `nodes` maps codes to nodes, and `top` is the node above them all. */
export const model = { version: null, fields: [], nodes: new Map(), top: null };

/** Learn of the model in use, unless it is still that `version`. */
export async function loadModel(version) {
  if (version === model.version) return;
  const [facts, taxonomy] = await Promise.all([api("GET", "model"), api("GET", "taxonomy")]);
  const nodes = new Map(taxonomy.nodes.map((node) => [node.code, { ...node, children: [] }]));
  const top = { children: [], path: "" };
  for (const node of [...nodes.values()].sort((a, b) => a.level - b.level)) {
    const parents = node.parents.length ? node.parents.map((code) => nodes.get(code)) : [top];
    for (const parent of parents) parent.children.push(node);
    node.parent = parents.reduce((a, b) => (b.level > a.level ? b : a));
    node.path = [node.parent.path, node.name].filter(Boolean).join(" › ");
    node.keys = [node.code, node.name, ...node.aliases].map(folded);
    node.text = `${node.keys.join(" ")} ${folded(node.path)}`;
  }
  Object.assign(model, { version: taxonomy.model_version, fields: facts.fields, nodes, top });
  fill($("model"), "Model ", h("strong", {}, facts.model_name), ` · ${facts.method} · ${facts.model_version}`);
}

/** The codes of an answer or a decision. */
export const codesOf = (text) => (model.nodes.has(text) ? [text] : text.split("; ").filter(Boolean));

/** Where a code list has no codes, a node's path stands for one, and is too long to show beside its name. */
export const shownCode = (code) => (code === model.nodes.get(code)?.name || code.includes(" > ") ? "" : code);
