// A version once it is live. Each card stands alone, so one call that fails takes no other with it.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { action, problem } from "../lib/notices.js";
import { card, select } from "../lib/widgets.js";
import { lastDays, trafficCard } from "./days.js";
import { driftCard, referenceCard } from "./drift.js";
import { historyCard } from "./history.js";
import { challengersCard, performanceCard } from "./performance.js";

const PERIODS = [
  [1, "Today"],
  [7, "Last 7 days"],
  [30, "Last 30 days"],
  [90, "Last 90 days"],
];
const NO_TRAINING_COUNTS = "no_drift_reference";

export async function monitoringView({ model, version }) {
  const [cards, outlet] = [h("div", { class: "stack" }), h("div", {})];
  const period = select(PERIODS, 7, { "aria-label": "Period" });

  async function show() {
    const chosen = period.value;
    const found = await liveCards(model, version, lastDays(Number(chosen)));
    if (chosen === period.value) fill(cards, found);
  }

  period.addEventListener("change", show);
  await show();
  const refresh = h("button", { onclick: action(outlet, show) }, "Refresh");
  return h("div", { class: "stack" }, h("div", { class: "row end" }, period, refresh), outlet, cards);
}

const failed = (heading) => (error) => card(heading, null, problem(error));

async function liveCards({ name }, version, days) {
  const drift = get(`/models/${name}/drift?version=${version.version}&since=${days[0]}`);
  const performance = get(`/models/${name}/performance?since=${days[0]}`);
  const logged = ({ days: all }) =>
    all.map(({ day, versions }) => ({
      day,
      rows: versions.find((each) => each.version === version.version)?.predictions,
    }));
  // A version with no training counts has no days of its own, but the log may have some.
  const traffic = drift.then(
    (found) => found.days,
    () => performance.then(logged),
  );
  return Promise.all([
    traffic.then((found) => trafficCard(version, days, found)).catch(failed("Traffic")),
    drift
      .then(driftCard, (error) => (error.code === NO_TRAINING_COUNTS ? referenceCard(version) : Promise.reject(error)))
      .catch(failed("Drift")),
    Promise.all([performance, get(`/models/${name}/logging`)])
      .then(([found, logging]) => [performanceCard(version, days, found, logging), challengersCard(name, found)])
      .catch(failed("Live metrics")),
    historyCard(name).catch(failed("History")),
  ]);
}
