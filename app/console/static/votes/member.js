// One member's vote, and the rules that led to it.

import { swatch } from "../charts/frame.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { isNumber } from "../lib/json.js";
import { facts } from "../lib/widgets.js";
import { classColour } from "./sides.js";

const OPERATORS = { "<=": "≤", in: "is", "not in": "is not" };
const MOST_SCORES = 3;
const MOST_CATEGORIES = 8;

export function voteFacts(vote, version) {
  const scores = Object.entries(vote.scores ?? {})
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_SCORES);
  const isUnmixed = scores.length === 1 && Number(scores[0][1]) === 1;
  return facts(
    [
      vote.label != null && ["Votes for", [swatch(classColour(version, vote.label)), `${vote.label}`]],
      vote.value != null && ["Value", number(vote.value)],
      ["Weight", number(vote.weight)],
      vote.distance != null && ["Distance", number(vote.distance)],
      ...(isUnmixed ? [] : scores.map(([name, score]) => [`Score for ${name}`, number(score)])),
    ].filter(Boolean),
  );
}

export function rules(path, row) {
  if (!path?.length) return h("p", { class: "muted" }, "This tree has no splits: it gives every row the same vote.");
  return [
    h("h3", {}, `${count(path.length, "rule")} led there`),
    h(
      "ol",
      { class: "rules", tabindex: 0, "aria-label": "Rules" },
      path.map((condition) => rule(condition, row)),
    ),
  ];
}

/** The features that are learnt from the target, said of the column. */
const LEARNT = {
  mean: (label, side, at) => `is one whose rows ${label ? `are ${side} ${percent(at)} ${label}` : `average ${side} ${number(at)}`}`,
  frequency: (_, side, at) => `is one that ${side} ${percent(at)} of rows have`,
  score: (label, side, at) => `has wording that suggests ${side} ${label ? `${percent(at)} ${label}` : number(at)}`,
};

const percent = (share) => `${+(100 * share).toPrecision(3)}%`;

function rule({ column, part, label, operator, value, or_missing: orMissing }, row) {
  if (part in LEARNT && value != null)
    return h("li", {}, h("b", {}, column), " ", LEARNT[part](label, operator === ">" ? "over" : "at most", +value));
  return h(
    "li",
    {},
    part && `${part.replaceAll("_", " ")} of `,
    h("b", {}, column),
    ` ${OPERATORS[operator] ?? operator} `,
    value != null && h("span", { class: "operand" }, operand(value, operator)),
    orMissing && value != null && row[column] == null && " or missing",
  );
}

function operand(value, operator) {
  // Every digit but the noise of binary fractions: a rounded threshold could put the row on the wrong side.
  if (!Array.isArray(value))
    return isNumber(value) && !Number.isInteger(+value) ? `${+value.toPrecision(15)}` : `${value}`;
  const more = value.length - MOST_CATEGORIES;
  const names = [...value.slice(0, MOST_CATEGORIES), ...(more > 0 ? [`${more} more`] : [])];
  return names.join(operator === "in" ? " or " : " nor ") || "any known value";
}
