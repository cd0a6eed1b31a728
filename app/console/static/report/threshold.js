// Choosing the probability from which a class is answered, and the lift of the likeliest rows.

import { bars } from "../charts/bars.js";
import { colour, label, legend, line, plane, responsive, segment } from "../charts/frame.js";
import { post } from "../lib/api.js";
import { fill, h, svg } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { go, toJob } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { card, facts } from "../lib/widgets.js";

const HEIGHT = 260;
const KEY_STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
const share = (value) => `${number(value * 100)}%`;
const leastBy = (points, measure) => points.reduce((best, each) => (measure(each) < measure(best) ? each : best));

export function thresholdCard(curve, version) {
  const own = curve.points.find((point) => curve.threshold != null && +point.threshold === +curve.threshold);
  // Past the highest probability that any row got, nothing changes.
  const end = Math.max(curve.points.findLastIndex((point) => point.share > 0) + 1, curve.points.indexOf(own));
  const points = curve.points.slice(0, end + 1);
  const cheapest = leastBy(points, (point) => point.expected_cost);
  const [costName, costFormat] = curve.costs ? ["Expected cost per row", number] : ["Wrong answers", percent];
  let chosen = own ?? cheapest;

  function pane(series, up, caption) {
    let x;
    const chart = responsive((width) => {
      const across = { extent: [0, +points.at(-1).threshold], name: `Probability of ${curve.class}`, format: share };
      const { y, axes, ...scales } = plane(width, HEIGHT, across, up);
      x = scales.x;
      const at = x(chosen.threshold);
      const trace = (key, place) =>
        svg(
          "g",
          { style: { "--series-0": place ? colour(place) : "inherit" } },
          line(
            points.filter((point) => point[key] != null).map((point) => [x(point.threshold), y(point[key])]),
            "curve",
          ),
          chosen[key] != null && svg("circle", { cx: at, cy: y(chosen[key]), r: 5, class: "dot" }),
        );
      return svg(
        "svg",
        { width, height: HEIGHT },
        axes,
        own && segment(x(own.threshold), y.from, x(own.threshold), y.to, "guide"),
        segment(at, y.from, at, y.to - 6, "handle"),
        svg("rect", { x: at - 24, y: y.to - 22, width: 48, height: 18, rx: 9, class: "origin" }),
        label(at, y.to - 9, percent(chosen.threshold), "middle", "on-handle"),
        series.map(trace),
      );
    });
    const follow = (event) => {
      const place = event.clientX - chart.getBoundingClientRect().left;
      choose(leastBy(points, (point) => Math.abs(x(point.threshold) - place)));
    };
    chart.addEventListener("pointerdown", (event) => {
      chart.setPointerCapture(event.pointerId);
      follow(event);
    });
    chart.addEventListener("pointermove", (event) => chart.hasPointerCapture(event.pointerId) && follow(event));
    return Object.assign(h("div", {}, chart, legend(caption.map((text, at) => [colour(at), text]))), { chart });
  }

  function onkeydown(event) {
    const step = { ...KEY_STEPS, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    choose(points[Math.max(0, Math.min(points.length - 1, points.indexOf(chosen) + step))]);
  }

  const highestCost = Math.max(...points.map((point) => point.expected_cost)) || 1;
  const panes = [
    pane(["precision", "recall"], { extent: [0, 1], format: share }, ["Precision", "Recall"]),
    pane(["expected_cost"], { extent: [0, highestCost], format: curve.costs ? number : share }, [costName]),
  ];
  const range = { "aria-valuemin": 0, "aria-valuemax": +points.at(-1).threshold };
  const slider = h(
    "div",
    { class: "pair threshold", role: "slider", tabindex: 0, "aria-label": "Threshold", ...range, onkeydown },
    panes,
  );
  const [figures, outlet] = [h("div", {}), h("div", {})];
  const save = h("button", { class: "primary", onclick: action(outlet, saveChosen) }, "Save as a new version");

  function choose(point) {
    chosen = point;
    const { threshold, precision, recall } = point;
    slider.ariaValueNow = +threshold;
    slider.ariaValueText = `${share(threshold)}: precision ${percent(precision)}, recall ${percent(recall)}`;
    save.disabled = point === own;
    fill(
      figures,
      facts([
        ["Threshold", share(threshold)],
        [`Answered ${curve.class}`, percent(point.share)],
        ["Precision", percent(precision)],
        ["Recall", percent(recall)],
        [costName, costFormat(point.expected_cost)],
      ]),
    );
    for (const { chart } of panes) chart.redraw();
  }

  async function saveChosen() {
    const decision = { threshold: { [curve.class]: chosen.threshold } };
    go(toJob((await post(`/models/${version.model}/decision`, { decision, version: version.version })).id));
  }

  choose(chosen);
  const toCheapest = h("button", { onclick: () => choose(cheapest) }, curve.costs ? "Least cost" : "Fewest wrong");
  return card(
    "Decision",
    `The label is ${curve.class} from this probability up. Drag it, or use the arrow keys. Saving trains nothing.` +
      (own ? " The dashed line is this version's own." : ""),
    slider,
    h("div", { class: "row apart" }, figures, h("div", { class: "row" }, toCheapest, save)),
    outlet,
  );
}

export const liftCard = ({ class: name, points }) =>
  card(
    "Lift",
    `How many times as common ${name} is among the rows that it is likeliest for, and how much of it they hold.`,
    bars(
      points
        .filter((point) => point.share <= 0.5)
        .map((point) => ({
          name: [`Top ${share(point.share)} `, h("span", { class: "muted" }, `holds ${percent(point.recall)}`)],
          value: +point.lift,
          text: `×${point.lift.toFixed(1)}`,
        })),
    ),
  );
