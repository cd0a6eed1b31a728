// A model's versions side by side, to promote one or roll back.

import { put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { written } from "../lib/json.js";
import { go, refresh, toModel } from "../lib/links.js";
import { action, prose, warnings } from "../lib/notices.js";
import { badge, card, deleteButton, table } from "../lib/widgets.js";
import { beats, headlineFirst, method } from "./metrics.js";
import { paramList } from "./view.js";

/** Why a version is not served, with the one step that overrules it. Nothing for any other version. */
export function heldBackNotice({ model, version, needs_promotion: isWaiting, held_back: reasons, state }) {
  if (!isWaiting || state !== "ready") return null;
  const outlet = h("div", {});
  const isHeld = reasons.length > 0;
  return h(
    "div",
    { class: "notice warning" },
    h(
      "p",
      {},
      h("b", {}, `Version ${version} ${isHeld ? "is held back" : "waits to be promoted"}, so it is not served.`),
    ),
    reasons.map((reason) => h("p", {}, prose(reason))),
    h("p", {}, h("button", { onclick: promoting(model, version, outlet) }, isHeld ? "Promote anyway" : "Promote")),
    outlet,
  );
}

const promoting = (name, version, outlet) =>
  action(outlet, () => put(`/models/${name}/aliases/default`, { version }).then(refresh));

export function versionsView({ model, version: shown }) {
  const { name, versions, aliases } = model;
  const outlet = h("div", {});
  const scored = versions.filter((each) => each.metrics);
  const tests = new Set(scored.map(scoredRows));

  function metricColumn(metric) {
    const { key, format } = metric;
    const isBest = (score) =>
      score != null && scored.length > 1 && !scored.some((other) => beats(metric, other.metrics[key] ?? score, score));
    const cell = ({ metrics }) => h("span", { class: isBest(metrics?.[key]) && "best" }, format(metrics?.[key]));
    return { head: metric.name, numeric: true, cell };
  }

  function buttons({ version, state }) {
    const promote = promoting(name, version, outlet);
    const rest = versions.filter((each) => each.version !== version);
    const discard = async () => {
      await remove(`/models/${name}/versions/${version}`);
      go(rest.length ? toModel(name, (version === shown.version ? rest[0] : shown).version, "versions") : "#/");
    };
    return (
      state === "ready" &&
      h(
        "div",
        { class: "row end unbroken" },
        aliases.default !== version &&
          h("button", { "aria-label": `Promote version ${version}`, onclick: promote }, "Promote"),
        deleteButton(`version ${version}`, `${fallback(version, rest)}This cannot be undone.`, outlet, discard),
      )
    );
  }

  function fallback(version, rest) {
    // The service refuses to delete a version that the alias pins.
    if (version !== model.default_version || aliases.default) return "";
    const next = rest.findLast((each) => each.state === "ready" && !each.needs_promotion);
    return `This version is being served. Its callers will get ${next ? `version ${next.version}` : "errors"} at once. `;
  }

  const names = ({ version, state, needs_promotion: isWaiting, held_back: reasons }) =>
    h(
      "div",
      { class: "row unbroken" },
      h("a", { href: toModel(name, version, "report") }, `Version ${version}`),
      state !== "ready" && badge(state),
      isWaiting && badge(reasons.length > 0 ? "held back" : "not promoted", "caution"),
      version === model.default_version && badge("served", "good"),
      Object.keys(aliases)
        .filter((alias) => alias !== "default" && aliases[alias] === version)
        .map((alias) => badge(alias)),
    );

  const lead = aliases.default
    ? `Callers get version ${aliases.default} until you promote another.`
    : "Callers get the newest version that is not held back, until you promote one.";
  const discardModel = () => remove(`/models/${name}`).then(() => go("#/"));
  return card(
    "Versions",
    lead,
    warnings(tests.size > 1 ? ["These versions were not all scored on the same rows, so small gaps mean little."] : []),
    table(
      "Table of versions",
      [
        { head: "Version", cell: names },
        { head: "Algorithm", cell: (each) => [title(each.algorithm), paramList(differences(each, versions))] },
        ...headlineFirst(shown.metrics?.metric)
          .filter(({ key }) => scored.some((each) => key in each.metrics))
          .map(metricColumn),
        { head: "Scored by", cell: scoredBy },
        { head: h("span", { class: "unseen" }, "Actions"), cell: buttons },
      ],
      versions.toReversed(),
      "versions",
    ),
    outlet,
    versions.filter((each) => each.version !== shown.version && each.held_back.length > 0).map(heldBackNotice),
    h(
      "div",
      { class: "row end" },
      h("span", { class: "muted" }, "The whole model:"),
      deleteButton(name, "Every version goes, and its callers get errors.", outlet, discardModel),
    ),
  );
}

const scoredBy = ({ metrics, validation_dataset: validation, dataset }) =>
  [method(metrics), validation ?? dataset].map((text) => h("small", {}, text));

/** Equal for versions that were scored on the same rows. */
const scoredRows = ({ validation_dataset: validation, dataset_hash: hash, seed, metrics }) =>
  written([validation ?? [hash, seed], method(metrics), metrics.held_out, metrics.time_column]);

const SHOWN_ELSEWHERE = ["name", "dataset", "validation_dataset", "target", "algorithm", "params", "promote"];
const choicesOf = ({ request, decision }) => ({ ...request, decision: decision ?? undefined });

/** What tells a version from the others: its request, and among those of its algorithm, its parameters. */
function differences(version, versions) {
  const unlike = (read, peers) =>
    Object.entries(read(version)).filter(
      ([name, value]) => value !== undefined && peers.some((peer) => written(read(peer)[name]) !== written(value)),
    );
  const kin = versions.filter((other) => other.algorithm === version.algorithm);
  return [
    ...unlike(choicesOf, versions).filter(([name]) => !SHOWN_ELSEWHERE.includes(name)),
    ...unlike(({ params }) => params, kin),
  ];
}
