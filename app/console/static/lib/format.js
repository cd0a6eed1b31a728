// Numbers and names, for reading.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(Number(value)).replace("-", "−"));
};
const fourDigits = { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
const plain = formatter({ ...fourDigits, signDisplay: "negative" });
const allDigits = formatter({ maximumSignificantDigits: 15, signDisplay: "negative" });
const scientific = formatter({ maximumSignificantDigits: 3, notation: "scientific" });
const isExtreme = (size) => size >= 1e15 || (size > 0 && size < 1e-5);

export const number = (value) => (isExtreme(Math.abs(value)) ? scientific(value) : plain(value));
/** Unrounded, but for the noise of binary fractions. */
export const exact = (value) => (isExtreme(Math.abs(value)) ? scientific(value) : allDigits(value));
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
