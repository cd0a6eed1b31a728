// Calls to the service. A failure is an Error with the service's own words.

import { parse } from "./json.js";
import { askForKey, keyHeaders } from "./key.js";

const KEY_PROBLEMS = ["unauthorized", "insufficient_scope"];

export const get = (path) => call("GET", `api/v1${path}`);
export const post = (path, body) => call("POST", `api/v1${path}`, body);
export const put = (path, body) => call("PUT", `api/v1${path}`, body);
export const remove = (path) => call("DELETE", `api/v1${path}`);

let openApi;
export const description = async () => (openApi ??= await call("GET", "openapi.json"));

async function call(method, url, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const key = keyHeaders();
  const headers = { ...key, ...(isJson && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The service did not answer. Check that it is running, then try again.");
  });
  if (response.status === 204) return null;
  const answer = response.headers.get("Content-Type")?.includes("json") ? parse(await response.text()) : null;
  if (response.ok) return answer;
  if (KEY_PROBLEMS.includes(answer?.code)) {
    // Another call's prompt may have brought a key while this one was on its way.
    const hasNewKey = keyHeaders().Authorization !== key.Authorization;
    if (hasNewKey || (await askForKey(answer.detail))) return call(method, url, body);
  }
  const error = new Error(answer?.detail ?? `The server answered ${response.status} ${response.statusText}.`);
  throw Object.assign(error, { status: response.status, code: answer?.code, errors: answer?.errors });
}
