// Show the view that the address names: `#`, `#try` or `#review/ID`.

import { Refusal, loadModel } from "./api.js";
import { $, warn } from "./dom.js";
import { closeReview, openReview } from "./review.js";
import { openTrial } from "./trial.js";
import { openUploads } from "./uploads.js";

async function route() {
  const address = location.hash;
  const id = /^#review\/(\d+)$/.exec(address)?.[1];
  const shown = id ? "review" : address === "#try" ? "trial" : "uploads";
  warn();
  closeReview();
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  for (const view of document.querySelectorAll("main")) view.hidden = view.id !== shown;
  $("to-uploads").ariaCurrent = shown === "trial" ? null : "page";
  $("to-trial").ariaCurrent = shown === "trial" ? "page" : null;
  document.title = "Taxopath";
  if (id) return openReview(id);
  await loadModel();
  if (location.hash === address) await (shown === "trial" ? openTrial() : openUploads());
}

addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => {
  warn(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault(); // it is no fault of the page's
});
$("alert").lastElementChild.onclick = () => warn();
$("reviewer").value = localStorage.getItem("reviewer") ?? "";
$("reviewer").oninput = ({ target }) => localStorage.setItem("reviewer", target.value);
route();
