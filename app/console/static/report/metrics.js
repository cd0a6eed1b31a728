// Metrics, each beside the score of a model that ignores every column.

import { bars } from "../charts/bars.js";
import { h } from "../lib/dom.js";
import { count, decimals, number, percent } from "../lib/format.js";

const METRICS = [
  { key: "accuracy", name: "Accuracy", format: percent },
  { key: "balanced_accuracy", name: "Balanced accuracy", format: percent },
  { key: "f1", name: "F1", format: decimals },
  { key: "auc", name: "AUC", format: decimals },
  { key: "average_precision", name: "Average precision", format: decimals },
  { key: "log_loss", name: "Log loss", format: decimals, isLoss: true },
  { key: "expected_cost", name: "Expected cost", format: number, isLoss: true },
  { key: "deviance", name: "Deviance", format: number, isLoss: true },
  { key: "pinball", name: "Pinball loss", format: number, isLoss: true },
  { key: "rmse", name: "RMSE", format: number, isLoss: true },
  { key: "mae", name: "MAE", format: number, isLoss: true },
  { key: "r2", name: "R²", format: decimals },
];

export const metricNamed = (name) => METRICS.find(({ key }) => key === name);
export const headlineFirst = (name) => METRICS.toSorted((one, other) => (other.key === name) - (one.key === name));
const metricsIn = (metrics) => headlineFirst(metrics?.metric).filter(({ key }) => metrics?.[key] != null);
export const beats = ({ isLoss }, one, other) => (isLoss ? one < other : one > other);

export function headline(metrics) {
  const [first] = metricsIn(metrics);
  if (!first) return "Not scored";
  const { key, name, format } = first;
  const range = interval(metrics, first);
  const baseline = ` against a baseline of ${format(metrics[`baseline_${key}`])}`;
  return [`${name} `, h("b", {}, format(metrics[key])), range ? ` (${range})` : "", baseline];
}

/** Only the headline metric has one. */
const interval = ({ metric, confidence_interval: ends }, { key, format }) =>
  key === metric && ends?.map((end) => format(end)).join(" to ");

export function means({ mean_prediction: predicted, mean_outcome: actual, positive_class: label }) {
  if (actual == null) return null;
  const text =
    label == null
      ? `The mean prediction is ${number(predicted)}, and the mean outcome ${number(actual)}.`
      : `The mean probability of ${label} is ${percent(predicted)}, and its share of the rows ${percent(actual)}.`;
  return h("p", { class: "muted" }, text);
}

export const method = (metrics) =>
  metrics ? `${metrics.method.replaceAll("_", " ")}, ${count(metrics.rows, "row")}` : "not scored";

export const metricTiles = (metrics) =>
  h(
    "div",
    { class: "tiles" },
    metricsIn(metrics).map((metric) => {
      const { key, name, format, isLoss } = metric;
      const [score, baseline] = [metrics[key], metrics[`baseline_${key}`]];
      const isWorse = baseline != null && beats(metric, baseline, score);
      const [range, subjects] = [interval(metrics, metric), metrics.new_subjects];
      return h(
        "div",
        { class: "tile", role: "group", "aria-label": name },
        h("h3", {}, name, isLoss && h("span", { class: "muted" }, " · lower is better")),
        h("p", { class: "figure" }, format(score)),
        range && h("small", { class: "muted" }, `Headline metric · 95% interval ${range}`),
        key === metrics.metric && metrics.class_weight && h("small", { class: "muted" }, "Weighted by class"),
        bars(
          [
            { name: "Model", value: score, text: format(score), paint: isWorse ? "var(--bad)" : undefined },
            { name: "Baseline", value: baseline ?? 0, text: format(baseline), paint: "var(--neutral)" },
            ...(subjects?.[key] == null
              ? []
              : [{ name: `New ${subjects.column}`, value: subjects[key], text: format(subjects[key]) }]),
          ],
          { reach: isLoss ? 0 : 1 },
        ),
        isWorse && h("small", { class: "bad" }, "Worse than the baseline"),
      );
    }),
  );
