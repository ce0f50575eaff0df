// Work through a round. A decision is shown only once the server has stored it.

import { answerView, choice, textView } from "./answer.js";
import { api, codesOf, model, send } from "./api.js";
import { $, answerOf, ask, capitalised, counted, fill, h, latestOnly, number, percent, warn, when } from "./dom.js";
import { drawPanels, drawQueue, nameOf, verdictView } from "./lists.js";
import { pickNode } from "./picker.js";
import { Round } from "./round.js";

const POLL = 2000; // ms between looks at what others have decided
const ROWS_AHEAD = 2;
const view = $("review");

let round = null;
let panel = null;
/** The queue keeps its decided rows until a filter changes, so nothing moves under the reader. */
let rows = [];
let place = -1;
/** The row on the screen: `{ row, revision, answer }`. The revision is the one that its reader has seen. */
let inHand = null;
let busy = false;

const reviewer = () => $("reviewer").value;
const inDialog = () => document.querySelector("dialog[open]") !== null;
const say = (...words) => fill($("said"), words);

export async function openReview(id) {
  const opened = new Round(id);
  const address = location.hash;
  [round, panel, inHand] = [null, null, null];
  view.classList.add("loading");
  fill($("review-name"), "Classifying…");
  await opened.load(localStorage.getItem("panels")).catch((error) => {
    fill($("review-name"), "This review cannot be opened");
    throw error;
  });
  await opened.sync();
  if (location.hash !== address) return;
  round = opened;
  document.title = `${round.name} – Taxopath`;
  fill($("review-name"), round.name);
  $("order").options[0].hidden = $("spare-choice").hidden = !round.rows.verdict;
  $("order").options[0].disabled = !round.rows.verdict;
  $("order").value = round.rows.verdict ? "disputed" : "uncertain";
  $("show").value = "open";
  $("find").value = "";
  say();
  view.classList.remove("loading");
  $("queue").focus();
  showGroupings();
  await filter();
}

export function closeReview() {
  round = inHand = null;
}

function showGroupings() {
  const label = (name) => (/^\d+$/.test(name) ? `Level ${name} of the tree` : `Column “${name}”`);
  fill(
    $("group-by"),
    round.groupings.map((name) => new Option(label(name), name)),
  );
  $("group-by").value = round.groupBy;
}

/** Make the queue anew, and go to the top of it or to a `row`, which is let in whatever the filters say. */
function filter(row) {
  rows = round.select({ order: $("order").value, show: $("show").value, panel, find: $("find").value });
  if (row !== undefined && !rows.includes(row)) rows.unshift(row);
  return go(row === undefined ? 0 : rows.indexOf(row));
}

function choosePanel(chosen) {
  panel = chosen;
  $("queue").focus();
  return filter();
}

function draw({ follow = false } = {}) {
  const loads = round.loads();
  const decided = round.size - loads.get(null).open;
  Object.assign($("progress"), { max: round.size, value: decided });
  fill($("count"), `${number(decided)} of ${number(round.size)} decided`);
  $("undo").disabled = !round.steps.length;
  drawPanels(round, loads, panel, choosePanel);
  drawQueue(round, rows, place, go, { follow });
  if (inHand) drawDecision(inHand.row);
  const done = decided === round.size;
  fill($("finished").firstChild, done ? "Every row is decided" : "No open row is left here");
  const left = `${counted(round.size - decided, "row")} of this round ${round.size - decided > 1 ? "are" : "is"} open.`;
  fill($("finished").lastChild, done ? "Export gives you your sheet back with the final codes." : left);
}

/** Take the row at a place of the queue in hand. Past the last one there is none. */
async function go(to) {
  const [own, row] = [round, rows[to]];
  [place, inHand] = [to, null];
  $("row").ariaBusy = true;
  $("row").hidden = row === undefined;
  $("finished").hidden = row !== undefined;
  draw({ follow: true });
  if (row === undefined) return;
  const { answer, texts, cells, line } = await round.detail(row);
  if (round !== own || rows[place] !== row) return;
  inHand = { row, revision: round.revision(row), answer };
  const panelName = round.panelNames.get(round.panels[row]);
  fill($("row-place"), [answer.id, `row ${number(line)}`, panelName].filter(Boolean).join(" · "));
  fill($("row-text"), textView(texts, answer.explanation));
  fill(
    $("row-cells"),
    Object.entries(cells).map(([name, cell]) => [h("dt", {}, name), h("dd", { dir: "auto" }, cell)]),
  );
  if ($("row").contains(document.activeElement)) $("queue").focus();
  const accept = h(
    "button.primary.accept",
    { ariaKeyShortcuts: "Enter", onclick: acceptAnswer },
    h("kbd", {}, "Enter"),
    "Accept",
  );
  const actions = [answer.predicted && accept, answer.checked && h("div.check", {}, checkView(answer))];
  fill($("row-answer"), answerView(answer, decide, { actions, keys: true }));
  drawDecision(row);
  $("row").scrollTop = 0;
  $("row").ariaBusy = false;
  for (let ahead = next(place), n = 0; ahead < rows.length && n < ROWS_AHEAD; ahead = next(ahead), n++) {
    round.detail(rows[ahead]);
  }
}

function checkView(answer) {
  const { checked, verdict, parts_at_level: level } = answer;
  const [first, ...further] = codesOf(checked);
  // A leaf that is also suggested shows the same chance in both places.
  const twin = ["", "_2", "_3", "_4", "_5"].find((suffix) => codesOf(answer[`predicted${suffix}`])[0] === first);
  const isTwin = verdict && twin !== undefined && !model.nodes.get(first)?.children.length;
  const chance = isTwin ? answer[`confidence${twin}`] : answer.checked_probability;
  const known = verdict !== "unknown code";
  return [
    h("h3", {}, "The applicant chose ", verdict && verdictView(verdict)),
    choice(known ? first : checked, { key: "A", chance, path: true, choose: known && keepApplicants }),
    known && further.length ? h("p.aside", {}, `Together with ${further.map(nameOf).join("; ")}.`) : null,
    verdict === "other branch" && h("p.aside", {}, `The model parts from it at level ${level}.`),
  ];
}

function describe({ code, name, chosen_by, reviewer, precision }) {
  if (!code) return "Somebody opened this row again";
  const person = `${reviewer || "A person"} chose`;
  const who =
    chosen_by === "person" ? person : `The model chose${precision ? `, at ${percent(precision)} precision,` : ""}`;
  return `${who} ${name && name !== code ? `${name} (${code})` : code}`;
}

function drawDecision(row) {
  const decision = round.decisions[row];
  const key = `${round.path} ${row} ${decision?.revision}`;
  if ($("row-decision").dataset.key === key) return;
  $("row-decision").dataset.key = key;
  const retired = decision?.code && codesOf(decision.code).some((code) => !model.nodes.has(code));
  const remarks = decision?.code && h("small", {}, when(decision.time), retired && " · not in this model’s code list");
  const reopen = h("button.plain", { ariaKeyShortcuts: "R", onclick: () => decide("") }, "Reopen ", h("kbd", {}, "R"));
  fill($("row-decision"), decision?.code && [h("p", {}, describe(decision), remarks), reopen]);
}

/** The place after `from`. Among open rows, those that have been decided meanwhile are passed over. */
function next(from) {
  if ($("show").value !== "open") return from + 1;
  const isOpen = (row) => round.state(row) === "open";
  for (let at = from + 1; at < rows.length; at++) if (isOpen(rows[at])) return at;
  return rows.length;
}

/** Wraps a change to the round. One runs at a time, and keys pressed meanwhile are dropped rather than saved up for
 * rows that nobody has seen. */
function change(work) {
  return async (...values) => {
    if (busy || !round) return;
    view.ariaBusy = busy = true;
    try {
      await work(round, ...values);
    } finally {
      view.ariaBusy = busy = false;
    }
  };
}

/** With `add`, the code joins those that the row has, or else the suggested ones, and the row stays in hand. */
const decide = change(async (own, chosen, add = false) => {
  if (!inHand) return;
  const { row, revision, answer } = inHand;
  const earlier = add ? codesOf(own.decisions[row]?.code || answer.predicted) : [];
  const code = [...new Set([...earlier, ...codesOf(chosen)])].join("; ");
  const step = await store(own, row, code, revision);
  if (step) own.steps = [...own.steps, { step, row }];
  await own.sync();
  if (round !== own) return;
  warn();
  if (step) say(code ? ["Saved ", h("strong", {}, nameOf(code)), ` for ${answer.id}.`] : `Opened ${answer.id} again.`);
  if (rows[place] !== row) return draw();
  if (add || !code) return go(place);
  if (next(place) < rows.length) return go(next(place));
  return $("show").value === "open" ? filter() : go(place);
});

/** Gives the step, or null if somebody else was first and the reader lets that stand. */
async function store(own, row, code, revision) {
  try {
    return (await api("PUT", `${own.path}/rows/${row}`, { body: { code, revision, reviewer: reviewer() } })).step;
  } catch (error) {
    if (error.status !== 409) throw error;
  }
  await own.sync();
  const theirs = own.decisions[row];
  if (theirs.code === code && theirs.chosen_by === "person") {
    say(`${describe(theirs)} too.`);
    return null;
  }
  const text = `${describe(theirs)} while you were looking at it. ${code ? `You chose ${nameOf(code)}.` : ""}`;
  const replace = await ask("This row has changed", text, { "": "Keep theirs", yes: "Replace it with mine" });
  if (!replace) say(`Kept theirs: ${describe(theirs)}.`);
  return replace ? store(own, row, code, theirs.revision) : null;
}

function acceptAnswer() {
  if (inHand?.answer.predicted) decide(inHand.answer.predicted);
  else if (inHand) say("There is no answer to accept. Search the tree with /, or move on with ↓.");
}

function keepApplicants(_, add) {
  const { checked, verdict } = inHand?.answer ?? {};
  if (checked && verdict !== "unknown code") decide(checked, add);
  else if (inHand) say(checked ? "The applicant’s code is not in the code list." : "This row has no applicant’s code.");
}

async function search() {
  if (!inHand || busy) return;
  const { row, answer } = inHand;
  const picked = await pickNode(codesOf(answer.predicted)[0]);
  if (picked && inHand?.row === row) await decide(picked.code, picked.shift);
}

const undo = change(async (own) => {
  if (!own.steps.length) return;
  const { step, row } = own.steps.at(-1);
  const { n_rows } = await api("DELETE", `${own.path}/steps/${step}`);
  own.steps = own.steps.slice(0, -1);
  await own.sync();
  if (round !== own) return;
  say(n_rows ? `Undone in ${counted(n_rows, "row")}.` : "Nothing was undone: somebody has decided it again since.");
  $("queue").focus();
  await (rows.includes(row) ? go(rows.indexOf(row)) : filter(row));
});

const acceptance = (preview) => ({
  body: { precision: Number($("precision").value), disputed: !$("spare").checked, reviewer: reviewer(), preview },
});
const countSure = latestOnly(() => api("POST", `${round.path}/acceptances`, acceptance(true)));

async function previewAcceptance() {
  $("acceptance-yes").disabled = true;
  fill($("acceptance-count"), "Counting…");
  const { n_rows, note } = await countSure().catch((error) => ({ n_rows: 0, note: error.message }));
  const share = `${number(n_rows)} of ${counted(round.loads().get(null).open, "open row")} can be accepted.`;
  fill(
    $("acceptance-count"),
    share,
    !n_rows && note && h("small", {}, capitalised(note.replace(/^left for a person: /, ""))),
  );
  $("acceptance-yes").disabled = !n_rows;
}

const acceptSure = change(async (own) => {
  previewAcceptance();
  if (!(await answerOf($("acceptance")))) return;
  say("Accepting…");
  const { step, n_rows } = await api("POST", `${own.path}/acceptances`, acceptance(false));
  if (step) own.steps = [...own.steps, { step }];
  await own.sync();
  if (round !== own) return;
  say(`Accepted the model’s code for ${counted(n_rows, "row")}.`);
  await filter();
});

async function exportSheet() {
  const { path, groupBy } = round;
  const { open } = round.loads().get(null);
  const rest = open ? ` ${counted(open, "open row")} will have the model’s suggestion, but no final code.` : "";
  const text = `You get your own sheet back, with the final codes and who chose each.${rest}`;
  const format = await ask("Export", text, { "": "Cancel", csv: "CSV", xlsx: "Excel" });
  if (!format) return;
  say("Exporting…");
  const reply = await send("GET", `${path}/export`, { query: { format, group_by: groupBy } }).finally(say);
  const download = decodeURIComponent(reply.headers.get("content-disposition").split("''")[1]);
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  say(`Exported ${download}.`);
}

/** Ask the model in use again, for other panels or because it is a new one. */
const reload = change(async (own, groupBy) => {
  const [row, version] = [rows[place], own.version];
  say("Classifying…");
  await own.load(groupBy).finally(say);
  if (round !== own) return;
  if (!own.panelNames.has(panel)) panel = null;
  showGroupings();
  if (own.version !== version)
    warn("A new model is in use, and the suggestions are now its own. Every decision stands.");
  await filter(row);
});

async function poll() {
  const own = round;
  if (own && !busy && !document.hidden) {
    try {
      const { changed, version } = await own.sync();
      if (round !== own) return;
      if (changed) draw();
      if (version !== own.version && !inDialog()) await reload(own.groupBy);
      else if (!inHand && place < rows.length) await go(place); // its text did not arrive
    } catch (error) {
      if (round === own && error.status) warn(error.message); // that the server is away is said when it matters
    }
  }
}

function move(by) {
  if (rows.length) go(Math.max(0, Math.min(place + by, rows.length - 1)));
}

function onKey(event) {
  const typing = event.target.matches("input, select, textarea") || event.isComposing;
  if (!round || typing || event.altKey || inDialog()) return;
  const command = event.ctrlKey || event.metaKey;
  // By the key's place, since Shift changes what a digit's key writes. On some keyboards Shift and 7 is the slash.
  const digit = event.key !== "/" && (/^\d$/.exec(event.key) ?? /(?<=^Digit)\d$/.exec(event.code))?.[0];
  const key = command ? `ctrl+${event.key}` : digit || event.key.toLowerCase();
  const by = { arrowdown: 1, j: 1, arrowup: -1, k: -1 }[key];
  const alternative =
    digit && inHand && (digit === "1" ? codesOf(inHand.answer.predicted)[0] : inHand.answer[`predicted_${digit}`]);
  const action = {
    enter: !event.target.matches("button, a, summary") && acceptAnswer,
    a: () => keepApplicants(null, event.shiftKey),
    r: () => inHand && round.state(inHand.row) !== "open" && decide(""),
    u: undo,
    "ctrl+z": undo,
    "/": search,
    s: search,
  }[key];
  if (!by && !action && !alternative) return;
  event.preventDefault();
  if (by) move(by);
  else if (!event.repeat) alternative ? decide(alternative, event.shiftKey && event.key !== digit) : action();
}

addEventListener("keydown", onKey);
addEventListener("resize", () => round && draw());
$("queue").onscroll = () => round && drawQueue(round, rows, place, go, { follow: false });
$("order").onchange = $("show").onchange = $("find").oninput = () => filter();
$("group-by").onchange = ({ target }) => {
  localStorage.setItem("panels", target.value);
  return reload(target.value);
};
$("precision").onchange = $("spare").onchange = previewAcceptance;
$("search").onclick = search;
for (const [id, action] of Object.entries({ undo, "accept-all": acceptSure, export: exportSheet })) {
  $(id).onclick = () => action().finally(() => $("queue").focus());
}
// The second half of a double click would land on the next row, which nobody has read.
$("row-answer").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
// A choice by mouse, or Enter, in a filter or in the name leads back to the queue, where keys decide.
let byPointer = false;
for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (byPointer = kind === "pointerdown"), true);
view.addEventListener("change", ({ target }) => byPointer && target.matches("select") && $("queue").focus());
for (const id of ["order", "show", "find", "group-by", "reviewer"]) {
  $(id).addEventListener("keydown", (event) => {
    if (!round || event.isComposing || event.key !== "Enter") return;
    event.preventDefault();
    $("queue").focus();
  });
}
(function keepPolling() {
  setTimeout(() => poll().finally(keepPolling), POLL);
})();
