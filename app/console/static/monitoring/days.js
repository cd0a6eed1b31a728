// Charts with a day, in UTC, for each step across. The first is the traffic.

import { plane, responsive, sum } from "../charts/frame.js";
import { svg } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { card } from "../lib/widgets.js";

const HEIGHT = 200;
const DAY_MS = 86_400_000;
const WIDEST_BAR = 64;

/** As the service writes them, the earliest first. */
export const lastDays = (n) =>
  Array.from({ length: n }, (_, at) => new Date(Date.now() - (n - 1 - at) * DAY_MS).toISOString().slice(0, 10));

export const dayName = (day) =>
  new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** `draw(x, y, step)` gives the marks, where `x` takes a day and `step` is a day's width. */
export const dayChart = (summary, days, up, draw) =>
  responsive((width) => {
    const format = (at) => dayName(days[at]);
    const across = { extent: [-0.5, days.length - 0.5], name: "Day (UTC)", format, smallestStep: 1 };
    const { x, y, axes } = plane(width, HEIGHT, across, up);
    const marks = draw((day) => x(days.indexOf(day)), y, x(1) - x(0));
    return svg("svg", { width, height: HEIGHT, role: "img", "aria-label": summary }, axes, marks);
  });

/** Each of `counted` is `{ day, rows }`. */
export function trafficCard({ version }, days, counted) {
  const busy = counted.filter(({ day, rows }) => rows > 0 && days.includes(day));
  if (busy.length === 0) return card("Traffic", `No rows were counted for version ${version} in this period.`);
  const sizes = busy.map(({ rows }) => rows);
  const summary = `Version ${version} answered ${count(sum(sizes), "row")} in this period.`;
  const draw = (x, y, step) =>
    busy.map(({ day, rows }) => {
      const width = Math.min(WIDEST_BAR, step * 0.8);
      const box = { x: x(day) - width / 2, y: y(rows), width, height: y(0) - y(rows), class: "column" };
      return svg("rect", box, svg("title", {}, `${dayName(day)}: ${count(rows, "row")}`));
    });
  return card("Traffic", summary, dayChart(summary, days, { extent: [0, Math.max(5, ...sizes)] }, draw));
}
