// All runs, newest first.

import { h } from "../elements/dom.js";
import { capitalised } from "../elements/format.js";
import { actions, age, badge, empty, heading, literal, nothing, pager, table, tabs } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { bar } from "../runs/chart.js";
import { isOpen, kindOf, stateOf, summary, took } from "../runs/outcomes.js";
import { get, items } from "../service/api.js";

const PAGE = 25;
const ROUTINE = "Automatic runs of a few records that had no problem";
const STATES = ["queued", "running", "succeeded", "partial", "failed", "cancelled"];
const KINDS = ["integrate", "reconcile", "revert", "replay", "clone"];
const MOST_ENTITIES = 4;

/** The entities with the most changes come first. */
function entitiesOf(run) {
  const changes = ({ counts }) => counts.total - counts.unchanged;
  const names = run.entities.toSorted((first, second) => changes(second) - changes(first)).map(({ entity }) => entity);
  const more = names.length > MOST_ENTITIES ? ` and ${names.length - MOST_ENTITIES} more` : "";
  return names.length ? h("span", { title: names.join(", ") }, names.slice(0, MOST_ENTITIES).join(", ") + more) : nothing;
}

const COLUMNS = [
  { name: "Run", class: "unbroken", show: (run) => h("a", { href: to.run(run.id) }, `${kindOf(run)} `, literal(run.id.slice(-8))) },
  { name: "System", class: "half unbroken", show: (run) => run.system },
  { name: "State", class: "half unbroken", show: (run) => [badge(stateOf(run)), run.reverted_by && [" ", h("a", { href: to.run(run.reverted_by) }, "reverted")]] },
  { name: "Entities", class: "unbroken", show: entitiesOf },
  { name: "Outcome", class: "wide", show: (run) => [run.counts.total > 0 && bar(run.counts), summary(run)] },
  { name: "Requested", class: "number half", show: (run) => age(run.created_at) },
  { name: "Took", class: "number half", show: (run) => took(run) ?? nothing },
];

export const title = ({ system }) => (system ? `Runs of ${system}` : "Runs");
export const isLive = ({ page }) => page.items.some(isOpen);

export async function load({ system, state, kind, routine, cursor }) {
  const [page, systems] = await Promise.all([get(["runs"], { system, state, kind, routine, cursor, limit: PAGE }), items(["systems"])]);
  return { page, systems: systems.map((view) => view.system) };
}

export function draw({ page, systems }, params) {
  const { system, state, kind, routine } = params;
  const here = (query) => to.runs({ system, state, kind, routine, ...query });
  const filter = (name, label, choices) =>
    tabs(capitalised(label), [[`All ${label}`, undefined], ...choices], params[name], (value) => here({ [name]: value }));
  const named = (values) => values.map((value) => [capitalised(value), value]);
  const names = [...new Set([...systems, system].filter(Boolean))];
  const advice = h("p", null, "A run delivers a system’s buffered records. Start one from the ", h("a", { href: to.overview() }, "overview"), ".");
  const none = state || kind || routine || params.cursor ? empty("No such runs.") : empty("No runs yet.", advice);
  return [
    heading(title(params), actions(h("a", { href: here({ routine: routine ? null : false }), title: ROUTINE }, `${routine ? "Show" : "Hide"} routine runs`))),
    names.length > 1 && filter("system", "systems", names.map((name) => [name, name])),
    filter("state", "states", named(STATES)),
    filter("kind", "kinds", named(KINDS)),
    h("div", { class: "card" }, page.items.length ? table("Runs", COLUMNS, page.items, (run) => run.id) : none),
    pager(here, params, page.next_cursor, ["Newest runs", "Newer runs", "Older runs"]),
  ];
}
