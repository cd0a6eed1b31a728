// A version's metrics on a labelled dataset, apart for each value of a column.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { action, warnings } from "../lib/notices.js";
import { card, field, select, table } from "../lib/widgets.js";
import { metricNamed } from "./metrics.js";

const MOST_SEGMENTS = 200;
const DATASETS_OFFERED = 100;

export async function segmentsCard(version) {
  const needed = [version.target, ...version.columns.filter((each) => !each.optional).map((each) => each.name)];
  const fits = ({ columns }) => {
    const present = new Set(columns.map((column) => column.name));
    return needed.every((name) => present.has(name));
  };
  const isFew = ({ name, distinct }) => name !== version.target && distinct > 1 && distinct <= MOST_SEGMENTS;
  const { items } = await get(`/datasets?limit=${DATASETS_OFFERED}`);
  const datasets = items.filter((each) => fits(each) && each.columns.some(isFew));
  if (datasets.length === 0) return null;

  // The training rows would flatter the model.
  const names = datasets.map((each) => each.name);
  const first = names.find((name) => name === version.validation_dataset) ?? names.find((it) => it !== version.dataset);
  const dataset = select(names, first, { onchange: showColumns });
  const [column, outlet] = [select([]), h("div", { class: "stack" })];

  function showColumns() {
    const columns = datasets[dataset.selectedIndex].columns.filter(isFew).toSorted((a, b) => a.distinct - b.distinct);
    fill(column, [...select(columns.map((each) => each.name)).options]);
  }

  async function measure() {
    const request = { dataset: dataset.value, by: column.value, version: version.version };
    let job = await post(`/models/${version.model}/evaluate`, request);
    while (!job.finished_at && outlet.isConnected) job = await get(`/jobs/${job.id}?wait=5`);
    if (!job.result) throw new Error(job.error ?? "The job was cancelled.");
    fill(outlet, warnings(job.warnings), segmentTable(job.result, request.by));
  }

  showColumns();
  return card(
    "Segments",
    "A model that is good on the whole may be poor for some. Measure it on labelled rows, for each value of a column.",
    h(
      "form",
      { class: "fields with-button", onsubmit: action(outlet, measure) },
      field("Labelled rows", dataset),
      field("By column", column),
      h("div", {}, h("button", {}, "Measure")),
    ),
    outlet,
  );
}

function segmentTable(whole, by) {
  const metric = metricNamed(whole.metric);
  const figure = (head, key, format) => key in whole && { head, numeric: true, cell: (each) => format(each[key]) };
  const level = "positive_class" in whole ? percent : number;
  const others = ["auc", "accuracy", "mae"].filter((key) => key !== metric.key).map(metricNamed);
  const interval = ({ confidence_interval: ends }) => ends?.map((end) => metric.format(end)).join(" to ") ?? "–";
  const name = (each) => (each === whole ? h("b", {}, "All rows") : `${each.value ?? "(missing)"}`);
  const columns = [
    { head: by, cell: name },
    figure("Rows", "rows", number),
    figure(metric.name, metric.key, metric.format),
    { head: "95% interval", numeric: true, cell: interval },
    figure("Baseline", `baseline_${metric.key}`, metric.format),
    ...others.map((each) => figure(each.name, each.key, each.format)),
    figure("Precision", "precision", percent),
    figure("Recall", "recall", percent),
    figure("Cost", "expected_cost", number),
    figure("Mean prediction", "mean_prediction", level),
    figure("Mean outcome", "mean_outcome", level),
  ];
  return table("Table of segments", columns.filter(Boolean), [...whole.segments, whole]);
}
