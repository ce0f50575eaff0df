// One answer: its path, its alternatives and the words that led to it.

import { codesOf, model, shownCode } from "./api.js";
import { capitalised, fieldName, h, percent } from "./dom.js";

/** A button for a node. Without `choose` it is disabled. */
export function choice(code, { key, chance = null, note, path, choose }) {
  const node = model.nodes.get(code);
  const shown = node && shownCode(code);
  const place = [shown, node?.parent.name && `in ${node.parent.name}`].filter(Boolean).join(" ");
  const button = h(
    "button.choice",
    { type: "button", disabled: !choose, ariaKeyShortcuts: key, onclick: (event) => choose(code, event.shiftKey) },
    key && h("kbd", {}, key),
    h(
      "span.name",
      {},
      node?.name ?? code,
      " ",
      path ? h("small", { title: node?.path ?? "" }, place) : h("code", {}, shown),
    ),
    note ? h("span.chance", {}, note) : chance !== null && h("span.chance", {}, percent(chance), bar(chance)),
  );
  button.dataset.code = code;
  return button;
}

function bar(chance) {
  const element = h("i", { ariaHidden: "true" });
  element.style.setProperty("--share", chance);
  return element;
}

/** `choose(code, shift)` hears of a click on a level or an alternative. `actions` stand below the path. */
export function answerView(answer, choose, { actions, keys } = {}) {
  const own = codesOf(answer.predicted);
  // A level's chance counts the codes below it too. Only for a leaf is that the chance of being exactly right.
  const isInner = model.nodes.get(own[0])?.children.length > 0 && answer.confidence !== null;
  const levels = (answer.levels ?? []).map(({ code, confidence, given }) => {
    const isLeaf = code === own[0] && !isInner;
    const chance = isLeaf ? (answer.confidence ?? confidence) : confidence;
    return h("li", {}, choice(code, { chance, note: given && "given", choose }));
  });
  const others = [];
  for (let place = 2; answer[`predicted_${place}`]; place++) {
    const code = answer[`predicted_${place}`];
    const key = keys && String(place);
    others.push([own.includes(code), choice(code, { key, chance: answer[`confidence_${place}`], path: true, choose })]);
  }
  const [further, alternatives] = [true, false].map((kind) => others.filter(([is]) => is === kind).map(([, b]) => b));
  return [
    h("h3.suggests", {}, "The model suggests", isInner && h("span", {}, `${percent(answer.confidence)} exactly this`)),
    levels.length ? h("ol.path", {}, levels) : null,
    further.length ? [h("h3", {}, "Together with"), further] : null,
    answer.note && h("p.note", {}, `${capitalised(answer.note)}.`),
    actions,
    alternatives.length ? h("div.alternatives", {}, h("h3", {}, "Alternatives"), alternatives) : null,
  ];
}

/** A document's fields, with the words of `explanation` marked. */
export function textView(texts, explanation) {
  const heaviest = explanation?.[0]?.weight;
  return Object.entries(texts).map(([field, text]) => {
    if (!text) return null;
    const words = marked(
      text,
      (explanation ?? []).filter((span) => span.field === field),
      heaviest,
    );
    if (field === "title") return h("h2", { dir: "auto" }, words);
    return [h("h3", {}, fieldName(field)), h("p", { dir: "auto" }, words)];
  });
}

/** Offsets count code points, where JavaScript's strings count UTF-16 units. */
function marked(text, spans, heaviest) {
  const characters = Array.from(text);
  const piece = (start, end) => characters.slice(start, end).join("");
  const parts = [];
  let done = 0;
  for (const { start, end, weight } of spans.sort((a, b) => a.start - b.start)) {
    if (end <= done) continue;
    const from = Math.max(start, done);
    parts.push(piece(done, from), h(weight > heaviest / 2 ? "mark.strong" : "mark", {}, piece(from, end)));
    done = end;
  }
  return [...parts, piece(done)];
}
