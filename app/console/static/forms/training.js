// Choosing what to predict and how.

import { description, get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { go, toJob } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { field, fold, select } from "../lib/widgets.js";
import { DIRECTION_PARAMS, DirectionPicker } from "./directions.js";
import { SchemaFields } from "./schema.js";

const COMMON_PARAMS = ["time_budget", "estimators", "estimator", "n_estimators", "learning_rate", "max_depth"];
const ASKED_ELSEWHERE = ["name", "dataset", "target", "algorithm", "params", "features", "ignore"];

const modelNamed = (name) => get(`/models/${encodeURIComponent(name)}`).catch(() => null);

/** `columns` is the dataset's ColumnPicker. With a `modelName`, the form starts out as that model's next version. */
export async function trainingForm(dataset, columns, modelName) {
  const base = modelName ?? dataset.name;
  const [{ items: algorithms }, existing, { components }] = await Promise.all([
    get("/algorithms"),
    modelNamed(base),
    description(),
  ]);
  const request = components.schemas.TrainRequest.properties;
  const names = dataset.columns.map((column) => column.name);

  // A column that was left out, perhaps for giving the target away, must not slip back in.
  const latest = existing?.versions.findLast((each) => each.state === "ready" && each.dataset === dataset.name);
  if (latest) {
    const { columns: used, target } = await get(`/models/${encodeURIComponent(base)}/versions/${latest.version}`);
    columns.tickOnly([target, ...used.map((column) => column.name)]);
  }

  const known = existing?.target;
  const target = select(names, names.includes(known) ? known : columns.usual.at(-1), { onchange: showTarget });
  const name = h("input", { required: true, spellcheck: "false", oninput: showName });
  const nameHint = h("span", {});
  let suggestedName = "";

  const choices = algorithms.map((each) => [each.name, title(each.name)]);
  const algorithm = select(choices, latest?.algorithm ?? request.algorithm.default, { onchange: showAlgorithm });
  const [summary, common, rest, outlet] = [h("span", {}), h("div", {}), h("div", {}), h("div", {})];
  const directions = new DirectionPicker(dataset.columns, latest?.params);
  let params;

  const roles = Object.keys(request).filter((key) => key.endsWith("_column"));
  const options = new SchemaFields({
    ...request,
    ...Object.fromEntries(roles.map((role) => [role, { enum: names, description: request[role].description }])),
    decision: { type: "object", description: request.decision.description },
  });

  function showDirections() {
    directions.show(target.value, "monotonic_cst" in algorithms[algorithm.selectedIndex].params.properties);
  }

  function showTarget() {
    columns.markTarget(target.value);
    showDirections();
    options.set("decision", target.value === known ? latest?.decision : null);
    if (name.value !== suggestedName) return;
    // A name keeps its target, so another target needs another name.
    const isFree = (known ?? target.value) === target.value;
    name.value = suggestedName = isFree ? base : `${base}-${target.value.replace(/[^\w.-]+/g, "-")}`;
    showName();
  }

  async function showName() {
    const asked = name.value;
    const model = asked === base ? existing : asked && (await modelNamed(asked));
    if (asked !== name.value) return;
    const served = model?.aliases.default ? "Promote it to serve it." : "It is served as soon as it is ready.";
    fill(nameHint, model ? `Adds a version to this model. ${served}` : "A new model.");
  }

  function showAlgorithm() {
    const chosen = algorithms[algorithm.selectedIndex];
    params = new SchemaFields(chosen.params.properties);
    fill(summary, chosen.summary);
    fill(common, params.show(COMMON_PARAMS));
    const shown = [...COMMON_PARAMS, ...DIRECTION_PARAMS];
    fill(rest, params.show(Object.keys(params.properties).filter((param) => !shown.includes(param))));
    showDirections();
  }

  async function train() {
    const chosen = options.values();
    // Only the column of time may be learnt from as well.
    const taken = roles.filter((role) => role !== "time_column").map((role) => chosen[role]);
    const features = columns.features([target.value, ...taken]);
    const job = await post("/models", {
      name: name.value,
      dataset: dataset.name,
      target: target.value,
      algorithm: algorithm.value,
      params: { ...params.values(), ...directions.values(features, chosen.task) },
      features,
      ...chosen,
    });
    go(toJob(job.id));
  }

  const optionFields = options.show(Object.keys(request).filter((key) => !ASKED_ELSEWHERE.includes(key)));
  showTarget();
  showAlgorithm();
  return h(
    "form",
    { class: "stack", onsubmit: action(outlet, train) },
    field("Column to predict", target),
    field("Algorithm", algorithm, summary),
    common,
    directions.element,
    fold("More parameters", rest),
    fold("Task and evaluation", optionFields),
    field("Model name", name, nameHint),
    outlet,
    h("button", { class: "primary" }, "Train"),
  );
}
