// Try one document.

import { answerView, textView } from "./answer.js";
import { api, loadModel, model } from "./api.js";
import { $, fieldName, fill, h, latestOnly, warn } from "./dom.js";
import { pickNode } from "./picker.js";

const PAUSE = 60; // ms after the last key
const form = $("trial-fields");
let hint = null;
let timer;

const texts = () => Object.fromEntries(new FormData(form));
const classify = latestOnly(async (fields) => {
  if (!Object.values(fields).some((text) => text.trim())) return null;
  const body = { documents: [fields], hint, top_k: 5, explain: true, levels: true };
  return api("POST", "classify", { body });
});

export function openTrial() {
  layOut();
  form.elements[0].focus();
  return update();
}

function layOut() {
  const typed = texts();
  const input = (name) => {
    const rows = ["title", "keywords", "research_field"].includes(name) ? 2 : 12;
    return h("label", {}, fieldName(name), h("textarea", { name, rows, dir: "auto", spellcheck: false }, typed[name]));
  };
  if (String(Object.keys(typed)) !== String(model.fields)) fill(form, model.fields.map(input));
  if (!model.nodes.has(hint)) hint = null;
}

async function update() {
  const fields = texts();
  const reply = await classify(fields).catch(async (error) => {
    await loadModel(); // a new model may have other fields or codes
    layOut();
    throw error;
  });
  if (reply) await loadModel(reply.model_version);
  const answer = reply?.answers[0];
  const hadFocus = $("trial-answer").contains(document.activeElement);
  warn();
  fill(
    $("trial-hint"),
    hint ? ["Below ", h("strong", {}, model.nodes.get(hint)?.name ?? hint)] : "Anywhere in the tree",
  );
  $("trial-clear").hidden = !hint;
  fill($("trial-answer"), answer ? answerView(answer, setHint) : h("p.empty", {}, "Type or paste a proposal."));
  fill($("trial-text"), answer?.explanation?.length ? textView(fields, answer.explanation) : null);
  fill($("trial-said"), answer && (answer.predicted_path || answer.note));
  if (hadFocus) $("trial-clear").focus();
}

function setHint(code) {
  hint = code;
  return update();
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE);
});
$("trial-clear").onclick = () => {
  $("trial-search").focus();
  setHint(null);
};
$("trial-search").onclick = async () => {
  const picked = await pickNode(hint);
  if (picked) await setHint(picked.code);
};
