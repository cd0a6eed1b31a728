// A dataset's columns, with a tick for each one to learn from.

import { h } from "../lib/dom.js";
import { number, tellingApart } from "../lib/format.js";
import { isNumber } from "../lib/json.js";
import { badge, table } from "../lib/widgets.js";

export class ColumnPicker {
  #rows;
  #namesFeatures = false;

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
    const list = table(
      "Table of columns",
      [
        { head: "Use", cell: (row) => [row.tick, row.mark] },
        { head: "Column", cell: (row) => h("b", { class: "clipped", title: row.name }, row.name) },
        { head: "Type", cell: (row) => badge(row.identifier ? "ID" : row.type) },
        { head: "Missing", numeric: true, cell: (row) => (row.missing ? number(row.missing) : "–") },
        { head: "Distinct", numeric: true, cell: (row) => number(row.distinct) },
        { head: "Values", cell: (row) => h("span", { class: "muted clipped" }, values(row)) },
      ],
      this.#rows,
    );
    const ticker = (text, names) => h("button", { onclick: () => this.#tickOnly(names) }, text);
    const all = columns.map(({ name }) => name);
    this.element = h(
      "div",
      { class: "stack tight" },
      h("div", { class: "row" }, ticker("Tick all", all), ticker("Untick all", [])),
      list,
    );
  }

  #tickOnly(names) {
    const wanted = new Set(names);
    for (const { name, tick } of this.#rows) tick.checked = wanted.has(name);
    this.element.dispatchEvent(new Event("change"));
  }

  /** Ticks what a training request learns from. */
  write({ target, features, ignore }) {
    this.#namesFeatures = Boolean(features);
    this.#tickOnly(features ? [target, ...features] : this.usual.filter((name) => !ignore?.includes(name)));
  }

  /** The ticks, as part of a request. Naming `features` makes callers send every one, so `ignore` is preferred. */
  read(taken) {
    const features = this.features(taken);
    const [ticked, usual] = [new Set([...features, ...taken]), new Set(this.usual)];
    if (this.#namesFeatures || features.some((name) => !usual.has(name))) return { features };
    const ignore = this.usual.filter((name) => !ticked.has(name));
    return ignore.length > 0 ? { ignore } : {};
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
  const ends = [minimum, maximum];
  if (minimum != null) return (ends.every(isNumber) ? ends.map(tellingApart(ends)) : ends).join(" to ");
  return (
    commonest.map(({ value }) => value).join(", ") + (commonest.length && distinct > commonest.length ? ", …" : "")
  );
}
