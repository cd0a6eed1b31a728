// The prediction on show, as a command to paste into a shell.

import { h } from "../lib/dom.js";
import { keyHeaders } from "../lib/key.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlCommand(path, body) {
  const lines = [
    `curl ${quoted(new URL(`api/v1${path}`, location).href)}`,
    keyHeaders().Authorization && '-H "Authorization: Bearer $TALLYWOOD_API_KEY"',
    `--json ${quoted(JSON.stringify(body))}`,
  ];
  return h("pre", {}, h("code", {}, lines.filter(Boolean).join(" \\\n  ")));
}
