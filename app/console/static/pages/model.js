// One version of a model, under four tabs.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, title } from "../lib/format.js";
import { go, toDataset, toModel } from "../lib/links.js";
import { badge, pageHead, select } from "../lib/widgets.js";
import { monitoringView } from "../monitoring/view.js";
import { headline } from "../report/metrics.js";
import { reportView } from "../report/view.js";
import { heldBackNotice, versionsView } from "../report/versions.js";
import { voteView } from "../votes/view.js";
import { jobPage } from "./job.js";

const TABS = new Map([
  ["votes", voteView],
  ["report", reportView],
  ["versions", versionsView],
  ["monitoring", monitoringView],
]);

export async function modelPage(signal, name, number, tab = "votes") {
  const model = await get(`/models/${name}`);
  const path = `/models/${name}/versions/${number ?? model.default_version ?? model.versions[0].version}`;
  const version = await get(path);
  if (version.state !== "ready") return jobPage(signal, version.job);
  const report = await get(`${path}/report`);

  const choices = model.versions.map((each) => [each.version, `Version ${each.version} · ${title(each.algorithm)}`]);
  const onchange = (event) => go(toModel(name, event.target.value, tab));
  const nWarnings = version.warnings.length;
  const tabLink = (each) =>
    h(
      "a",
      { href: toModel(name, version.version, each), "aria-current": each === tab && "page" },
      title(each),
      each === "report" && nWarnings > 0 && badge(count(nWarnings, "warning"), "caution"),
    );
  return h(
    "div",
    { class: "stack" },
    pageHead(
      "Model",
      name,
      ["Predicts ", h("b", {}, model.target), " · ", headline(version.metrics)],
      version.version === model.default_version && badge("served", "good"),
      select(choices, version.version, { "aria-label": "Version", onchange }),
      version.dataset &&
        h("a", { class: "button", href: toDataset(version.dataset, name, version.version) }, "Train another version"),
    ),
    heldBackNotice(version),
    h("nav", { class: "tabs", "aria-label": "Model" }, [...TABS.keys()].map(tabLink)),
    await (TABS.get(tab) ?? voteView)({ model, version, report }),
  );
}
