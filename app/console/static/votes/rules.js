// The rules that led to a leaf, each in words that hold for the row on show.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { isNumber } from "../lib/json.js";

const MOST_CATEGORIES = 8;

export function rules(path, row, version) {
  if (!path?.length) return h("p", { class: "muted" }, "This tree has no splits: it gives every row the same vote.");
  const rule = (condition) => {
    const { categories = [] } = version.columns.find(({ name }) => name === condition.column);
    const own = row[condition.column];
    const known = own == null ? undefined : categories.find((category) => `${category}` === `${own}`);
    const absent = categories.length > 0 && own != null && known === undefined ? "missing or new" : "missing";
    return h("li", {}, inWords(condition, { own, known, absent }));
  };
  return [
    h("h3", {}, `${count(path.length, "rule")} led there`),
    h("ol", { class: "rules", tabindex: 0, "aria-label": "Rules" }, path.map(rule)),
  ];
}

function inWords(condition, cell) {
  const { column, part, value } = condition;
  const name = h("b", {}, column);
  // What is made of a text or a category is never missing, even when the cell is.
  if (Object.hasOwn(MADE, part)) return [name, " ", value == null ? "may be anything" : MADE[part](condition, cell)];
  const test = Array.isArray(value) ? membership : comparison;
  return [part && `${part.replaceAll("_", " ")} of `, name, " ", test(condition, cell)];
}

const operand = (text) => h("span", { class: "operand" }, text);

/** Rounded away from the row, so that it still holds. */
function bound({ operator, value }, options = { maximumSignificantDigits: 6 }) {
  const [side, roundingMode] = operator === ">" ? ["over ", "floor"] : ["at most ", "ceil"];
  return [side, operand(Number(value).toLocaleString("en", { ...options, roundingMode, useGrouping: "min2" }))];
}

const share = (condition) => bound(condition, { style: "percent", maximumSignificantDigits: 3 });

const MADE = {
  mean: (condition) =>
    condition.label == null
      ? ["has a smoothed mean target of ", bound(condition)]
      : [`has a smoothed share of ${condition.label} of `, share(condition)],
  frequency: (condition, { known }) => [
    known === undefined ? "counts as a value that " : "is a value that ",
    share(condition),
    " of rows have",
  ],
  score: (condition) => ["has wording that scores ", bound(condition), condition.label && ` for ${condition.label}`],
  length: (condition) => ["has ", bound({ ...condition, value: Math.floor(condition.value) }, {}), " characters"],
};

/** Only the service knows which cells mean missing, so "or missing" is dropped only where the rest plainly holds. */
function comparison({ part, operator, value, or_missing: orMissing }, { own, absent }) {
  if (value == null) return operator.replace("missing", absent);
  const isPlain = !part && isNumber(own) && isNumber(value);
  const holds = isPlain && +own <= +value === (operator === "<=");
  return [operator.replace("<=", "≤"), " ", operand(threshold(value, own)), orMissing && !holds && " or missing"];
}

/** Without the noise of binary fractions, unless that is what decides the rule. */
function threshold(value, own) {
  if (!isNumber(value) || Number.isInteger(+value)) return `${value}`;
  const short = +value.toPrecision(15);
  return `${+own <= short === +own <= +value ? short : +value}`;
}

function membership({ operator, value, unnamed = 0, or_missing: orMissing }, { known, absent }) {
  const isIn = operator === "in";
  if (value.length + unnamed === 0) return isIn ? `is ${absent}` : orMissing ? "may be anything" : "is not missing";
  const isOwn = (category) => `${category}` === `${known}`;
  const names = value.toSorted((a, b) => isOwn(b) - isOwn(a)).slice(0, MOST_CATEGORIES);
  const more = value.length + unnamed - names.length;
  const rest = more > 0 ? [names.length > 0 ? `${more} more` : `one of ${count(more, "rare value")}`] : [];
  return [
    isIn ? "is " : "is not ",
    operand([...names, ...rest].join(isIn ? " or " : " nor ")),
    orMissing && known === undefined && `, or is ${absent}`,
  ];
}
