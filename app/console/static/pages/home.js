// The first page: upload a table, or open a model, a dataset or a job.

import { uploadForm } from "../forms/upload.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, number, title } from "../lib/format.js";
import { toDataset, toJob, toModel } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { badge, card, table } from "../lib/widgets.js";
import { headline } from "../report/metrics.js";
import { jobName, stateBadge } from "./job.js";

const PAGE_SIZE = 25;
const REFRESH_MS = 3000;

export async function homePage(signal) {
  const jobs = h("div", { class: "stack" });
  const models = listCard("Models", "/models", modelTable);
  const datasets = listCard("Datasets", "/datasets", datasetTable);
  const showJobs = whenChanged(({ items }) =>
    fill(jobs, items.length > 0 && card("Latest jobs", null, jobTable(items))),
  );
  const update = () => Promise.all([models.update(), datasets.update(), get("/jobs?limit=6").then(showJobs)]);

  async function keepUpdating() {
    while (!signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
      if (signal.aborted || document.hidden) continue;
      // Asking again after a refusal would bring back the prompt for a key.
      if (
        await update().then(
          () => false,
          ({ status }) => status < 500,
        )
      )
        return;
    }
  }

  const [form] = await Promise.all([uploadForm(signal), update()]);
  keepUpdating();
  return h(
    "div",
    { class: "stack" },
    h(
      "section",
      { class: "hero" },
      h(
        "div",
        {},
        h("h1", {}, "See how every tree voted"),
        h(
          "p",
          {},
          "Upload a table and pick a column to predict. You get a model behind an API, a report on rows " +
            "that it never saw, and the reasons for each answer.",
        ),
      ),
      form,
    ),
    models.element,
    h("div", { class: "pair" }, datasets.element, jobs),
  );
}

/** Drawing the same again would only cost the reader their focus. */
function whenChanged(draw) {
  let drawn;
  return (answer) => {
    const text = JSON.stringify(answer);
    if (text !== drawn) draw(answer);
    drawn = text;
  };
}

/** A list's first page, and a button for the next. Hidden while the list is empty. */
function listCard(heading, path, draw) {
  const [shown, outlet] = [h("div", {}), h("div", {})];
  const more = h("button", { onclick: action(outlet, showMore) });
  const element = card(heading, null, shown, outlet, more);
  const offsets = [0];
  const show = whenChanged((pages) => {
    const [items, { total }] = [pages.flatMap((page) => page.items), pages.at(-1)];
    const scrollTop = shown.firstChild?.scrollTop ?? 0;
    fill(shown, draw(items)).firstChild.scrollTop = scrollTop;
    fill(more, `Show more of ${number(total)}`).hidden = items.length >= total;
    element.hidden = total === 0;
  });

  async function update() {
    const pages = await Promise.all(offsets.map((offset) => get(`${path}?limit=${PAGE_SIZE}&offset=${offset}`)));
    if (pages.length === offsets.length) show(pages);
  }

  async function showMore() {
    offsets.push(offsets.length * PAGE_SIZE);
    await update();
    shown.firstChild.scrollTop = shown.firstChild.scrollHeight; // To the rows just added.
  }

  return { element, update };
}

const link = (href, text) => h("a", { href }, text);

function modelTable(models) {
  const served = (model) => model.versions.find(({ version }) => version === model.default_version);
  return table(
    "Table of models",
    [
      { head: "Name", cell: (model) => link(toModel(model.name), model.name) },
      { head: "Predicts", cell: (model) => model.target },
      { head: "Serving", cell: (model) => (served(model) ? `Version ${model.default_version}` : badge("training")) },
      { head: "Algorithm", cell: (model) => title((served(model) ?? model.versions[0]).algorithm) },
      { head: "Score", cell: (model) => served(model) && headline(served(model).metrics) },
    ],
    models,
  );
}

const datasetTable = (datasets) =>
  table(
    "Table of datasets",
    [
      { head: "Name", cell: ({ name }) => link(toDataset(name), name) },
      { head: "Rows", numeric: true, cell: ({ rows }) => number(rows) },
      { head: "Columns", numeric: true, cell: ({ columns }) => number(columns.length) },
    ],
    datasets,
  );

const jobTable = (jobs) =>
  table(
    "Table of jobs",
    [
      { head: "Job", cell: (job) => link(toJob(job.id), jobName(job)) },
      { head: "State", cell: stateBadge },
      { head: "Sent", cell: (job) => moment(job.created_at) },
    ],
    jobs,
  );
