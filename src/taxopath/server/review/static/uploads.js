// Upload a file, say how to read it, and list the reviews.

import { api, model, send } from "./api.js";
import { $, ask, counted, fieldName, fill, h, latestOnly, number, warn, when } from "./dom.js";

const ROLES = {
  id: ["Id", "Rows are numbered."],
  check: ["Applicant’s code", "Choose it to have the applicants’ own codes checked."],
  hint: ["Hint", "A node below which each row’s code must lie."],
};
const form = $("reading");
let file = null;
let sheets = [];

const sheet = () => sheets[$("sheet").selectedIndex];
const reading = () => [
  ["name", file.name],
  ["encoding", $("encoding").value],
];
const look = latestOnly(() => api("POST", "reviews", { query: [...reading(), ["preview", true]], body: file }));

export async function openUploads() {
  const { reviews } = await api("GET", "reviews");
  $("earlier").hidden = !reviews.length;
  fill($("earlier").querySelector("tbody"), reviews.map(listed));
}

function listed(review) {
  const { id, name, created, n_decided: value, n_rows: max } = review;
  return h(
    "tr",
    {},
    h("td", {}, h("a", { href: `#review/${id}` }, name)),
    h("td.quiet", {}, when(created)),
    h("td", {}, h("progress", { max, value, ariaHidden: "true" }), `${number(value)} of ${number(max)}`),
    h("td", {}, h("button.plain", { ariaLabel: `Delete ${name}`, onclick: () => remove(review) }, "Delete")),
  );
}

async function remove({ id, name, n_decided }) {
  const text = `${name} and its ${counted(n_decided, "decision")} will be erased for everyone. This cannot be undone.`;
  if (!(await ask("Delete this review?", text, { "": "Keep it", yes: "Delete" }))) return;
  await send("DELETE", `reviews/${id}`).finally(openUploads);
}

function choose(chosen) {
  file = chosen ?? null;
  form.hidden = !file;
  $("drop").hidden = Boolean(file);
  $("file").value = "";
  if (!file) return;
  fill($("reading-name"), file.name);
  $("encoding").selectedIndex = 0;
  $("encoding-choice").hidden = /\.(xls[xm]?|ods|parquet|pq)$/i.test(file.name);
  preview();
}

function tell(state, problem = "") {
  fill($("reading-state"), state);
  fill($("reading-problem"), problem).hidden = !problem;
}

async function preview() {
  const list = (found) => {
    sheets = found;
    fill(
      $("sheet"),
      sheets.map((own) => h("option", {}, `${own.sheet} (${counted(own.n_rows, "row")})`)),
    );
    $("sheet").selectedIndex = sheets.indexOf(sheets.toSorted((a, b) => b.n_rows - a.n_rows)[0]);
    $("sheet-choice").hidden = sheets.length < 2;
    showRoles();
  };
  list([]);
  tell("Reading…");
  try {
    list((await look()).sheets);
    if (!form.contains(document.activeElement)) $("start").focus();
  } catch (error) {
    tell("", error.message);
  }
}

function showRoles() {
  $("start").disabled = !sheet();
  const { roles = {}, columns, n_rows } = sheet() ?? {};
  const choices = Object.entries(roles).map(([role, found]) => {
    // A column headed "text" is a whole document, which any model reads without being told.
    const disabled = role === "text" && !model.fields.includes(role);
    const isMissed = model.fields.includes(role) && !roles.text && model.fields[0] !== "text";
    const [label, absent] = ROLES[role] ?? [
      fieldName(role),
      isMissed && "The model reads this. Choose it if you have it.",
    ];
    const options = Object.keys(columns).map((name) => new Option(name, name, false, name === found));
    const sample = h("small", { dir: "auto" });
    const select = h("select", { name: role, disabled, ariaLabel: label }, new Option("None", ""), options);
    select.onchange = () => fill(sample, select.value ? columns[select.value] : absent);
    select.value = found ?? "";
    select.onchange();
    return h(isMissed ? "label.wanted" : "label", {}, h("span", {}, label), select, sample);
  });
  fill($("roles"), choices);
  const advice = choices.length ? "Check which column is which." : "Each line is read as a title.";
  if (sheet()) tell(`${counted(n_rows, "row")}. ${advice}`);
}

async function start(event) {
  event.preventDefault();
  const query = [...reading(), ...(sheet().sheet ? [["sheet", sheet().sheet]] : [])];
  for (const [role, column] of new FormData(form)) {
    if (!(role in ROLES)) query.push(["field", `${role}=${column}`]);
    else if (column || role === "hint") query.push([`${role}_column`, column]);
  }
  $("start").disabled = true;
  tell("Uploading…");
  try {
    const { id, warnings } = await api("POST", "reviews", { query, body: file });
    choose(null);
    addEventListener("hashchange", () => warn(warnings.join("\n")), { once: true });
    location.hash = `review/${id}`;
  } catch (error) {
    tell("", error.message);
  } finally {
    $("start").disabled = false;
  }
}

form.onsubmit = start;
$("file").onchange = (event) => choose(event.target.files[0]);
$("encoding").onchange = preview;
$("sheet").onchange = showRoles;
$("reading-cancel").onclick = () => choose(null);
for (const kind of ["dragover", "drop"]) {
  addEventListener(kind, (event) => {
    if ($("uploads").hidden || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (kind === "drop") choose(event.dataTransfer.files[0]);
  });
}
