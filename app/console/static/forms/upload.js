// Sending a file, with its reading options.

import { description, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, toDataset } from "../lib/links.js";
import { action } from "../lib/notices.js";
import { field, fold } from "../lib/widgets.js";
import { importForm, isModel } from "./import.js";

const PLACEHOLDERS = { day_first: "true or false", header: "true, false or a number", decimal: ". or ," };

/** The last upload, kept so that its file can be read again. */
let latest = {};

/** With a `dataset`, the form reads its file again under another name. */
export async function uploadForm(signal, dataset) {
  const { paths } = await description();
  const { properties } = paths["/api/v1/datasets"].post.requestBody.content["multipart/form-data"].schema;
  const { file: formats, ...options } = properties;
  let file = dataset && latest.name === dataset.name ? latest.file : null;

  const inputs = new Map(
    Object.keys(options).map((name) => [name, h("input", { placeholder: PLACEHOLDERS[name], spellcheck: "false" })]),
  );
  if (dataset) inputs.get("name").value = `${dataset.name}-2`;
  const again = h("button", { class: "primary", hidden: !file }, "Read the file again");
  const folded = fold(
    "Name and reading options",
    h(
      "div",
      { class: "fields" },
      [...inputs].map(([name, input]) => field(h("code", {}, name), input, options[name].description)),
    ),
    h("div", {}, again),
  );
  folded.open = Boolean(dataset);

  const outlet = h("div", {});
  const status = h("span", { class: "muted", role: "status" }, file?.name ?? formats.description);
  const picker = h("input", { type: "file", class: "unseen", onchange: () => take(picker.files[0]) });
  const zone = h(
    "label",
    { class: "drop-zone" },
    picker,
    h("strong", {}, "Drop a table here, or a model file"),
    status,
  );
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => take(event.dataTransfer.files[0]));
  const form = h("form", { class: "stack", onsubmit: action(outlet, send) }, zone, outlet, folded);
  const importing = h("div", {});

  async function take(chosen) {
    zone.classList.remove("over");
    if (!chosen) return;
    picker.value = ""; // Or choosing the same file after mending it would do nothing.
    folded.hidden = await isModel(chosen);
    if (folded.hidden) {
      fill(status, chosen.name);
      fill(outlet);
      return fill(importing, await importForm(chosen, signal)).querySelector("input").focus();
    }
    fill(importing);
    file = chosen;
    form.requestSubmit();
  }

  async function send() {
    if (!file) return picker.click();
    const body = new FormData();
    for (const [name, input] of inputs) if (input.value) body.append(name, input.value);
    body.append("file", file);
    fill(status, `Reading ${file.name}…`);
    try {
      const { name } = await post("/datasets", body);
      latest = { name, file };
      if (!signal.aborted) go(toDataset(name));
    } catch (error) {
      fill(status, file.name);
      again.hidden = false;
      offerOptionsNamedIn(error);
      throw error;
    }
  }

  function offerOptionsNamedIn({ message, errors = [] }) {
    const said = [message, ...errors.map((fault) => fault.message)].join(" ");
    for (const [name, input] of inputs) input.classList.toggle("wanted", said.includes(`\`${name}\``));
    const wanted = folded.querySelector(".wanted");
    folded.open ||= Boolean(wanted);
    wanted?.focus();
  }

  return h("div", { class: "stack" }, form, importing);
}
