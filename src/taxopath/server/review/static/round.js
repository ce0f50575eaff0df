// One upload as the page knows it: the model's suggestions, everybody's decisions, and the orders to work in.

import { api, codesOf, loadModel } from "./api.js";
import { folded } from "./dom.js";

const REMEMBERED_ROWS = 200;
const MOST_UNDONE = 1000;

export class Round {
  /** The latest decision of each row that has had one. An empty code has opened the row again. */
  decisions = [];
  #revision = 0;
  #details;
  #orders;
  #words;

  constructor(id) {
    this.path = `reviews/${id}`;
  }

  /** What this tab can undo, also after a reload, as `{ step, row }`. */
  get steps() {
    return JSON.parse(sessionStorage.getItem(`${this.path} ${this.created}`)) ?? [];
  }

  set steps(steps) {
    sessionStorage.setItem(`${this.path} ${this.created}`, JSON.stringify(steps.slice(-MOST_UNDONE)));
  }

  /** Fetch the suggestions of the model in use. */
  async load(groupBy) {
    const queue = await api("GET", this.path, { query: groupBy ? { group_by: groupBy } : {} }).catch((error) => {
      if (!groupBy || error.status !== 422) throw error;
      return api("GET", this.path); // this model has no such panels
    });
    await loadModel(queue.model_version);
    const { name, created, n_rows, rows, groupings, group_by, model_version } = queue;
    Object.assign(this, { name, created, size: n_rows, rows, groupings, groupBy: group_by, version: model_version });
    this.panelOfCode = new Map(Object.entries(queue.panels).map(([code, [panel]]) => [code, panel]));
    this.panelNames = new Map(Object.values(queue.panels));
    this.panels = rows.panel.map((_, row) => this.#panel(row));
    this.#details = new Map();
    this.#orders = {};
    this.#words ??= rows.title.map((title, row) => folded(`${rows.id[row]} ${title}`));
  }

  /** Fetch what has been decided since the last time. Gives the number of rows, and the version of the model in use. */
  async sync() {
    const { decisions, model_version } = await api("GET", `${this.path}/decisions`, {
      query: { since: this.#revision },
    });
    for (const decision of decisions) {
      if (decision.revision < this.revision(decision.row)) continue; // replies may overtake each other
      this.decisions[decision.row] = decision;
      this.panels[decision.row] = this.#panel(decision.row);
      this.#revision = Math.max(this.#revision, decision.revision);
    }
    return { changed: decisions.length, version: model_version };
  }

  revision = (row) => this.decisions[row]?.revision ?? 0;

  /** "open", "person" or "model". */
  state = (row) => (this.decisions[row]?.code ? this.decisions[row].chosen_by : "open");

  /** The panel of the decided code, or else the likeliest. */
  #panel(row) {
    const code = this.decisions[row]?.code;
    return code ? (this.panelOfCode.get(codesOf(code)[0]) ?? "") : this.rows.panel[row];
  }

  /** A promise of a row's text and whole answer. */
  detail(row) {
    const details = this.#details;
    if (!details.has(row)) {
      if (details.size > REMEMBERED_ROWS) details.clear();
      details.set(row, api("GET", `${this.path}/rows/${row}`));
      details.get(row).catch(() => details.delete(row));
    }
    return details.get(row);
  }

  /** The rows in an order that pass the filters. A `panel` of null is any. */
  select({ order, show, panel, find }) {
    const words = folded(find).split(/\s+/).filter(Boolean);
    return (this.#orders[order] ??= this.#sorted(order)).filter(
      (row) =>
        (show === "all" || this.state(row) === show) &&
        (panel === null || this.panels[row] === panel) &&
        words.every((word) => this.#words[row].includes(word)),
    );
  }

  #sorted(order) {
    const { confidence, verdict, checked_probability } = this.rows;
    // Unknown codes and those in another branch come first, the least likely of them foremost.
    const ranks = { "unknown code": 0, "other branch": 2, "too general": 4, "": 6, agrees: 8 };
    const key = {
      file: (row) => row,
      uncertain: (row) => confidence[row] ?? -1,
      disputed: (row) => ranks[verdict[row]] + (checked_probability[row] ?? confidence[row] ?? 0),
    }[order];
    const keys = new Float64Array(this.size).map((_, row) => key(row));
    return Array.from(keys, (_, row) => row).sort((a, b) => keys[a] - keys[b]);
  }

  /** For each panel, and for null which is all of them: how many rows are `open`, of `all`. */
  loads() {
    const total = { open: 0, all: this.size };
    const loads = new Map([[null, total]]);
    this.panels.forEach((panel, row) => {
      const load = loads.get(panel) ?? loads.set(panel, { open: 0, all: 0 }).get(panel);
      const open = this.decisions[row]?.code ? 0 : 1;
      load.all++;
      load.open += open;
      total.open += open;
    });
    return loads;
  }
}
