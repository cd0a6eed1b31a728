// Shows the page that the address names.

import { h } from "./lib/dom.js";
import { problem } from "./lib/notices.js";
import { datasetPage } from "./pages/dataset.js";
import { homePage } from "./pages/home.js";
import { jobPage } from "./pages/job.js";
import { modelPage } from "./pages/model.js";

const PAGES = new Map([
  ["datasets", datasetPage],
  ["jobs", jobPage],
  ["models", modelPage],
]);
const main = document.querySelector("main");
let visit = new AbortController();

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, kind, ...parts] = location.hash.split("/");
  main.ariaBusy = "true";
  const page = await (PAGES.get(kind) ?? homePage)(signal, ...parts).catch(failurePage);
  if (signal.aborted) return;
  main.ariaBusy = "false";
  main.replaceChildren(page);

  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Tallywood`;
  heading.tabIndex = -1;
  heading.focus();
  scrollTo(0, 0);
}

function failurePage(error) {
  return h(
    "div",
    { class: "stack narrow" },
    h("h1", {}, "This page cannot be shown"),
    problem(error),
    h("div", { class: "row" }, h("button", { onclick: show }, "Try again"), h("a", { href: "#/" }, "Models and data")),
  );
}

addEventListener("hashchange", show);
addEventListener("refresh", show);
// A file dropped beside the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
show();
