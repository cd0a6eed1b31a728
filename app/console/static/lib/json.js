// JSON that keeps what JavaScript's numbers lose: `max_features` 1.0 is every column and 1 is one,
// and whole numbers can be past 2^53.

/** Counts as a number in sums, and is printed and sent as it was written. */
class WrittenNumber extends Number {
  #text;

  constructor(text) {
    super(text);
    this.#text = text;
  }

  toString() {
    return this.#text;
  }

  toJSON() {
    return JSON.rawJSON(this.#text);
  }
}

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) => {
    if (typeof value === "number") return String(value) === source ? value : new WrittenNumber(source);
    // With no prototype, a column or class may be named "constructor".
    return value instanceof Object && !Array.isArray(value) ? Object.setPrototypeOf(value, null) : value;
  });
}

export const isNumber = (value) => typeof value === "number" || value instanceof Number;

/** What a person typed: JSON if it reads as such, else the text. The service judges either. */
export function typed(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** A value as a person would type it. */
export const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));
