// The prediction itself, and what each column added to it.

import { bars } from "../charts/bars.js";
import { colour, sum, swatch } from "../charts/frame.js";
import { h } from "../lib/dom.js";
import { addingUp, number, percent, points, tellingApart } from "../lib/format.js";
import { classColour, ranked } from "./sides.js";

export const INTERVAL = 0.9;
export const REASONS = 3;

/** What a regression's contributions add up to, by its link. */
const SUMS = { exp: "the prediction's logarithm", non_negative: "the prediction, before it is stopped at 0" };

export function verdict(prediction, version) {
  const heading = h("p", { class: "eyebrow" }, `Predicted ${version.target}`);
  if (!version.classes) {
    const [low, high] = prediction.interval ?? [];
    const usual = prediction.votes.link === "exp" ? null : prediction.baseline;
    const format = tellingApart(prediction.interval ?? [prediction.value, usual ?? prediction.value]);
    return [
      h("div", {}, heading, h("p", { class: "figure" }, format(prediction.value))),
      prediction.interval &&
        h("p", {}, `${INTERVAL * 100}% interval: `, h("b", {}, `${format(low)} to ${format(high)}`)),
    ];
  }
  const chances = ranked(prediction).map(([name, value]) => ({
    name,
    value,
    text: percent(value),
    paint: classColour(version, name),
  }));
  return [
    h(
      "div",
      {},
      heading,
      h("p", { class: "figure" }, swatch(classColour(version, prediction.label)), `${prediction.label}`),
      version.decision && h("small", { class: "muted" }, inWords(version.decision)),
    ),
    h("div", {}, bars(chances, { shown: 3, reach: 1 })),
    prediction.reasons?.length > 0 && reasons(prediction),
  ];
}

function inWords({ threshold }) {
  if (!threshold) return "by least expected cost";
  const [[name, probability]] = Object.entries(threshold);
  return `${name} from ${number(probability * 100)}% up`;
}

const reasons = (prediction) =>
  h(
    "div",
    {},
    h("p", { class: "eyebrow" }, "Reasons"),
    h(
      "ol",
      { class: "reasons", "aria-label": "Reasons" },
      prediction.reasons.map(({ column, value }) => h("li", {}, `${column} `, h("b", {}, `${value ?? "missing"}`))),
    ),
  );

export function contributions(prediction, row, version) {
  const { baseline, label, votes } = prediction;
  const parts = Object.entries(prediction.contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const isProbability = Boolean(version.classes) && votes.link === "identity";
  const [level, step] = isProbability ? [percent, points] : addingUp(parts.map(([, value]) => value));
  const amount = SUMS[votes.link] ?? "the prediction";
  const subject = version.classes ? `the ${isProbability ? "probability of" : "score for"} ${label}` : amount;
  const other = version.classes?.find((each) => `${each}` !== `${label}`);
  const rival = version.classes?.length === 2 ? classColour(version, other) : "var(--neutral)";
  const [down, up] = version.classes ? [rival, classColour(version, label)] : [colour(0), colour(1)];
  const end = baseline + sum(parts.map(([, value]) => value));
  return [
    h(
      "p",
      { class: "muted" },
      `How each column moves ${subject}, from a usual `,
      h("b", {}, level(baseline)),
      " to ",
      h("b", {}, level(end)),
      ".",
    ),
    bars(
      parts.map(([name, value]) => ({
        name: [name, " ", h("span", { class: "muted" }, `${row[name] ?? "missing"}`)],
        value,
        text: step(value),
        paint: value < 0 ? down : up,
      })),
      { shown: 7 },
    ),
  ];
}
