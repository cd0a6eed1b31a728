// Labelled bars on either side of zero.

import { h } from "../lib/dom.js";
import { fold } from "../lib/widgets.js";
import { extent, scale } from "./frame.js";

/** Each item is `{ name, value, text, paint }`. Those past the first `shown` are folded away. */
export function bars(items, { shown = 10, reach = 0 } = {}) {
  const values = items.map((item) => item.value);
  const x = scale(values.some(Number) ? extent([0, reach, ...values]) : [0, 1], [0, 100]);
  const bar = ({ name, value, text, paint = "var(--series-0)" }) => {
    const style = { left: `${x(Math.min(0, value))}%`, width: `${Math.abs(x(value) - x(0))}%`, background: paint };
    return h(
      "li",
      {},
      h("span", { class: "name" }, name),
      h("span", { class: "track", style: { "--zero": `${x(0)}%` } }, h("span", { style })),
      h("span", { class: "numeric" }, text),
    );
  };
  const list = (some) => h("ul", { class: "bars" }, some.map(bar));
  const rest = items.slice(shown);
  return [list(items.slice(0, shown)), rest.length > 0 && fold(`${rest.length} more`, list(rest))];
}
