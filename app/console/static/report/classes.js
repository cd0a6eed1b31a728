// How a classifier errs: which classes it confuses, and how far its probabilities can be trusted.

import { bars } from "../charts/bars.js";
import { line, plane, responsive, segment, sum } from "../charts/frame.js";
import { h, svg } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { card } from "../lib/widgets.js";

const LARGEST_MATRIX = 30;
const HEIGHT = 280;

export function confusionCard({ labels, counts }) {
  if (labels.length > LARGEST_MATRIX)
    return card("Commonest mistakes", "Actual → predicted.", mistakes(labels, counts));
  const row = (cells, actual) => {
    const total = sum(cells);
    const cell = (n, predicted) =>
      h(
        "td",
        {
          style: {
            "--share": n / (total || 1),
            "--paint": actual === predicted ? "var(--series-0)" : "var(--series-1)",
          },
        },
        number(n),
        h("small", {}, percent(n / (total || 1))),
      );
    return h("tr", {}, h("th", { scope: "row" }, `${labels[actual]}`), cells.map(cell));
  };
  return card(
    "Confusion matrix",
    "Each row is an actual class, split by what was predicted.",
    h(
      "div",
      { class: "scroller", tabindex: 0 },
      h(
        "table",
        { class: labels.length > 6 ? "matrix dense" : "matrix" },
        h(
          "tr",
          {},
          h("td", {}),
          labels.map((name) => h("th", { scope: "col" }, `${name}`)),
        ),
        counts.map(row),
      ),
    ),
  );
}

function mistakes(labels, counts) {
  const pairs = counts.flatMap((cells, actual) =>
    cells.flatMap((n, predicted) =>
      n && actual !== predicted ? { name: `${labels[actual]} → ${labels[predicted]}`, value: n, text: number(n) } : [],
    ),
  );
  return bars(pairs.sort((a, b) => b.value - a.value).slice(0, 10));
}

export function calibrationCard({ error, bins }) {
  const most = Math.max(...bins.map((bin) => bin.rows));
  const share = { extent: [0, 1], format: (value) => `${Math.round(value * 100)}%` };
  const lead = `How often its likeliest class was right, by how sure it was. On the diagonal they agree; the mean gap is ${percent(error)}.`;
  return card(
    "Calibration",
    lead,
    responsive((width) => {
      const { x, y, axes } = plane(width, HEIGHT, { ...share, name: "Probability given to the answer" }, share);
      const dot = ({ rows, probability, accuracy }) =>
        svg(
          "circle",
          { cx: x(probability), cy: y(accuracy), r: 3 + 6 * Math.sqrt(rows / most), class: "dot" },
          svg("title", {}, `${count(rows, "row")}: ${percent(probability)} sure, ${percent(accuracy)} right`),
        );
      return svg(
        "svg",
        { width, height: HEIGHT, role: "img", "aria-label": lead },
        axes,
        segment(x(0), y(0), x(1), y(1), "guide"),
        line(
          bins.map((bin) => [x(bin.probability), y(bin.accuracy)]),
          "curve",
        ),
        bins.map(dot),
      );
    }),
  );
}
