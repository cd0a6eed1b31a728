// How the versions do on the outcomes, and each challenger beside its champion.

import { colour, extent, legend, line, segment } from "../charts/frame.js";
import { put } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { refresh } from "../lib/links.js";
import { action, prose, warnings } from "../lib/notices.js";
import { badge, card, select, table } from "../lib/widgets.js";
import { headline, metricNamed } from "../report/metrics.js";
import { dayChart, dayName } from "./days.js";

const KEEP = [
  ["nothing", "Keep nothing"],
  ["answers", "Keep answers"],
  ["rows", "Keep answers and rows"],
];

export function performanceCard(version, days, performance, logging) {
  const { versions } = performance;
  const scored = versions.filter((each) => each.metrics);
  const metric = metricNamed((scored.find((each) => each.version === version.version) ?? scored[0])?.metrics.metric);
  return card(
    "Live metrics",
    prose(lead(version.model, scored.length > 0, logging)),
    warnings(performance.warnings),
    metric && metricChart(metric, version, days, performance.days, scored),
    versions.length > 0 &&
      table(
        "Table of live metrics",
        [
          { head: "Version", cell: (each) => each.version },
          { head: "Predictions", numeric: true, cell: (each) => number(each.predictions) },
          { head: "Outcomes", numeric: true, cell: (each) => number(each.rows) },
          ...(metric
            ? [{ head: metric.name, numeric: true, cell: (each) => metric.format(each.metrics?.[metric.key]) }]
            : []),
        ],
        versions,
      ),
    logForm(version.model, logging),
  );
}

function lead(name, hasScores, { keep, days }) {
  if (keep === "nothing")
    return "The prediction log is off. Turn it on to give each prediction an id to send its outcome under.";
  const kept = `The log keeps its entries for ${count(days, "day")}.`;
  if (hasScores) return `On the outcomes that were sent, by the day of the prediction. ${kept}`;
  return `No outcomes in this period. Send them to \`POST /api/v1/models/${name}/outcomes\`. ${kept}`;
}

function logForm(name, { keep }) {
  const isOff = keep === "nothing";
  const choice = select(KEEP.slice(isOff ? 1 : 0), keep, { "aria-label": "What the log keeps" });
  const outlet = h("div", {});
  const onclick = action(outlet, () => put(`/models/${name}/logging`, { keep: choice.value }).then(refresh));
  const button = h("button", { class: isOff && "primary", onclick }, isOff ? "Turn the log on" : "Change the log");
  return [h("div", { class: "row" }, choice, button), outlet];
}

function metricChart({ key, name, format, isLoss }, shown, days, byDay, scored) {
  const pointsOf = (version) =>
    byDay
      .map(({ day, versions }) => ({ day, ...versions.find((each) => each.version === version) }))
      .filter(({ day, metrics }) => metrics?.[key] != null && days.includes(day));
  const series = scored.map(({ version }, at) => ({ version, paint: colour(at), points: pointsOf(version) }));
  const scores = series.flatMap(({ points }) => points.map(({ metrics }) => metrics[key]));
  if (scores.length === 0) return null;
  const promised = shown.metrics?.[key];

  const draw = (x, y) => [
    promised != null && segment(x(days[0]) - 12, y(promised), x(days.at(-1)) + 12, y(promised), "guide"),
    series.map(({ version, paint, points }) => {
      const place = ({ day, metrics }) => [x(day), y(metrics[key])];
      const dot = (point) => {
        const [cx, cy] = place(point);
        const text = `Version ${version}, ${dayName(point.day)}: ${format(point.metrics[key])} on ${count(point.rows, "outcome")}`;
        return svg("circle", { cx, cy, r: 5, class: "dot" }, svg("title", {}, text));
      };
      return svg(
        "g",
        { class: "series", style: { "--paint": paint } },
        line(points.map(place), "curve"),
        points.map(dot),
      );
    }),
  ];
  return [
    h("h3", {}, name, isLoss && h("span", { class: "muted" }, " · lower is better")),
    dayChart(`${name} by day`, days, { extent: extent([...scores, promised ?? scores[0]]), format }, draw),
    legend(series.map(({ version, paint }) => [paint, `Version ${version}`])),
    promised != null &&
      h("small", { class: "muted" }, `The dashed line is version ${shown.version}'s score in its report.`),
  ];
}

export function challengersCard(name, { challengers }) {
  const none = `No challenger has been tried. \`tallywood challenge ${name} VERSION\` gives one a share of the requests.`;
  return card("Champion and challenger", challengers.length === 0 && prose(none), challengers.map(contest));
}

function contest({ alias, is_running: isRunning, champion, challenger, p_value: pValue, better }) {
  const side = (role, { version, rows, metrics }) =>
    h(
      "div",
      { class: "tile", role: "group", "aria-label": role },
      h("h3", {}, `${role}: version ${version} `, version === better && badge("better", "good")),
      h("p", {}, headline(metrics)),
      h("small", { class: "muted" }, count(rows, "outcome")),
    );
  const finding = better ? `Version ${better} is better by more than chance` : "The difference could be chance";
  return [
    h("h3", {}, `Alias ${alias} `, badge(isRunning ? "running" : "ended")),
    h("div", { class: "tiles" }, side("Champion", champion), side("Challenger", challenger)),
    h(
      "p",
      {},
      pValue == null
        ? "It takes outcomes on both sides to tell which is better."
        : `${finding} (p = ${number(pValue.toPrecision(2))}).`,
    ),
  ];
}
