// The row to predict: a field for each column, filled from the dataset or by hand.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { isNumber, typed } from "../lib/json.js";
import { action } from "../lib/notices.js";
import { card, field, fold, select } from "../lib/widgets.js";

const LONGEST_PAGE = 1000;
const SAMPLE_CELLS = 10_000;
const FIELDS_SHOWN = 15;
const LONGEST_MENU = 200;

// The row survives a change of tab or version, so that versions can be compared on it.
let kept = {};

export async function rowEditor(version, importance, onChange) {
  const rowsPath = `/datasets/${version.dataset}/rows`;
  const limit = Math.min(LONGEST_PAGE, Math.ceil(SAMPLE_CELLS / version.columns.length));
  // A model outlives its dataset, whose name another file may then take.
  const dataset = version.dataset && (await get(`/datasets/${version.dataset}`).catch(() => null));
  const sample = dataset && dataset.sha256 === version.dataset_hash ? await get(`${rowsPath}?limit=${limit}`) : null;
  // An import's dataset only measured it, and one made since may have been read in another way.
  const isTrained = version.request || (version.job && !version.decided_from);
  const wasTrainedOn = sample && isTrained && new Date(dataset.created_at) <= new Date(version.created_at);
  const gain = new Map(importance.map((each) => [each.column, each.impurity]));
  const columns = version.columns.toSorted((a, b) => gain.get(b.name) - gain.get(a.name));
  const inputs = new Map(columns.map((column) => [column.name, input(column)]));
  const [origin, outlet] = [h("small", {}), h("div", {})];
  const read = () => Object.fromEntries([...inputs].map(([name, each]) => [name, each.read()]));

  function load(row, ...story) {
    for (const [name, each] of inputs) each.write(row[name]);
    fill(origin, story);
  }

  /** `whole` also has the columns that only other versions use. */
  function changed(whole = kept.model === version.model && kept.row) {
    kept = { model: version.model, row: { ...whole, ...read() } };
    onChange();
  }

  const position = h("input", {
    type: "number",
    min: 1,
    max: sample?.total,
    required: true,
    placeholder: "Row no.",
    "aria-label": "Row number",
  });
  const loadRow = action(outlet, async () => {
    const {
      items: [row],
    } = await get(`${rowsPath}?limit=1&offset=${position.value - 1}`);
    load(
      row,
      `Row ${number(position.value)}, where ${version.target} is `,
      h("b", {}, `${row[version.target] ?? "missing"}`),
      ".",
      wasTrainedOn &&
        row[version.target] != null &&
        " It is a training row, so the model may be surer than on a new one.",
    );
    changed(row);
  });
  const pickAtRandom = () => (position.value = 1 + Math.floor(Math.random() * sample.total));

  const typical = Object.fromEntries(columns.map((column) => [column.name, typicalValue(column, sample?.items ?? [])]));
  if (kept.model === version.model) load({ ...typical, ...kept.row }, "Your row.");
  else
    load(typical, sample ? "Typical values, to start from." : "The dataset is not here, so numbers start out missing.");

  const fields = [...inputs].map(([name, each]) => field(name, each.control));
  const group = (some) => h("div", { class: "row-fields" }, some);
  const oninput = () => {
    fill(origin, "Your row.");
    changed();
  };
  const element = card(
    "Row",
    "Change a value and the trees vote again.",
    sample &&
      h(
        "form",
        { class: "row unbroken", onsubmit: loadRow },
        position,
        h("button", {}, "Load row"),
        h("button", { onclick: pickAtRandom }, "Random"),
      ),
    origin,
    outlet,
    h(
      "div",
      { class: "stack", oninput },
      group(fields.slice(0, FIELDS_SHOWN)),
      fields.length > FIELDS_SHOWN && fold(`${fields.length - FIELDS_SHOWN} more`, group(fields.slice(FIELDS_SHOWN))),
    ),
  );
  return { element, read };
}

function input({ type, categories, optional }) {
  if (type === "category" && categories.length <= LONGEST_MENU) {
    const choices = [...categories];
    const control = select([...choices.map((category, at) => [at, `${category}`]), ["", "(missing)"]]);
    return {
      control,
      read: () => choices[control.value] ?? null,
      write(value) {
        if (value == null) return (control.value = "");
        const at = choices.findIndex((category) => `${category}` === `${value}`);
        if (at < 0) control.append(h("option", { value: choices.push(value) - 1 }, `${value} (new to this version)`));
        control.value = at < 0 ? choices.length - 1 : at;
      },
    };
  }
  const attributes = { placeholder: optional ? "optional" : "missing", spellcheck: "false", autocomplete: "off" };
  const control = h(type === "text" ? "textarea" : "input", attributes);
  return {
    control,
    read() {
      // As text, 1.500 would be read with the decimal mark of the training file.
      const value = typed(control.value);
      return type === "number" && isNumber(value) ? value : control.value.trim() || null;
    },
    write: (value) => (control.value = value ?? ""),
  };
}

/** The commonest category or the middle value of the sample, unless most rows have no value. */
function typicalValue({ name, type, categories }, rows) {
  const values = rows.map((row) => row[name]).filter((value) => value != null);
  if (type === "text" || values.length < rows.length / 2) return null;
  if (type === "category") return categories[0];
  return values.sort((a, b) => (a > b) - (a < b))[values.length >> 1];
}
