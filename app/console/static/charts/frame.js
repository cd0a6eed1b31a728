// What charts share: colours, scales, axes and redrawing to fit.

import { fill, h, svg } from "../lib/dom.js";
import { exact } from "../lib/format.js";

const NAMED_COLOURS = 8;
const GOLDEN_ANGLE = 137.5;

export const colour = (at) => (at < NAMED_COLOURS ? `var(--series-${at})` : `oklch(65% 0.13 ${at * GOLDEN_ANGLE})`);
export const swatch = (paint) => h("span", { class: "swatch", style: { background: paint } });
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const legend = (entries) =>
  h(
    "ul",
    { class: "legend" },
    entries.map(([paint, ...text]) => h("li", {}, swatch(paint), text)),
  );

/** The least and the greatest, moved apart if they are equal. */
export function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = high - low > Math.abs(high) * 1e-9 ? 0 : Math.abs(high) / 10 || 1;
  return [low - room, high + room];
}

export function scale([low, high], [from, to]) {
  const place = (value) => from + ((value - low) / (high - low)) * (to - from);
  return Object.assign(place, { low, high, from, to });
}

/** About `count` round values within a scale. */
export function ticks({ low, high }, count, smallestStep = 0) {
  const rough = (high - low) / count;
  const steps = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough)));
  const step = Math.max(
    smallestStep,
    steps.find((each) => each >= rough * 0.8),
  );
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
}

export const label = (x, y, text, anchor = "middle", kind) =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

export const line = (points, kind) => svg("polyline", { points: points.join(" "), class: kind });
export const segment = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });

export const bottomAxis = (x, y, name, { format = exact, smallestStep } = {}) => [
  ticks(x, (x.to - x.from) / 90, smallestStep).map((tick) => label(x(tick), y + 20, format(tick))),
  label((x.from + x.to) / 2, y + 40, name),
];

/** Scales and axes for a chart of two quantities. */
export function plane(width, height, across, up) {
  const format = up.format ?? exact;
  const y = scale(up.extent, [height - 52, 14]);
  const levels = ticks(y, 5);
  const margin = 18 + 7 * Math.max(...levels.map((level) => format(level).length));
  const x = scale(across.extent, [margin, width - 18]);
  const grid = levels.map((level) => [
    segment(x.from, y(level), x.to, y(level), "grid"),
    label(x.from - 12, y(level) + 4, format(level), "end"),
  ]);
  return { x, y, axes: [grid, bottomAxis(x, y.from + 6, across.name, across)] };
}

/** Calls `draw(width)` whenever the width changes, so that text keeps its size on any screen. */
export function responsive(draw) {
  const holder = h("div", { class: "chart" });
  let width = 0;
  holder.redraw = () => width > 0 && fill(holder, draw(width));
  new ResizeObserver(() => {
    if (holder.clientWidth === width) return;
    width = holder.clientWidth;
    requestAnimationFrame(holder.redraw);
  }).observe(holder);
  return holder;
}
