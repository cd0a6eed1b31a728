// A monotonic constraint for each column of numbers.

import { fill, h } from "../lib/dom.js";
import { field, fold, select } from "../lib/widgets.js";

export const DIRECTION_PARAMS = ["monotonic_cst", "monotonic_class"];
const DIRECTIONS = [
  [0, "Either way"],
  [1, "Only rises with it"],
  [-1, "Only falls with it"],
];

export class DirectionPicker {
  #columns;
  #earlier;
  #choices;
  #about = h("div", {});
  #class;

  /** `earlier` are the parameters of the version that the form starts from. */
  constructor(columns, earlier = {}) {
    [this.#columns, this.#earlier] = [columns, earlier];
    this.#choices = columns
      .filter((column) => column.type === "number" && !column.identifier)
      .map(({ name }) => {
        const control = select(DIRECTIONS, earlier.monotonic_cst?.[name] ?? 0);
        return { name, control, element: field(`Direction of ${name}`, control) };
      });
    const fields = this.#choices.map((choice) => choice.element);
    this.element = fold(
      "Directions",
      h("p", { class: "muted" }, "Hold the prediction to one direction as a column rises and the others stay."),
      this.#about,
      h("div", { class: "fields" }, fields),
    );
    this.element.open = Boolean(earlier.monotonic_cst);
  }

  /** `isOffered` says whether the algorithm takes constraints. */
  show(target, isOffered) {
    const column = this.#columns.find(({ name }) => name === target);
    const fits = isOffered && this.#choices.length > 0 && (column.type === "number" || column.distinct === 2);
    // Directions that were chosen stay in sight, and the service refuses them, or they would be dropped unnoticed.
    this.element.hidden = !fits && this.#choices.every(({ control }) => control.value === "0");
    for (const { name, element } of this.#choices) element.hidden = name === target;
    if (this.#class?.target === target) return;
    const classes = twoClasses(column);
    const usual = this.#earlier.monotonic_class ?? classes[1];
    const control = select(classes.map(String), String(usual));
    this.#class = { target, read: () => classes[control.selectedIndex] };
    fill(this.#about, classes.length > 0 && field("The prediction is the probability of", control));
  }

  /** The parameters, for those of the columns that are learnt from. */
  values(features, task) {
    const given = this.#choices.filter(({ name, control }) => features.includes(name) && control.value !== "0");
    if (given.length === 0) return {};
    return {
      monotonic_cst: Object.fromEntries(given.map(({ name, control }) => [name, Number(control.value)])),
      monotonic_class: task === "regression" ? undefined : this.#class.read(),
    };
  }
}

function twoClasses({ distinct, type, minimum, maximum, commonest }) {
  if (distinct !== 2) return [];
  return type === "number" ? [minimum, maximum] : commonest.map(({ value }) => value).toSorted();
}
