// A dataset as it was read, beside the form that trains on it.

import { ColumnPicker } from "../forms/columns.js";
import { trainingForm } from "../forms/training.js";
import { uploadForm } from "../forms/upload.js";
import { get, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go } from "../lib/links.js";
import { warnings } from "../lib/notices.js";
import { card, deleteButton, fold, pageHead, table } from "../lib/widgets.js";

export async function datasetPage(signal, name, modelName) {
  const path = `/datasets/${name}`;
  const [dataset, { items: rows }] = await Promise.all([get(path), get(`${path}/rows?limit=8`)]);
  const columns = new ColumnPicker(dataset.columns);
  const [training, upload] = await Promise.all([
    trainingForm(dataset, columns, modelName),
    uploadForm(signal, dataset),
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
      card("Train a model", null, training),
      h(
        "div",
        { class: "stack" },
        card("Columns", "Untick any that would not be known when you predict.", columns.element),
        card("First rows", null, rowTable(dataset.columns, rows), fold("Read wrongly? Try other options", upload)),
      ),
    ),
  );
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
