// Numbers and names, for reading.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(Number(value)).replace("-", "−"));
};
const fourDigits = { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
const plain = formatter({ ...fourDigits, signDisplay: "negative" });
const allDigits = formatter({ maximumSignificantDigits: 15, signDisplay: "negative", useGrouping: "min2" });
const scientific = formatter({ maximumSignificantDigits: 3, notation: "scientific" });
const isExtreme = (size) => size >= 1e15 || (size > 0 && size < 1e-5);

export const number = (value) => (isExtreme(Math.abs(value)) ? scientific(value) : plain(value));
/** Unrounded, but for the noise of binary fractions. */
export const exact = (value) => (isExtreme(Math.abs(value)) ? scientific(value) : allDigits(value));

/** The decimals that give `size` three digits. */
const decimalsFor = (size) => Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(size))));
export const areEqual = (a, b) => Math.abs(a - b) <= 1e-9 * Math.max(Math.abs(a), Math.abs(b));

/** A format for measured values, with the digits to tell these apart. A year gets no comma. */
export function tellingApart(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const maximumFractionDigits = areEqual(low, high) ? 0 : decimalsFor(high - low);
  const format = formatter({ ...fourDigits, maximumFractionDigits, signDisplay: "negative", useGrouping: "min2" });
  return (value) => (isExtreme(Math.abs(value)) ? scientific(value) : format(value));
}

/** Formats for a total and for its `parts`, with the same decimals so that they add up. */
export function addingUp(parts) {
  const largest = Math.max(...parts.map(Math.abs));
  if (!largest || isExtreme(largest)) return [number, signed];
  const fixed = { minimumFractionDigits: decimalsFor(largest), maximumFractionDigits: decimalsFor(largest) };
  return ["negative", "exceptZero"].map((signDisplay) => formatter({ ...fixed, signDisplay, useGrouping: "min2" }));
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value.toPrecision(3));
export const decimals = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: "negative" });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1, signDisplay: "negative" });
export const points = formatter({ style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const moment = (text) => new Date(text).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

const PROPER_NAMES = new Map([
  ["flt", "Forest of Local Trees"],
  ["adaboost", "AdaBoost"],
  ["lightgbm", "LightGBM"],
  ["xgboost", "XGBoost"],
  ["scikit-learn", "scikit-learn"],
  ["naive_bayes", "Naive Bayes"],
]);

/** An identifier such as `random_forest`, as words. */
export const title = (name) => PROPER_NAMES.get(name) ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
