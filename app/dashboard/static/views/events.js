// The events of one system that could not be mapped.

import { discardEventsButton, replayButton } from "../actions.js";
import { get, items, Refused } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { stringify } from "../json.js";
import { actions, age, empty, facts, heading, jsonBlock, literal, pager } from "../parts.js";
import { to } from "../routes.js";

const PAGE = 25;
const MEANING = "An event that no mapping can read is kept here, and nothing of it is stored as a record. Correct the configuration, and replay it.";

export const title = ({ system }) => `Rejected events of ${system}`;

export async function load({ system, cursor }) {
  const view = (await items(["systems"])).find((one) => one.system === system);
  if (!view) throw new Refused(404, `There is no system ${system}.`);
  return { count: view.rejected_events, page: await get(["systems", system, "events"], { cursor, limit: PAGE }) };
}

export function draw({ count, page }, params) {
  const { system, cursor } = params;
  return [
    heading(title({ system }),
      h("span", { class: "muted" }, counted(count, "event")),
      count > 0 && actions(replayButton(system), discardEventsButton(system, null, count)),
    ),
    page.items.length
      ? [h("p", { class: "muted" }, MEANING), page.items.map((event) => eventCard(system, event))]
      : h("div", { class: "card" }, empty(`No ${cursor ? "more " : ""}rejected events.`, MEANING)),
    pager((place) => to.events(system, place), params, page.next_cursor, ["Oldest events", "Older events", "Newer events"]),
  ];
}

function eventCard(system, { id, received_at: receivedAt, problems, headers, event }) {
  const name = stringify(id);
  return h("article", { class: "card", key: name, "aria-label": `Event ${name}` },
    h("div", { class: "heading" }, h("h2", null, `Event ${name}`), actions(replayButton(system, name), discardEventsButton(system, name))),
    problems.map(reason),
    facts({ Received: age(receivedAt) }),
    jsonBlock("Event", event, false),
    jsonBlock("Headers", headers, false),
  );
}

function reason({ entity, code, field, detail }) {
  return h("div", { class: "reason failed" },
    h("p", null, detail),
    h("p", { class: "muted" }, literal(code), entity && [" for ", literal(entity)], field !== null && [" in the field ", literal(field)]),
  );
}
