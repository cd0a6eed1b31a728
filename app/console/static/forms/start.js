// The request that the training form starts from.

import { get } from "../lib/api.js";
import { parse } from "../lib/json.js";

/** Kept with the page's entry in the history, so that Back and a reload find it and a fresh visit does not. */
export const keepDraft = (request) => history.replaceState({ draft: JSON.stringify(request) }, "");
export const keptDraft = () => (history.state?.draft ? parse(history.state.draft) : null);

/** The version of that number or else the latest on this dataset, so that a column left out does not slip back in. */
export function earlierVersion(model, number, dataset) {
  const versions = model?.versions.filter((each) => each.state === "ready") ?? [];
  return versions.findLast((each) => (number ? `${each.version}` === number : each.dataset === dataset.name));
}

/** A version that kept no request gives what is known of it. */
export async function requestOf({ request, decision, ...summary }) {
  if (request) return { ...request, decision };
  const { columns } = await get(`/models/${summary.model}/versions/${summary.version}`);
  const { target, task, algorithm, params, seed, validation_dataset } = summary;
  return {
    target,
    task,
    algorithm,
    params,
    seed,
    validation_dataset,
    decision,
    features: columns.map(({ name }) => name),
  };
}
