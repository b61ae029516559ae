// All runs, newest first.

import { get } from "../api.js";
import { bar } from "../chart.js";
import { secondsBetween } from "../clock.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { isOpen, kindOf, stateOf, summary } from "../outcomes.js";
import { age, badge, empty, heading, literal, nothing, pager, table } from "../parts.js";
import { to } from "../routes.js";

const PAGE = 25;

const COLUMNS = [
  { name: "Run", show: (run) => h("a", { href: to.run(run.id) }, `${kindOf(run)} `, literal(run.id.slice(-8))) },
  { name: "System", class: "half", show: (run) => run.system },
  { name: "State", class: "half", show: (run) => badge(stateOf(run)) },
  { name: "Outcome", class: "wide", show: (run) => [run.counts.total > 0 && bar(run.counts), summary(run)] },
  { name: "Requested", class: "number half", show: (run) => age(run.created_at) },
  { name: "Took", class: "number half", show: (run) => (run.started_at ? duration(secondsBetween(run.started_at, run.finished_at)) : nothing) },
];

export const title = ({ system }) => (system ? `Runs of ${system}` : "Runs");
export const load = ({ system, cursor }) => get(["runs"], { system, cursor, limit: PAGE });
export const isLive = (page) => page.items.some(isOpen);

export function draw({ items, next_cursor }, { system, cursor }) {
  const advice = h("p", null, "A run delivers a system’s buffered records. Start one from the ", h("a", { href: to.overview() }, "overview"), ".");
  return [
    heading(title({ system })),
    h("div", { class: "card" }, items.length ? table("Runs", COLUMNS, items, (run) => run.id) : empty("No runs yet.", advice)),
    pager(cursor && to.runs({ system }), next_cursor && to.runs({ system, cursor: next_cursor }), ["Newest runs", "Older runs"]),
  ];
}
