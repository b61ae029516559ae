// One entity's buffer, a state at a time: its causes, and its records.

import { discardAllButton, dryRunButton, exportButton, retryButton, runButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { capitalised, counted, number } from "../elements/format.js";
import { actions, empty, heading, pager, tabs } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { causeName, causes } from "../records/causes.js";
import { recordCard } from "../records/record.js";
import { withKept } from "../records/timeline.js";
import { get, items, Refused } from "../service/api.js";

const PAGE = 25;
const MEANINGS = {
  failed: "A failed record has a fault of its own. It stays until it is posted again, retried or discarded.",
  waiting: "A waiting record needs its parent, a row to match, or consent. Run tries it again, but gives no consent.",
  pending: "A pending record is stored, and goes with the next run unless it is held.",
};
const STATES = Object.keys(MEANINGS);

export const title = ({ system, entity }) => `${entity} in ${system}`;

export async function load(params) {
  const { system, entity, code, cursor } = params;
  const view = (await items(["systems", system, "entities"])).find((known) => known.entity === entity);
  if (!view) throw new Refused(404, `No ${entity} has been posted to ${system}.`);
  const path = ["systems", system, "entities", entity];
  const groups = await items([...path, "problem-groups"], { limit: 1000 });
  // The state is chosen once for the visit, so that the list does not change under the reader.
  if (!STATES.includes(params.state) && !params.is_delete) params.state = (groups.find((group) => group.code === code) ?? groups[0])?.state ?? "pending";
  const own = groups.filter((group) => group.state === params.state);
  const page = await get([...path, "records"], { ...filtersIn(params), cursor, limit: PAGE });
  return { view, groups: await withKept(system, own), page };
}

export function draw({ view, groups, page }, params) {
  const { system, entity, state, code, cursor } = params;
  const here = (query) => to.records(system, entity, query);
  const isFailed = state === "failed";
  const withParents = [entity, ...view.ancestors];
  const listed = code ? ["Only the records with this cause: ", causeName(params), ". ", h("a", { href: here({ state }) }, `Show all ${state}`)] : (MEANINGS[state] ?? "The buffered deletes, in every state.");
  return [
    heading(title(params),
      h("span", { class: "muted" }, `${counted(view.mapped, "row")} mapped`),
      // With one cause shown, these would seem to be about that cause alone.
      view[state] > 0 && !code && actions(
        isFailed ? retryButton(system, [entity]) : runButton(system, withParents),
        dryRunButton(system, isFailed ? [entity] : withParents, isFailed),
        exportButton(system, entity, { state }, `Export all ${state}`),
        discardAllButton(system, entity, state, groups),
      ),
    ),
    tabs("States", STATES.map((name) => [`${capitalised(name)} ${number(view[name])}`, name]), state, (name) => here({ state: name })),
    causes(system, view, groups.filter((group) => group.code), params),
    page.items.length
      ? [h("p", { class: "muted" }, listed), page.items.map((item) => recordCard(system, { ...item, entity }))]
      : h("div", { class: "card" }, empty(`No ${cursor ? "more " : ""}${code || !state ? "such" : state} records.`, h("p", null, listed))),
    pager((place) => here({ ...filtersIn(params), ...place }), params, page.next_cursor, ["Oldest records", "Older records", "Newer records"]),
  ];
}

const filtersIn = ({ state, code, field, is_delete }) => ({ state, code, field: code && field, is_delete });
