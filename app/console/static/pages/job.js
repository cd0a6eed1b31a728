// A job's progress, until it ends.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { go, toModel } from "../lib/links.js";
import { action, problem, warnings } from "../lib/notices.js";
import { badge, pageHead } from "../lib/widgets.js";

const RETRY_MS = 2000;
const TONES = { succeeded: "good", failed: "bad" };
const TABS = { drift_reference: "monitoring" };
const STATES = {
  queued: "Waiting for a worker.",
  succeeded: "Done.",
  failed: "The job failed.",
  cancelled: "Cancelled. Nothing of it was kept.",
};

export const jobName = ({ kind, model, version }) => `${title(kind)}${model ? ` ${model}, version ${version}` : ""}`;
export const stateBadge = ({ state }) => badge(state, TONES[state]);
const isUnfinished = ({ state }) => state === "queued" || state === "running";
const hasModel = ({ state, model }) => state === "succeeded" && model;

export async function jobPage(signal, id) {
  let job = await get(`/jobs/${id}`);
  const [state, outlet, ending] = [h("span", {}), h("div", {}), h("div", { class: "stack" })];
  const trouble = h("div", {});
  const status = h("p", { role: "status" });
  const bar = h("progress", { "aria-label": "Progress" });
  const cancel = h("button", { onclick: action(outlet, () => post(`/jobs/${id}/cancel`)) }, "Cancel job");

  function show() {
    fill(state, stateBadge(job));
    fill(status, STATES[job.state] ?? `${Math.floor(job.progress * 100)}% done. It carries on if you leave this page.`);
    bar.value = job.progress;
    bar.hidden = cancel.hidden = !isUnfinished(job);
    if (isUnfinished(job) || hasModel(job)) return;
    fill(
      ending,
      job.error && problem({ message: job.error, errors: job.errors }),
      h("div", {}, h("button", { onclick: () => history.back() }, "Go back")),
    );
  }

  async function watch() {
    while (isUnfinished(job)) {
      job = await get(`/jobs/${id}?wait=0.4`);
      if (signal.aborted) return;
      fill(trouble);
      show();
    }
    // Also for a job that ended before this page first asked about it.
    if (hasModel(job) && !signal.aborted) go(toModel(job.model, job.version, TABS[job.kind]), { replace: true });
  }

  function keepWatching() {
    watch().catch((error) => {
      fill(trouble, problem(error));
      // A refusal will not pass by itself.
      if (error.status < 500) trouble.append(h("button", { onclick: keepWatching }, "Try again"));
      else setTimeout(() => signal.aborted || keepWatching(), RETRY_MS);
    });
  }

  show();
  keepWatching();
  return h(
    "div",
    { class: "stack narrow" },
    pageHead("Job", jobName(job), null, state),
    h("div", { class: "card" }, bar, h("div", { class: "row apart" }, status, cancel), outlet, trouble, ending),
    warnings(job.warnings),
  );
}
