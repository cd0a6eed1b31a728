// Sending the API key, and asking for one when the service wants it.

import { h } from "./dom.js";
import { prose } from "./notices.js";
import { forgetKey, storeKey, storedKey } from "./session.js";
import { ask, field } from "./widgets.js";

const forget = document.querySelector("#forget-key");
forget.hidden = !storedKey();
forget.addEventListener("click", () => {
  forgetKey();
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
    storeKey(input.value.trim());
    forget.hidden = false;
  }
  return given;
}
