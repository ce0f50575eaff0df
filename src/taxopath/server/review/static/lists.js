// The queue and the panels. Only the rows in sight are elements, so a long queue costs no more than a short one.

import { codesOf, model } from "./api.js";
import { $, fill, h, number, percent } from "./dom.js";

const SPARE_ROWS = 6;
const [queue, track] = [$("queue"), $("queue").firstElementChild];
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;
const rowHeight = () => parseFloat(getComputedStyle(queue).getPropertyValue("--row-height"));

export const nameOf = (codes) =>
  codesOf(codes)
    .map((code) => model.nodes.get(code)?.name ?? code)
    .join("; ");

/** `rows` are the round's row numbers, `place` is that of the one in hand, and `go(place)` hears of a click. */
export function drawQueue(round, rows, place, go, { follow }) {
  const height = rowHeight();
  track.style.height = `${rows.length * height}px`;
  if (follow) {
    const [least, most] = [(place + 3) * height - queue.clientHeight, (place - 1) * height];
    queue.scrollTop = Math.min(Math.max(queue.scrollTop, least), most);
  }
  const first = Math.max(0, Math.floor(queue.scrollTop / height) - SPARE_ROWS);
  const inSight = rows.slice(first, first + Math.ceil(queue.clientHeight / height) + 2 * SPARE_ROWS);
  track.style.paddingTop = `${first * height}px`;
  const items = inSight.map((row, i) => {
    const [state, verdict] = [round.state(row), round.rows.verdict?.[row]];
    const codes = round.decisions[row]?.code || round.rows.predicted[row];
    const mark = state === "open" ? percent(round.rows.confidence[row]) : `✓ ${state}`;
    const position = { ariaPosInSet: first + i + 1, ariaSetSize: rows.length, ariaSelected: first + i === place };
    return h(
      `div.item.${state}`,
      { id: `item-${row}`, role: "option", ...position, onpointerdown: (event) => event.button || go(first + i) },
      h("span.title", { dir: "auto" }, round.rows.title[row] || "(no text)"),
      h("span.code", {}, nameOf(codes) || "No answer"),
      state === "open" && verdict && verdict !== "agrees" && verdictView(verdict),
      h("span.mark", {}, mark),
    );
  });
  fill(track, items);
  queue.setAttribute("aria-activedescendant", items[place - first]?.id ?? "");
}

export const verdictView = (verdict) => h(`span.verdict.${verdict.replace(" ", "-")}`, {}, verdict);

/** Buttons are kept while their panel is, and so keep the focus. */
let buttons = new Map();

export function drawPanels(round, loads, chosen, choose) {
  if (!loads.has(chosen)) loads.set(chosen, { open: 0, all: 0 });
  if (loads.size !== buttons.size || [...loads.keys()].some((panel) => !buttons.has(panel))) {
    const panels = [null, ...[...loads.keys()].filter(Boolean).sort(inOrder), ...(loads.has("") ? [""] : [])];
    const button = (panel) =>
      h(
        "button.panel",
        { onclick: () => choose(panel) },
        ["span", "b", "small"].map((tag) => h(tag)),
      );
    buttons = new Map(panels.map((panel) => [panel, buttons.get(panel) ?? button(panel)]));
    fill($("panels"), [...buttons.values()]);
  }
  for (const [panel, button] of buttons) {
    const { open, all } = loads.get(panel);
    const name = panel === null ? "All panels" : round.panelNames.get(panel) || "No panel";
    const label = `${name}: ${number(open)} open of ${number(all)}`;
    if (button.ariaLabel !== label) {
      [name, number(open), number(all)].forEach((text, i) => fill(button.children[i], text));
      Object.assign(button, { ariaLabel: label, title: panel && panel !== name ? `${name} (${panel})` : name });
    }
    if (button.ariaPressed !== String(panel === chosen)) button.ariaPressed = panel === chosen;
  }
}
