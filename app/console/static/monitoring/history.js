// Who changed what about a model, the newest first.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, title } from "../lib/format.js";
import { isNumber, written } from "../lib/json.js";
import { action } from "../lib/notices.js";
import { card, table } from "../lib/widgets.js";
import { paramList } from "../report/view.js";

const PAGE_SIZE = 20;
const TOO_LONG = ["params", "dataset_hash", "sha256"];
const COLUMNS = [
  { head: "When", cell: (event) => moment(event.created_at) },
  { head: "What", cell: (event) => [title(event.action), event.subject && ` (${event.subject})`] },
  { head: "Version", cell: (event) => event.version },
  { head: "Key", cell: (event) => event.key_name ?? event.key ?? "–" },
  { head: "Before", cell: (event) => inBrief(event.old) },
  { head: "After", cell: (event) => inBrief(event.new) },
];

function inBrief(value) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map((each) => h("p", {}, written(each)));
  if (typeof value !== "object" || isNumber(value)) return written(value);
  return paramList(Object.entries(value).filter(([name]) => !TOO_LONG.includes(name)));
}

export async function historyCard(name) {
  const [holder, outlet, events] = [h("div", { class: "history" }), h("div", {}), new Map()];
  const more = h("button", { onclick: action(outlet, showMore) }, "Show earlier");
  let offset = 0;

  async function showMore() {
    const { items, total } = await get(`/events?model=${name}&limit=${PAGE_SIZE}&offset=${offset}`);
    // By id, as a new event pushes one that is shown already onto the next page.
    for (const event of items) events.set(event.id, event);
    offset += items.length;
    more.hidden = offset >= total;
    fill(holder, table("Table of events", COLUMNS, [...events.values()]));
  }

  await showMore();
  if (events.size === 0) return card("History", "Nothing has changed since the service began to keep a history.");
  return card("History", null, holder, h("div", {}, more), outlet);
}
