// A dataset's columns, with a tick for each one to learn from.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { isNumber } from "../lib/json.js";
import { badge, table } from "../lib/widgets.js";

export class ColumnPicker {
  #rows;

  constructor(columns) {
    /** Ticked at first: all but IDs. */
    this.usual = columns.filter((column) => !column.identifier).map(({ name }) => name);
    const usual = new Set(this.usual);
    this.#rows = columns.map((column) => ({
      ...column,
      tick: h("input", {
        type: "checkbox",
        checked: usual.has(column.name),
        "aria-label": `Learn from ${column.name}`,
      }),
      mark: badge("target", "good"),
    }));
    this.element = table(
      "Table of columns",
      [
        { head: "Use", cell: (row) => [row.tick, row.mark] },
        { head: "Column", cell: (row) => h("b", {}, row.name) },
        { head: "Type", cell: (row) => badge(row.identifier ? "ID" : row.type) },
        { head: "Missing", numeric: true, cell: (row) => (row.missing ? number(row.missing) : "–") },
        { head: "Distinct", numeric: true, cell: (row) => number(row.distinct) },
        { head: "Values", cell: (row) => h("span", { class: "muted clipped" }, values(row)) },
      ],
      this.#rows,
    );
  }

  tickOnly(names) {
    for (const { name, tick } of this.#rows) tick.checked = names.includes(name);
  }

  markTarget(target) {
    for (const { name, tick, mark } of this.#rows) {
      tick.hidden = name === target;
      mark.hidden = name !== target;
    }
  }

  /** The ticked columns but those `taken` for other roles. */
  features(taken) {
    return this.#rows.filter(({ name, tick }) => tick.checked && !taken.includes(name)).map(({ name }) => name);
  }
}

function values({ minimum, maximum, commonest, distinct }) {
  if (minimum != null) return [minimum, maximum].map((end) => (isNumber(end) ? number(end) : end)).join(" to ");
  return (
    commonest.map(({ value }) => value).join(", ") + (commonest.length && distinct > commonest.length ? ", …" : "")
  );
}
