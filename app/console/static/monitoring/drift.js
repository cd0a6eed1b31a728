// What a version was sent, beside what it learnt.

import { legend } from "../charts/frame.js";
import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, decimals, number, percent } from "../lib/format.js";
import { go, toJob } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { badge, card, fold, select } from "../lib/widgets.js";

const MOST_SHOWN = 6;
const SIDES = [
  ["training", "var(--neutral)", "Training rows"],
  ["sent", "var(--series-2)", "Rows sent"],
];

export function driftCard({ rows, columns, prediction, disagreement }) {
  if (rows === 0) return card("Drift", "Once rows are sent, each column is compared with the training rows here.");
  const drifted = columns.filter((column) => column.drifted);
  const shown = drifted.slice(0, MOST_SHOWN);
  const rest = columns.slice(shown.length);
  const finding = drifted.length ? `${drifted.length} of ${count(columns.length, "column")}` : "No column";
  const grid = (...tiles) => h("div", { class: "distributions" }, tiles);
  const columnTile = (column) => distributions(column.column, column);
  return card(
    "Drift",
    `${finding} drifted in ${count(rows, "row")}. A score runs from 0, alike, to 1, nothing in common.`,
    legend(SIDES.map(([, paint, name]) => [paint, name])),
    grid(shown.map(columnTile), prediction && distributions(`Prediction: ${prediction.column}`, prediction)),
    disagreement && disagreementNote(disagreement),
    rest.length > 0 && fold(count(rest.length, shown.length ? "more column" : "column"), grid(rest.map(columnTile))),
  );
}

function distributions(name, { score, drifted, bins }) {
  const most = Math.max(...bins.flatMap((bin) => [bin.training, bin.sent]));
  const bar = (share, paint) => h("span", { style: { width: `${(100 * share) / most}%`, background: paint } });
  const line = (bin) =>
    h(
      "li",
      {},
      h("span", { class: "name" }, bin.label),
      h(
        "span",
        { class: "twin" },
        SIDES.map(([side, paint]) => bar(bin[side], paint)),
      ),
      h("span", { class: "numeric" }, `${percent(bin.training)} → ${percent(bin.sent)}`),
    );
  return h(
    "div",
    { class: "tile", role: "group", "aria-label": name },
    h(
      "div",
      { class: "row apart" },
      h("h3", {}, name),
      badge(`${drifted ? "drifted · " : ""}${decimals(score)}`, drifted ? "bad" : ""),
    ),
    h("ul", { class: "bars" }, bins.map(line)),
  );
}

const disagreementNote = ({ held_out: heldOut, sent, rows, drifted }) =>
  h(
    "p",
    { class: drifted ? "notice warning" : "muted" },
    `The trees ${drifted ? "" : "do not clearly "}disagree more than on held-out rows: `,
    `${number(sent)} against ${number(heldOut)}, in a sample of ${count(rows, "row")}.`,
  );

/** For a version with no training counts. */
export async function referenceCard({ model, version, dataset: own }) {
  const names = (await get("/datasets?limit=1000")).items.map(({ name }) => name);
  const lead = "This version has no training counts to measure drift against.";
  if (names.length === 0) return card("Drift", lead, h("p", {}, h("a", { href: "#/" }, "Upload its training rows.")));
  const [dataset, outlet] = [select(names, own, { "aria-label": "Training rows" }), h("div", {})];
  const onclick = action(outlet, async () => {
    const job = await post(`/models/${model}/drift/reference`, { dataset: dataset.value, version });
    go(toJob(job.id));
  });
  return card(
    "Drift",
    `${lead} Choose the rows that it was trained on.`,
    h("div", { class: "row" }, dataset, h("button", { class: "primary", onclick }, "Count these rows")),
    outlet,
  );
}
