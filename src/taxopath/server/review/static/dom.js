// Small helpers for building the page. Strings always become text nodes, never markup.

export const $ = (id) => document.getElementById(id);

/** An element from `tag.class.class`, its properties and its children. Empty children are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

const numbers = new Intl.NumberFormat("en");
export const number = numbers.format;
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const fieldName = (field) => capitalised(field.replaceAll("_", " "));
export const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

/** Never rounded to certainty. */
export function percent(chance) {
  if (chance === null) return "";
  return chance < 0.01 ? "<1 %" : chance > 0.99 ? ">99 %" : `${Math.round(100 * chance)} %`;
}

/** Show a problem above the page, or with no message take it away. */
export function warn(message = "") {
  $("alert").firstElementChild.textContent = message;
  $("alert").hidden = !message;
}

/** Show a dialog, and give the value of the button that closed it, or "". */
export function answerOf(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

/** `buttons` maps values to labels. The first has the focus, so it should be the harmless one. */
export function ask(title, text, buttons) {
  fill($("question-title"), title);
  fill($("question-text"), text);
  const made = Object.entries(buttons).map(([value, label]) => h("button", { value }, label));
  made.at(-1).classList.add("primary");
  fill($("question").querySelector(".buttons"), made);
  return answerOf($("question"));
}

/** Wraps an async function so that a call which a later one has overtaken never settles. */
export function latestOnly(work) {
  let latest = 0;
  return async (...values) => {
    const call = ++latest;
    const [outcome] = await Promise.allSettled([work(...values)]);
    if (call !== latest) return new Promise(() => {});
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  };
}
