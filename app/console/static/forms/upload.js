// Sending a file, or reading a stored one again, with its reading options.

import { description, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { written } from "../lib/json.js";
import { go, toDataset } from "../lib/links.js";
import { action, problem } from "../lib/notices.js";
import { field, fold } from "../lib/widgets.js";
import { importForm, isModel } from "./import.js";

const PLACEHOLDERS = { day_first: "true or false", header: "true, false or a number", decimal: ". or ," };

/** Fields for a dataset's name and reading options, which start out as `given`. */
async function readingFields(given = {}) {
  const { components } = await description();
  const { file, ...options } = components.schemas.UploadDatasetBody.properties;
  const input = (name) =>
    h("input", { placeholder: PLACEHOLDERS[name], spellcheck: "false", value: written(given[name]) });
  const inputs = Object.keys(options).map((name) => [name, input(name)]);
  return {
    formats: file.description,
    element: h(
      "div",
      { class: "fields" },
      inputs.map(([name, control]) => field(h("code", {}, name), control, options[name].description)),
    ),
    read: () => inputs.filter(([, control]) => control.value).map(([name, control]) => [name, control.value]),
    /** Marks the fields that an error names, and gives the first. */
    markNamedIn({ message, errors = [] }) {
      const said = [message, ...errors.map((fault) => fault.message)].join(" ");
      for (const [name, control] of inputs) control.classList.toggle("wanted", said.includes(`\`${name}\``));
      return this.element.querySelector(".wanted");
    },
  };
}

export async function rereadForm(signal, dataset) {
  const fields = await readingFields({ ...dataset.options, name: `${dataset.name}-2` });
  const outlet = h("div", {});

  async function send() {
    const { name } = await post(`/datasets/${dataset.name}/reread`, Object.fromEntries(fields.read())).catch(
      (error) => {
        fields.markNamedIn(error)?.focus();
        throw error;
      },
    );
    if (!signal.aborted) go(toDataset(name));
  }

  return h(
    "form",
    { class: "stack", onsubmit: action(outlet, send) },
    fields.element,
    outlet,
    h("div", {}, h("button", { class: "primary" }, "Read the file again")),
  );
}

export async function uploadForm(signal) {
  const fields = await readingFields();
  const again = h("button", { class: "primary", hidden: true }, "Read the file again");
  const folded = fold("Name and reading options", fields.element, h("div", {}, again));
  let file;

  const [outlet, importing] = [h("div", {}), h("div", {})];
  const status = h("span", { class: "muted", role: "status" }, fields.formats);
  const picker = h("input", { type: "file", class: "unseen", onchange: () => take(...picker.files) });
  const zone = h(
    "label",
    { class: "drop-zone" },
    picker,
    h("strong", {}, "Drop a table here, or a model file"),
    status,
  );
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => take(...event.dataTransfer.files));
  const form = h("form", { class: "stack", onsubmit: action(outlet, send) }, zone, outlet, folded);
  const refuse = (message) => fill(outlet, problem({ message }));

  async function take(chosen, ...others) {
    zone.classList.remove("over");
    if (!chosen) return;
    picker.value = ""; // Or choosing the same file after mending it would do nothing.
    if (others.length > 0) return refuse("Drop one file at a time. None of these was read.");
    const isImport = await isModel(chosen);
    if (form.ariaBusy === "true")
      return refuse(`${chosen.name} was not read. Drop it again when ${file.name} is done.`);
    folded.hidden = isImport;
    if (isImport) {
      fill(status, chosen.name);
      fill(outlet);
      return fill(importing, await importForm(chosen, signal))
        .querySelector("input")
        .focus();
    }
    fill(importing);
    file = chosen;
    form.requestSubmit();
  }

  async function send() {
    if (!file) return picker.click();
    const body = new FormData();
    for (const pair of [...fields.read(), ["file", file]]) body.append(...pair);
    fill(status, `Reading ${file.name}…`);
    try {
      const { name } = await post("/datasets", body);
      if (!signal.aborted) go(toDataset(name));
    } catch (error) {
      fill(status, file.name);
      again.hidden = false;
      const wanted = fields.markNamedIn(error);
      folded.open ||= Boolean(wanted);
      wanted?.focus();
      throw error;
    }
  }

  return h("div", { class: "stack" }, form, importing);
}
