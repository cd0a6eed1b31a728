// The console's own addresses. Names of datasets and models need no escaping.

/** With a model and a version, the training form starts from that version. */
export const toDataset = (...names) => `#/datasets/${names.filter(Boolean).join("/")}`;
export const toJob = (id) => `#/jobs/${id}`;
export const toModel = (name, version, tab = "votes") => `#/models/${name}${version ? `/${version}/${tab}` : ""}`;

export const refresh = () => dispatchEvent(new Event("refresh"));

/** With `replace`, the Back button skips the present page. */
export function go(address, { replace = false } = {}) {
  if (location.hash === address) refresh();
  else if (replace) location.replace(address);
  else location.hash = address;
}
