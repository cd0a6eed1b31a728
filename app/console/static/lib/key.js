// The API key: asked for when the service wants one, and kept until the tab is closed.

import { h } from "./dom.js";
import { prose } from "./notices.js";
import { ask, field } from "./widgets.js";

const STORED_AS = "tallywood-key";
const storedKey = () => sessionStorage.getItem(STORED_AS);

const forget = document.querySelector("#forget-key");
forget.hidden = !storedKey();
forget.addEventListener("click", () => {
  sessionStorage.removeItem(STORED_AS);
  location.reload();
});

export const keyHeaders = () => (storedKey() ? { Authorization: `Bearer ${storedKey()}` } : {});

let asking;

/** Whether a key was given. Calls that are refused together share one prompt. */
export const askForKey = (reason) => (asking ??= prompt(reason).finally(() => (asking = null)));

async function prompt(reason) {
  // A header can carry only these characters.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const given = await ask(storedKey() ? "That key was refused" : "This service needs a key", "Continue", [
    h("p", { class: "muted" }, prose(reason)),
    field("API key", input, "It stays in this tab until you close it."),
  ]);
  if (given) {
    sessionStorage.setItem(STORED_AS, input.value.trim());
    forget.hidden = false;
  }
  return given;
}
