// One entity's buffer, a state at a time.

import { discardAllButton, dryRunButton, retryButton, runButton } from "../actions.js";
import { get, items, Refused } from "../api.js";
import { h } from "../dom.js";
import { capitalised, counted, number } from "../format.js";
import { actions, empty, heading, pager } from "../parts.js";
import { recordCard } from "../record.js";
import { to } from "../routes.js";

const PAGE = 25;
const MEANINGS = {
  failed: "A failed record has a fault of its own. It stays until it is posted again, retried or discarded.",
  waiting: "A waiting record needs its parent, a row to match, or consent to a delete. Run tries it again.",
  pending: "A pending record is stored, and goes with the next run.",
};
const STATES = Object.keys(MEANINGS);

export const title = ({ system, entity }) => `${entity} in ${system}`;

export async function load(params) {
  const { system, entity, cursor } = params;
  const counts = (await items(["systems", system, "entities"])).find((view) => view.entity === entity);
  if (!counts) throw new Refused(404, `No ${entity} has been posted to ${system}.`);
  // Chosen once for the visit, so that the list does not change under the reader.
  if (!STATES.includes(params.state)) params.state = STATES.find((state) => counts[state]) ?? "pending";
  const { state } = params;
  return { counts, page: await get(["systems", system, "entities", entity, "records"], { state, cursor, limit: PAGE }) };
}

export function draw({ counts, page }, { system, entity, state, cursor }) {
  const here = (query) => to.records(system, entity, { state, ...query });
  const tab = (name) =>
    h("a", { href: here({ state: name }), "aria-current": name === state && "page" }, `${capitalised(name)} ${number(counts[name])}`);
  const isFailed = state === "failed";
  return [
    heading(title({ system, entity }),
      h("span", { class: "muted" }, `${counted(counts.mapped, "row")} mapped`),
      counts[state] > 0 && actions(
        isFailed ? retryButton(system, [entity]) : runButton(system, [entity]),
        dryRunButton(system, [entity], isFailed),
        discardAllButton(system, entity, state, counts[state]),
      ),
    ),
    h("nav", { class: "tabs", "aria-label": "States" }, STATES.map(tab)),
    page.items.length
      ? [h("p", { class: "muted" }, MEANINGS[state]), page.items.map((item) => recordCard(system, { ...item, entity }))]
      : h("div", { class: "card" }, empty(`No ${cursor ? "more " : ""}${state} records.`, MEANINGS[state])),
    pager(cursor && here(), page.next_cursor && here({ cursor: page.next_cursor }), ["Oldest records", "Newer records"]),
  ];
}
