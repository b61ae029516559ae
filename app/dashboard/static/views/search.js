// Whether a record has arrived, and if not, why. `q` is a key, a GUID or an ID; `key` is only a key.

import { h } from "../elements/dom.js";
import { empty, heading, literal } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { recordCard } from "../records/record.js";
import { get, items } from "../service/api.js";
import { stringify } from "../service/json.js";
import { eventCard } from "./events.js";

const WRITES = 20;
const EVENTS = 5;

export const title = () => "Search";

export async function load({ key, q = key, system, entity }) {
  if (!q) return { records: [], rejected: [] };
  const systems = (await items(["systems"])).filter((view) => [undefined, view.system].includes(system));
  const inEach = async (views, list, query) =>
    (await Promise.all(views.map(async (view) => (await items(["systems", view.system, list], query)).map((found) => ({ system: view.system, found }))))).flat();
  const [results, rejected] = await Promise.all([
    inEach(systems, "search", { q, entity }),
    inEach(key === undefined ? systems.filter((view) => view.rejected_events > 0) : [], "events", { text: q.trim(), order: "newest", limit: EVENTS }),
  ]);
  const wanted = results.filter(({ found }) => key === undefined || found.key === key);
  const historyOf = ({ system, found }) => get(["systems", system, "entities", found.entity, "history"], { key: found.key, limit: WRITES });
  return { rejected, records: await Promise.all(wanted.map(async (result) => ({ ...result, history: await historyOf(result) }))) };
}

export function draw({ records, rejected }, { key, q = key, system, entity }) {
  if (!q) {
    return [heading("Search"), h("div", { class: "card" }, empty("Did it arrive?", "Type a record’s key, or its row’s GUID or ID, in the box above."))];
  }
  const scope = [entity, system].filter(Boolean).join(" in ");
  const widen = scope && h("span", { class: "muted" }, `${scope} · `, h("a", { href: to.search({ q }) }, "Search everywhere"));
  const allOf = (name) => [" ", h("a", { href: to.events(name, { text: q.trim() }) }, `All of ${name}`)];
  return [
    heading(["Search for ", literal(q)], widen || null),
    records.length
      ? records.map(({ system, found, history }) => recordCard(system, found, { open: true, history, note: matchedBy(found, q.trim()) }))
      : h("div", { class: "card" }, notFound(entity)),
    rejected.length > 0 && h("p", null, "The newest rejected events that hold this text:", [...new Set(rejected.map((event) => event.system))].map(allOf)),
    rejected.map(({ system, found }) => eventCard(system, found)),
  ];
}

function matchedBy(found, text) {
  if (found.key === text) return null;
  if (found.guid === text) return "Found by its GUID";
  return stringify(found.id) === text ? "Found by its ID" : "Found by another spelling of its key";
}

function notFound(entity) {
  return empty(
    `No such ${entity ?? "record"} is buffered or mapped.`,
    "It was never posted, was refused when it was posted, or was discarded. Once it is posted, it shows here.",
    "Search matches a whole key, GUID or ID, with its case. A composite key is JSON, such as {\"id\":1234,\"line\":2}.",
  );
}
