// Choosing what to predict and how.

import { description, get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { go, toJob } from "../lib/links.js";
import { action, warnings } from "../lib/notices.js";
import { field, fold, select } from "../lib/widgets.js";
import { DIRECTION_PARAMS, DirectionPicker } from "./directions.js";
import { SchemaFields } from "./schema.js";
import { earlierVersion, keepDraft, keptDraft, requestOf } from "./start.js";

const COMMON_PARAMS = ["time_budget", "estimators", "estimator", "n_estimators", "learning_rate", "max_depth"];
const ASKED_ELSEWHERE = ["name", "dataset", "target", "algorithm", "params", "features", "ignore"];
const DECIMAL_COMMA = /^-?\d+,\d+$/;

const modelNamed = (name) => get(`/models/${encodeURIComponent(name)}`).catch(() => null);

/** `columns` is the dataset's ColumnPicker. With a `modelName`, the form starts out as that model's next version. */
export async function trainingForm(dataset, columns, modelName, number) {
  const base = modelName ?? dataset.name;
  const [{ items: algorithms }, existing, { components }] = await Promise.all([
    get("/algorithms"),
    modelNamed(base),
    description(),
  ]);
  const request = components.schemas.TrainRequest.properties;
  const names = dataset.columns.map((column) => column.name);

  const earlier = earlierVersion(existing, number, dataset);
  const draft = keptDraft();
  const start = draft ?? (earlier ? await requestOf(earlier) : {});
  columns.write(start);

  const known = existing?.target;
  const first = [start.target, known].find((each) => names.includes(each)) ?? columns.usual.at(-1);
  const target = select(names, first, { onchange: changeTarget });
  const name = h("input", { required: true, spellcheck: "false", value: draft?.name, oninput: showName });
  const nameHint = h("span", {});
  let suggestedName = draft ? nameFor(first) : "";

  const choices = algorithms.map((each) => [each.name, title(each.name)]);
  const usual = algorithms.some((each) => each.name === start.algorithm) ? start.algorithm : request.algorithm.default;
  const algorithm = select(choices, usual, { onchange: showAlgorithm });
  const [summary, common, rest, outlet] = [h("span", {}), h("div", {}), h("div", {}), h("div", {})];
  const moreParams = fold("More parameters", rest);
  const directions = new DirectionPicker(dataset.columns, start.params ?? {});
  let params;

  const roles = Object.keys(request).filter((key) => key.endsWith("_column"));
  const options = new SchemaFields(
    {
      ...request,
      ...Object.fromEntries(roles.map((role) => [role, { enum: names, description: request[role].description }])),
      decision: { type: "object", description: request.decision.description },
    },
    start,
  );
  const moreOptions = fold(
    "Task and evaluation",
    options.show(Object.keys(request).filter((key) => !ASKED_ELSEWHERE.includes(key))),
  );
  moreOptions.open = Object.keys(options.values()).length > 0;

  /** A name keeps its target, so another target needs another name. */
  function nameFor(column) {
    return (known ?? column) === column ? base : `${base}-${column.replace(/[^\w.-]+/g, "-")}`;
  }

  function changeTarget() {
    for (const key of ["task", "metric", "decision"])
      options.set(key, target.value === start.target ? start[key] : undefined);
    showTarget();
  }

  function showDirections() {
    directions.show(target.value, "monotonic_cst" in algorithms[algorithm.selectedIndex].params.properties);
  }

  function showTarget() {
    columns.markTarget(target.value);
    showDirections();
    if (name.value === suggestedName) name.value = suggestedName = nameFor(target.value);
    showName();
  }

  async function showName() {
    const asked = name.value;
    const model = asked === base ? existing : asked && (await modelNamed(asked));
    if (asked !== name.value) return;
    const served = model?.aliases.default
      ? "Promote it to serve it."
      : "It is served once ready, unless it is held back.";
    fill(nameHint, model ? `Adds a version to this model. ${served}` : "A new model.");
  }

  function showAlgorithm() {
    const chosen = algorithms[algorithm.selectedIndex];
    params = new SchemaFields(chosen.params.properties, params ? params.carried() : (start.params ?? {}));
    fill(summary, chosen.summary);
    fill(common, params.show(COMMON_PARAMS));
    const shown = [...COMMON_PARAMS, ...DIRECTION_PARAMS];
    fill(rest, params.show(Object.keys(params.properties).filter((param) => !shown.includes(param))));
    moreParams.open ||= Object.keys(params.values()).some((param) => !shown.includes(param));
    showDirections();
  }

  function read() {
    const chosen = options.values();
    // Only the column of time may be learnt from as well.
    const taken = roles.filter((role) => role !== "time_column").map((role) => chosen[role]);
    const features = columns.features([target.value, ...taken]);
    return {
      name: name.value,
      dataset: dataset.name,
      target: target.value,
      algorithm: algorithm.value,
      params: { ...params.values(), ...directions.values(features, chosen.task) },
      ...columns.read([target.value, ...taken]),
      ...chosen,
    };
  }

  async function train() {
    const body = read();
    keepDraft(body);
    const [param, text] =
      Object.entries(body.params).find(([, value]) => typeof value === "string" && DECIMAL_COMMA.test(value)) ?? [];
    if (param) throw new Error(`Write \`${param}\` without a comma: decimals take a point, as in 0.05, not ${text}.`);
    go(toJob((await post("/models", body)).id));
  }

  showTarget();
  showAlgorithm();
  const onchange = () => keepDraft(read());
  columns.element.addEventListener("change", onchange);
  return h(
    "form",
    { class: "stack", onchange, onsubmit: action(outlet, train) },
    earlier && h("p", { class: "muted" }, `Starts from version ${earlier.version} of ${base}.`),
    earlier &&
      !earlier.request &&
      warnings(["That version kept no request, so check its weights, groups and evaluation."]),
    field("Column to predict", target),
    field("Algorithm", algorithm, summary),
    common,
    directions.element,
    moreParams,
    moreOptions,
    field("Model name", name, nameHint),
    outlet,
    h("button", { class: "primary" }, "Train"),
  );
}
