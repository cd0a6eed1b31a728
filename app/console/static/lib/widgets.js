// The pieces that pages are made of.

import { h, newId } from "./dom.js";
import { action, prose } from "./notices.js";

export const card = (heading, lead, ...content) =>
  h(
    "section",
    { class: "card", "aria-label": heading },
    h("header", {}, h("h2", {}, heading), lead && h("p", { class: "muted" }, lead)),
    content,
  );

export const pageHead = (kind, name, summary, ...actions) =>
  h(
    "header",
    { class: "page-head" },
    h("div", {}, h("p", { class: "eyebrow" }, kind), h("h1", {}, name), h("p", { class: "muted" }, summary)),
    h("div", { class: "row" }, actions),
  );

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const fold = (summary, ...content) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack" }, content));

export function field(label, control, hint) {
  control.id = newId();
  const note = hint && h("small", { id: newId() }, typeof hint === "string" ? prose(hint) : hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, note);
}

/** `choices` are values, or pairs of a value and its text. */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  const options = pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", attributes, options);
}

/** Each column is `{ head, cell(item), numeric }`. A wide table scrolls, by keyboard too. */
export function table(label, columns, items, kind) {
  const style = (column) => ({ class: column.numeric && "numeric" });
  const line = (item) =>
    h(
      "tr",
      {},
      columns.map((column) =>
        h("td", { ...style(column), "data-head": column.numeric && column.head }, column.cell(item)),
      ),
    );
  return h(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": label },
    h(
      "table",
      { class: kind },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map((column) => h("th", { scope: "col", ...style(column) }, column.head)),
        ),
      ),
      h("tbody", {}, items.map(line)),
    ),
  );
}

export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );

/** A modal question. Resolves to whether it was confirmed. */
export function ask(question, confirmation, content) {
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h(
      "form",
      { method: "dialog", class: "stack" },
      h("h2", {}, question),
      content,
      h(
        "div",
        { class: "row end" },
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h("button", { class: "primary", value: "confirmed" }, confirmation),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    });
  });
}

export function deleteButton(subject, consequence, outlet, work) {
  const onclick = action(outlet, async () => {
    if (await ask(`Delete ${subject}?`, "Delete", h("p", { class: "muted" }, consequence))) await work();
  });
  return h("button", { class: "quiet", "aria-label": `Delete ${subject}`, onclick }, "Delete");
}
