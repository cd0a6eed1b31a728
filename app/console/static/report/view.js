// A version's report. Each card shows only if the report has its part.

import { bars } from "../charts/bars.js";
import { extent, line, plane, responsive } from "../charts/frame.js";
import { h, svg } from "../lib/dom.js";
import { count, decimals, moment, number, percent, signed, title } from "../lib/format.js";
import { isNumber, written } from "../lib/json.js";
import { warnings } from "../lib/notices.js";
import { card, facts, table } from "../lib/widgets.js";
import { calibrationCard, confusionCard } from "./classes.js";
import { means, method, metricNamed, metricTiles } from "./metrics.js";
import { segmentsCard } from "./segments.js";
import { liftCard, thresholdCard } from "./threshold.js";

const ROUNDS_HEIGHT = 220;
const DIVERSITY = [
  ["member_accuracy", "Accuracy of one member", percent],
  ["member_rmse", "RMSE of one member", number],
  ["strength", "Strength (mean margin)", decimals],
  ["correlation", "Correlation", decimals],
  ["disagreement", "Disagreement", number],
  ["error_bound", "Bound on the error", decimals],
];

export async function reportView({ version, report }) {
  const diversity = DIVERSITY.filter(([key]) => report[key] != null);
  return h(
    "div",
    { class: "stack" },
    warnings(version.warnings),
    metricsCard(version),
    report.threshold_curve && thresholdCard(report.threshold_curve, version),
    report.leaderboard?.length > 0 &&
      card(
        "Leaderboard",
        "What the search tried, and each one's weight in the model. These scores chose the winner, so they flatter it.",
        entryTable("Table of candidates", report.leaderboard),
      ),
    h(
      "div",
      { class: "pair" },
      report.confusion_matrix && confusionCard(report.confusion_matrix),
      report.calibration && calibrationCard(report.calibration),
      report.lift && liftCard(report.lift),
      importanceCard(report.importance ?? [], metricNamed(report.metric)),
      report.rounds?.length > 1 && roundsCard(report.rounds),
      report.stack && card("Members of the stack", null, entryTable("Table of members", report.stack.members)),
      diversity.length > 0 &&
        card(
          "Diversity",
          "An ensemble gains most from strong members that err on different rows.",
          facts(diversity.map(([key, name, format]) => [name, format(report[key])])),
        ),
    ),
    await segmentsCard(version),
    settingsCard(version, report),
  );
}

function metricsCard({ metrics, task }) {
  if (!metrics) return card("Metrics", "This version was not scored.");
  const middle = metrics.metric === "mae" ? "the mean, or for MAE the median" : "the mean";
  const baseline = task === "regression" ? middle : "the classes' shares";
  const order = metrics.time_column ? `, in the order of ${metrics.time_column}` : "";
  const heldOut = metrics.held_out ? ` (${metrics.held_out}${order})` : "";
  const lead =
    `On rows that the model had not seen: ${method(metrics)}${heldOut}. ` +
    `The baseline always answers with ${baseline}.`;
  return card("Metrics", lead, metricTiles(metrics), means(metrics));
}

function importanceCard(importance, metric) {
  const shuffled = importance.filter((each) => each.permutation != null);
  const chart = (columns, key, format) =>
    bars(columns.map((each) => ({ name: each.column, value: each[key], text: format(each[key]) })));
  if (shuffled.length > 0) {
    const change = `${metric.name} ${metric.isLoss ? "gained" : "lost"} when a column is shuffled.`;
    const untried = importance.length - shuffled.length;
    const rest = untried > 0 ? ` Not shuffled, as their splits gained least: ${count(untried, "more column")}.` : "";
    const format = metric.format === percent ? percent : signed;
    return card("Importance", change + rest, chart(shuffled, "permutation", format));
  }
  return (
    importance.some((each) => each.impurity > 0) &&
    card("Importance", "Each column's share of the gain of all splits.", chart(importance, "impurity", percent))
  );
}

function roundsCard(rounds) {
  const chart = (key) =>
    responsive((width) => {
      const across = { extent: [1, rounds.length], name: "Round", smallestStep: 1 };
      const { x, y, axes } = plane(width, ROUNDS_HEIGHT, across, { extent: extent(rounds.map((round) => round[key])) });
      const summary = `${title(key)}, from ${number(rounds[0][key])} to ${number(rounds.at(-1)[key])}`;
      return svg(
        "svg",
        { width, height: ROUNDS_HEIGHT, role: "img", "aria-label": summary },
        axes,
        line(
          rounds.map((round, at) => [x(at + 1), y(round[key])]),
          "curve",
        ),
      );
    });
  return card(
    "Boosting rounds",
    null,
    Object.keys(rounds[0]).map((key) => [h("h3", {}, title(key)), chart(key)]),
  );
}

/** A column for every field that the entries have. */
function entryTable(label, entries) {
  const column = (key) => {
    const metric = metricNamed(key);
    const numeric = entries.some((entry) => isNumber(entry[key]));
    const format = metric?.format ?? (numeric ? number : key === "algorithm" ? title : inWords);
    return { head: metric?.name ?? title(key), numeric, cell: (entry) => entry[key] != null && format(entry[key]) };
  };
  return table(label, [...new Set(entries.flatMap(Object.keys))].map(column), entries);
}

function inWords(value) {
  if (typeof value === "boolean") return value ? "yes" : "";
  if (typeof value !== "object" || Array.isArray(value)) return written(value);
  return paramList(Object.entries(value));
}

export const paramList = (entries) =>
  h(
    "span",
    { class: "params" },
    entries.map(([name, value]) => h("code", {}, `${name}=${written(value)}`)),
  );

const settingsCard = (version, { chosen }) =>
  card(
    version.job ? "How it was trained" : "How it was made",
    null,
    facts([
      ["Algorithm", title(version.algorithm)],
      ["Dataset", version.dataset ?? "–"],
      ["Seed", version.seed ?? "–"],
      ["Seconds to fit", number(version.training_seconds)],
      ["Made", moment(version.created_at)],
      ...(version.decision ? [["Decision", h("code", {}, written(version.decision))]] : []),
    ]),
    paramList(Object.entries(version.params).filter(([, value]) => value != null)),
    chosen && [h("h3", {}, "What it chose for itself"), paramList(Object.entries(chosen))],
  );
