// What the service says: its errors and its warnings.

import { fill, h } from "./dom.js";

/** The service puts the names of options in backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** The service's advice is for programs: calls to make are left out, and its lists of columns are ticks here. */
function forConsole(text) {
  const sentences = text.split(/(?<=\.) /).filter((sentence, at) => at === 0 || !sentence.includes("/api/v1/"));
  const aside = /`(features|ignore)`/.test(text) ? " Here, tick or untick them under Columns." : "";
  return prose(sentences.join(" ").replace(/\bparams\.(\w+):/g, "`$1`:") + aside);
}

export function problem({ message, errors = [] }) {
  const more = errors.filter((fault) => !message.includes(fault.message));
  return h(
    "div",
    { class: "notice problem", role: "alert" },
    h("p", {}, forConsole(message)),
    more.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `${more.length} more`),
        h(
          "ul",
          {},
          more.map((fault) => h("li", {}, place(fault), prose(fault.message))),
        ),
      ),
  );
}

function place({ line, column }) {
  const parts = [line && `Line ${line}`, column].filter(Boolean);
  return parts.length > 0 && h("b", {}, `${parts.join(", ")}: `);
}

export const warnings = (texts) =>
  texts.length > 0 &&
  h(
    "div",
    { class: "notice warning" },
    texts.map((text) => h("p", {}, forConsole(text))),
  );

/** An event handler that ignores presses while it is at work, and shows its failure in `outlet`. */
export function action(outlet, work) {
  return async (event) => {
    event.preventDefault();
    const source = event.currentTarget;
    if (source.ariaBusy === "true") return;
    source.ariaBusy = "true";
    fill(outlet);
    try {
      await work();
    } catch (error) {
      fill(outlet, problem(error)).scrollIntoView({ block: "nearest" });
    } finally {
      source.ariaBusy = "false";
    }
  };
}
