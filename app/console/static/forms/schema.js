// Form fields from a JSON Schema. One left blank is not sent, so the service's default holds.

import { h } from "../lib/dom.js";
import { typed, written } from "../lib/json.js";
import { field, select } from "../lib/widgets.js";

export class SchemaFields {
  #inputs = new Map();

  /** The fields start out with the values `given`. */
  constructor(properties, given = {}) {
    [this.properties, this.given] = [properties, given];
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
          this.set(name, this.given[name]);
          return field(h("code", {}, name), this.#inputs.get(name).control, schema.description);
        }),
    );
  }

  /** Undefined or the default blanks the field. */
  set(name, value) {
    const { control, write } = this.#inputs.get(name);
    if (value === undefined || written(value) === written(this.properties[name].default ?? null)) control.value = "";
    else write(value);
  }

  /** For the fields of another schema: what was typed here, and what was given that has no field here. */
  carried() {
    const spare = Object.entries(this.given).filter(([name]) => !this.#inputs.has(name));
    return { ...Object.fromEntries(spare), ...this.values() };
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
    const control = select([["", blank], ...choices.map((choice, at) => [at, written(choice) || "none"])]);
    // A value that is not on offer is added, so that the service refuses it and it is not dropped unseen.
    function write(value) {
      if (!choices.includes(value))
        control.append(h("option", { value: choices.push(value) - 1 }, written(value) || "none"));
      control.value = choices.indexOf(value);
    }
    return { control, read: () => choices[control.value], write };
  }
  const isNested = kinds.some((kind) => kind.type === "array" || kind.type === "object");
  const attributes = { placeholder: isNested && schema.default == null ? "JSON" : usual, spellcheck: "false" };
  const control = h(isNested ? "textarea" : "input", attributes);
  const isText = kinds.every((kind) => kind.type === "string");
  return {
    control,
    read: () => (isText ? control.value : typed(control.value.trim())),
    write: (value) => (control.value = written(value)),
  };
}

function choicesOf(kind) {
  if ("const" in kind) return [kind.const];
  return kind.type === "boolean" ? [true, false] : kind.enum;
}
