// The kept events of one system.

import { discardEventsButton, replayButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { capitalised, counted } from "../elements/format.js";
import { actions, age, badge, empty, facts, heading, jsonBlock, literal, pager, reason, tabs } from "../elements/parts.js";
import { go, to } from "../frame/routes.js";
import { get, items, Refused } from "../service/api.js";
import { stringify } from "../service/json.js";

const PAGE = 25;
const SIGNS = { rejected: "failed", mapped: "delivered", ignored: "ignored" };
const MEANINGS = {
  rejected: "No mapping can read these events, and nothing of them is stored as a record. Correct the configuration, and replay them.",
  ignored: "No mapping wanted these events. A replay gives them to today’s mappings.",
  mapped: "These events gave records. A replay fills new columns, and overwrites nothing that was posted since.",
  all: "Events are kept for EventDays, and rejected ones until they are replayed or discarded.",
};
const FILTERS = { key: ["Key", "search"], text: ["Holds the text", "search"], since: ["From", "datetime-local"], until: ["Before", "datetime-local"] };

const stateOf = ({ state, id }) => (Object.hasOwn(MEANINGS, state) ? state : id ? "all" : "rejected");

export const title = (params) => `${stateOf(params) === "all" ? "Events" : `${capitalised(stateOf(params))} events`} of ${params.system}`;

/** The address has local times, as the form shows them. */
function selection(params) {
  const moment = (local) => (local && !Number.isNaN(Date.parse(local)) ? new Date(local).toISOString() : null);
  return { state: stateOf(params), id: params.id, key: params.key, text: params.text, since: moment(params.since), until: moment(params.until) };
}

export async function load(params) {
  const { system, cursor } = params;
  const view = (await items(["systems"])).find((known) => known.system === system);
  if (!view) throw new Refused(404, `There is no system ${system}.`);
  const page = await get(["systems", system, "events"], { ...selection(params), order: "newest", cursor, limit: PAGE });
  return { rejected: view.rejected_events, page };
}

export function draw({ rejected, page }, params) {
  const { system, cursor } = params;
  const state = stateOf(params);
  const filters = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, params[name]]));
  const here = (query) => to.events(system, { state, ...filters, ...query });
  const isFiltered = Boolean(params.id) || Object.values(filters).some(Boolean);
  const isAllRejected = state === "rejected" && !isFiltered;
  const none = isFiltered ? "No such events." : `No ${cursor ? "more " : ""}${state === "all" ? "" : `${state} `}events.`;
  return [
    heading(title(params),
      isAllRejected && h("span", { class: "muted" }, counted(rejected, "event")),
      page.items.length > 0 && actions(
        replayButton(system, selection(params), isFiltered ? "Replay these…" : "Replay all…"),
        isAllRejected && discardEventsButton(system, null, rejected),
      ),
    ),
    tabs("State", Object.keys(MEANINGS).map((name) => [capitalised(name), name]), state, (value) => here({ state: value })),
    filterForm(filters, here),
    page.items.length
      ? [h("p", { class: "muted" }, MEANINGS[state]), page.items.map((event) => eventCard(system, event))]
      : h("div", { class: "card" }, empty(none, MEANINGS[state])),
    pager(here, params, page.next_cursor, ["Newest events", "Newer events", "Older events"]),
  ];
}

function filterForm(filters, here) {
  function onsubmit(event) {
    event.preventDefault();
    go(here(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, text]) => [name, text || null]))));
  }
  return h("form", { class: "filters", key: JSON.stringify(filters), "aria-label": "Search events", onsubmit },
    Object.entries(FILTERS).map(([name, [label, type]]) => h("label", null, label, h("input", { name, type, value: filters[name] }))),
    h("button", null, "Search"),
  );
}

export function eventCard(system, { id, received_at: receivedAt, state, request_id: request, keys, problems, headers, event }) {
  const name = stringify(id);
  const gave = keys.map(({ entity, key }) => [h("a", { href: to.record(system, entity, key) }, `${entity} `, literal(key)), " "]);
  return h("article", { class: "card", key: name, "aria-label": `Event ${name}` },
    h("div", { class: "heading" },
      h("h2", null, `Event ${name}`),
      badge(SIGNS[state], capitalised(state)),
      actions(replayButton(system, { id: name }, "Replay…"), discardEventsButton(system, name)),
    ),
    problems.map((problem) => reason(problem, "failed", problem.entity)),
    facts({ Received: age(receivedAt), Request: request && literal(request), Gave: keys.length > 0 && gave }),
    jsonBlock("Event", event, false),
    jsonBlock("Headers", headers, false),
  );
}
