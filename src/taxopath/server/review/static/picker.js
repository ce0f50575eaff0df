// Search or browse the tree for a node.

import { model, shownCode } from "./api.js";
import { $, answerOf, fill, folded, h, number } from "./dom.js";

const MOST_SHOWN = 100;
const [dialog, query, list] = [$("picker"), $("picker-query"), $("picker-nodes")];
let parent, shown, active, picked;

/** Gives `{ code, shift }`, or null. Browsing starts among the siblings of the code `near`. */
export async function pickNode(near) {
  const node = model.nodes.get(near);
  const closed = answerOf(dialog);
  picked = null;
  browse(node?.parent ?? model.top, node);
  await closed;
  return picked;
}

function browse(node, start) {
  parent = node;
  query.value = "";
  query.focus();
  show(node.children, node.path || "The top of the tree", start);
}

/** Nodes whose own code or name has every word come first: exactly, at the start, anywhere. Then the path counts. */
function search() {
  const asked = folded(query.value).trim();
  if (!asked) return show(parent.children, parent.path || "The top of the tree");
  const words = asked.split(/\s+/);
  const ranks = [[], [], [], []];
  for (const node of model.nodes.values()) {
    if (!words.every((word) => node.text.includes(word))) continue;
    const own = words.every((word) => node.keys.some((key) => key.includes(word)));
    ranks[node.keys.includes(asked) ? 0 : node.keys.some((key) => key.startsWith(asked)) ? 1 : own ? 2 : 3].push(node);
  }
  const found = ranks.flat();
  show(found, found.length ? `${number(found.length)} found` : "No code or name has these words");
}

function show(nodes, place, start) {
  const first = Math.max(0, nodes.indexOf(start) - MOST_SHOWN + 1);
  shown = nodes.slice(first, first + MOST_SHOWN);
  const more = nodes.length > shown.length && `. Only ${MOST_SHOWN} are listed; type more to narrow them down.`;
  fill($("picker-place"), place, more);
  fill(list, shown.map(option));
  $("picker-back").disabled = parent === model.top && !query.value;
  activate(Math.max(0, shown.indexOf(start)));
}

function option(node, place) {
  const open = (event) => {
    event.stopPropagation();
    browse(node);
  };
  return h(
    "div.choice",
    { id: `node-${place}`, role: "option", title: node.description, onclick: (event) => pick(node, event) },
    h(
      "span.name",
      {},
      node.name,
      " ",
      h("code", {}, shownCode(node.code)),
      query.value && h("small", {}, node.parent.path),
    ),
    node.children.length ? h("span.below", { onclick: open }, `${number(node.children.length)} below ›`) : null,
  );
}

function activate(place) {
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  active = Math.max(0, Math.min(place, shown.length - 1));
  const element = list.children[active];
  query.setAttribute("aria-activedescendant", element?.id ?? "");
  element?.setAttribute("aria-selected", "true");
  element?.scrollIntoView({ block: "nearest" });
}

function pick(node, event) {
  picked = { code: node.code, shift: event.shiftKey };
  dialog.close();
}

const back = () => (query.value ? browse(parent) : parent.parent && browse(parent.parent, parent));

query.addEventListener("input", search);
query.addEventListener("keydown", (event) => {
  if (event.isComposing || event.keyCode === 229) return; // the key belongs to an input method, as for Chinese
  const node = shown[active];
  const action = {
    ArrowDown: () => activate(active + 1),
    ArrowUp: () => activate(active - 1),
    ArrowRight: node?.children.length && query.selectionStart === query.value.length && (() => browse(node)),
    ArrowLeft: !query.value && back,
    Enter: node && (() => pick(node, event)),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
$("picker-back").onclick = back;
$("picker-close").onclick = () => dialog.close();
