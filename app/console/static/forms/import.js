// Importing a model file that was dropped where tables go.

import { description, get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, toModel } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { field, fold, select } from "../lib/widgets.js";

// How the files start. The last two are here so that the service can say what to do with them.
const MODEL_STARTS = [
  /^[^]{4}\0{4}\{/, // Tallywood
  /^tree\r?\nversion=/, // LightGBM
  /^\s*\{[^]{0,12}learner[^]{0,30}attributes/, // XGBoost
  /^CBM1/, // CatBoost
  /^\x80[\x02-\x05]/, // a pickle
];

export async function isModel(file) {
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 100).arrayBuffer()));
  return MODEL_STARTS.some((pattern) => pattern.test(start));
}

export async function importForm(file, signal) {
  const [{ paths }, datasets] = await Promise.all([description(), get("/datasets?limit=1000")]);
  const { properties } = paths["/api/v1/models/{name}/import"].post.requestBody.content["multipart/form-data"].schema;
  const stem = file.name.replace(/\.[^.]*$/, "").replace(/[^A-Za-z0-9_-]+/g, "-");
  const name = h("input", { value: stem, required: true, spellcheck: "false" });
  const inputs = new Map();

  function option(key, control = h("input", { spellcheck: "false" })) {
    inputs.set(key, control);
    return field(h("code", {}, key), control, properties[key].description);
  }

  async function send() {
    const body = new FormData();
    for (const [key, input] of inputs) if (input.value) body.append(key, input.value);
    body.append("file", file);
    const made = await post(`/models/${encodeURIComponent(name.value)}/import`, body);
    if (!signal.aborted) go(toModel(made.model, made.version));
  }

  const outlet = h("div", {});
  return h(
    "form",
    { class: "stack", "aria-label": "Import a model", onsubmit: action(outlet, send) },
    h(
      "div",
      { class: "fields" },
      field("Model name", name, "A name that is taken gets its next version."),
      option("target"),
      option("classes"),
      option("dataset", select([["", "None"], ...datasets.items.map((each) => each.name)], "")),
    ),
    fold("Names of columns and categories", h("div", { class: "fields" }, option("columns"), option("categories"))),
    outlet,
    h("div", {}, h("button", { class: "primary" }, "Import")),
  );
}
