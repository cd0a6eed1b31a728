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

export async function homePage(signal) {
  const [form, models, datasets, { items: jobs }] = await Promise.all([
    uploadForm(signal),
    listCard("Models", "/models", modelTable),
    listCard("Datasets", "/datasets", datasetTable),
    get("/jobs?limit=6"),
  ]);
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
    models,
    h("div", { class: "pair" }, datasets, jobs.length > 0 && card("Latest jobs", null, jobTable(jobs))),
  );
}

/** A list's first page, and a button for the next. Nothing if the list is empty. */
async function listCard(heading, path, draw) {
  const [items, shown, outlet] = [[], h("div", {}), h("div", {})];
  const more = h("button", { onclick: action(outlet, load) });

  async function load() {
    const page = await get(`${path}?limit=${PAGE_SIZE}&offset=${items.length}`);
    items.push(...page.items);
    fill(shown, draw(items));
    shown.firstChild.scrollTop = shown.firstChild.scrollHeight; // To the rows just added.
    fill(more, `Show more of ${number(page.total)}`).hidden = items.length >= page.total;
  }

  await load();
  return items.length > 0 && card(heading, null, shown, outlet, more);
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
