// Form fields from a JSON Schema. One left blank is not sent, so the service's default holds.

import { h } from "../lib/dom.js";
import { typed, written } from "../lib/json.js";
import { field, select } from "../lib/widgets.js";

export class SchemaFields {
  #inputs = new Map();

  constructor(properties) {
    this.properties = properties;
  }

  /** The fields for those of `names` that the schema has. */
  show(names) {
    return h(
      "div",
      { class: "fields" },
      names
        .filter((name) => name in this.properties)
        .map((name) => {
          const schema = this.properties[name];
          this.#inputs.set(name, input(schema));
          return field(h("code", {}, name), this.#inputs.get(name).control, schema.description);
        }),
    );
  }

  /** For a field that is typed in; null blanks it. */
  set(name, value) {
    this.#inputs.get(name).control.value = value == null ? "" : written(value);
  }

  values() {
    const given = [...this.#inputs].filter(([, { control }]) => control.value.trim() !== "");
    return Object.fromEntries(given.map(([name, { read }]) => [name, read()]));
  }
}

function input(schema) {
  const kinds = (schema.anyOf ?? [schema]).filter((kind) => kind.type !== "null");
  const usual = schema.default == null ? "default" : written(schema.default);
  if (kinds.every(choicesOf)) {
    const choices = kinds.flatMap(choicesOf).filter((choice) => choice !== schema.default);
    const blank = schema.default == null ? usual : `${usual} (default)`;
    const control = select([["", blank], ...choices.map((choice, at) => [at, written(choice)])]);
    return { control, read: () => choices[control.value] };
  }
  const isNested = kinds.some((kind) => kind.type === "array" || kind.type === "object");
  const attributes = { placeholder: isNested && schema.default == null ? "JSON" : usual, spellcheck: "false" };
  const control = h(isNested ? "textarea" : "input", attributes);
  const isText = kinds.every((kind) => kind.type === "string");
  return { control, read: () => (isText ? control.value : typed(control.value.trim())) };
}

function choicesOf(kind) {
  if ("const" in kind) return [kind.const];
  return kind.type === "boolean" ? [true, false] : kind.enum;
}
