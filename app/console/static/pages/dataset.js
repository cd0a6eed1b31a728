// A dataset as it was read, beside the form that trains on it.

import { ColumnPicker } from "../forms/columns.js";
import { keepDraft, keptDraft } from "../forms/start.js";
import { trainingForm } from "../forms/training.js";
import { rereadForm } from "../forms/upload.js";
import { get, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go, toDataset } from "../lib/links.js";
import { warnings } from "../lib/notices.js";
import { card, deleteButton, field, fold, pageHead, select, table } from "../lib/widgets.js";

/** With a model and its version's `number`, the form starts from that version. */
export async function datasetPage(signal, name, modelName, number) {
  const path = `/datasets/${name}`;
  const chooser = modelName && (await datasetChooser(name, modelName, number));
  const dataset = await get(path).catch((error) => (chooser && error.status === 404 ? null : Promise.reject(error)));
  if (!dataset) {
    const lead = `The dataset ${name} is gone. Choose another, or upload one on the first page.`;
    return h(
      "div",
      { class: "stack narrow" },
      pageHead("Model", modelName),
      card("Train another version", lead, chooser),
    );
  }
  const columns = new ColumnPicker(dataset.columns);
  const [{ items: rows }, training, reread] = await Promise.all([
    get(`${path}/rows?limit=8`),
    trainingForm(dataset, columns, modelName, number),
    rereadForm(signal, dataset),
  ]);
  const outlet = h("div", {});
  return h(
    "div",
    { class: "stack" },
    pageHead(
      "Dataset",
      name,
      `${count(dataset.rows, "row")} · ${count(dataset.columns.length, "column")}`,
      deleteButton(name, "Models trained on it keep working.", outlet, () => remove(path).then(() => go("#/"))),
    ),
    outlet,
    warnings(dataset.warnings),
    h(
      "div",
      { class: "with-side" },
      card("Train a model", null, chooser, training),
      h(
        "div",
        { class: "stack" },
        card("Columns", "Untick any that would not be known when you predict.", columns.element),
        card("First rows", null, rowTable(dataset.columns, rows), fold("Read wrongly? Try other options", reread)),
      ),
    ),
  );
}

async function datasetChooser(name, modelName, number) {
  const { items } = await get("/datasets?limit=1000");
  function onchange(event) {
    const draft = keptDraft();
    go(toDataset(event.target.value, modelName, number));
    if (draft) keepDraft(draft);
  }
  return field("Dataset", select([...new Set([name, ...items.map((each) => each.name)])], name, { onchange }));
}

const rowTable = (columns, rows) =>
  table(
    "Table of first rows",
    columns.map(({ name, type }) => ({
      head: name,
      numeric: type === "number",
      cell: (row) =>
        h("span", { class: "clipped" }, row[name] == null ? h("i", { class: "muted" }, "missing") : `${row[name]}`),
    })),
    rows,
  );
