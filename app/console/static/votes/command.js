// The prediction on show, as a command to paste into a shell.

import { h } from "../lib/dom.js";
import { storedKey } from "../lib/session.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlCommand(path, body) {
  const command = (header) =>
    [
      `curl ${quoted(new URL(`api/v1${path}`, location).href)}`,
      storedKey() && `-H ${header}`,
      `--json ${quoted(JSON.stringify(body))}`,
    ]
      .filter(Boolean)
      .join(" \\\n  ");
  // The key goes to the clipboard but stays off the screen, which may be shared.
  const copy = () => navigator.clipboard.writeText(command(quoted(`Authorization: Bearer ${storedKey()}`)));
  const button = h("button", { type: "button", onclick: copy }, storedKey() ? "Copy, with my key" : "Copy");
  return h(
    "div",
    { class: "stack" },
    h("pre", {}, h("code", {}, command('"Authorization: Bearer $TALLYWOOD_API_KEY"'))),
    navigator.clipboard && h("div", { class: "row" }, button), // Browsers have one only on loopback or with TLS.
  );
}
