// One run: progress by entity, problems by cause, and a dry run's payloads.

import { allowButton, cancelButton, downloadButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { capitalised, counted, duration, number, rate } from "../elements/format.js";
import { actions, age, badge, card, facts, figures, heading, jsonBlock, literal, nothing, pager, table, tabs } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { refusedRows } from "../importing/rows.js";
import { causeName } from "../records/causes.js";
import { downloadToMendButton } from "../records/mending.js";
import { changes, matchedBy, whose, withKept } from "../records/timeline.js";
import { bar, legend } from "../runs/chart.js";
import { delivers, hasEntities, hasWritten, isOpen, kindOf, onlyCompares, outcomes, pace, REASONS_TO_WAIT, stateOf, summary, took, WRITE_OUTCOMES, writes } from "../runs/outcomes.js";
import { get, items } from "../service/api.js";
import { stringify } from "../service/json.js";
import { consequencesOf, meaningOf, nextSteps, troubleOf } from "./run-standing.js";

const FORESEEN = { matched: "would take a row that is already in Meadow", not_matched: "would match no row, and get a new one" };
const RECORDS = 25;

export const title = ({ id }) => `Run ${id.slice(-8)}`;
export const isLive = ({ run }) => isOpen(run);

export async function load({ id, outcome, cursor }) {
  // The run is read first, since once it is seen to have ended, what follows is final too.
  const run = await get(["runs", id]);
  const system = (await items(["systems"])).find((view) => view.system === run.system);
  const [groups, buffers, queued, written] = await Promise.all([
    items(["runs", run.id, "problem-groups"]).then((found) => (system ? withKept(run.system, found) : found)),
    system ? items(["systems", run.system, "entities"]) : [],
    run.cancel_requested ? items(["runs"], { system: run.system, state: "queued" }) : [],
    writes(run) && get(["runs", run.id, "records"], { outcome, cursor, limit: RECORDS }),
  ]);
  return { run, system, groups, buffers, queued, written };
}

export function draw({ run, system, groups, buffers, queued, written }, params) {
  const meaning = meaningOf(run);
  const [matches, faults] = [true, false].map((wanted) => groups.filter(({ code }) => Object.hasOwn(FORESEEN, code) === wanted));
  return [
    // Cancel stands alone, so that no other button takes its place when the run ends.
    heading(`${kindOf(run)} of ${run.system}`, h("span", { role: "status" }, badge(stateOf(run))), run.reverted_by && badge("warning", "Reverted"), actions(isOpen(run) && cancelButton(run))),
    h("section", { class: "card", "aria-label": "Summary" },
      run.error && h("div", { class: "reason failed" }, h("p", null, run.error)),
      meaning && h("p", null, meaning),
      troubleOf(run),
      consequencesOf(run, system, queued),
      run.counts.total > 0 && figures([{ name: "total", label: "total", count: run.counts.total }, ...outcomes(run)]),
      facts({ Requested: age(run.created_at), "Started by": run.actor && literal(run.actor), "Between the pages of": run.passes && h("a", { href: to.run(run.passes) }, literal(run.passes.slice(-8))), [isOpen(run) ? "Running for" : "Took"]: took(run), "Only the key": run.request.key && literal(run.request.key), "Only the cause": run.request.code && causeName(run.request), Allowed: run.request.allow.length > 0 && literal(run.request.allow.join(", ")), "Run ID": literal(run.id) }),
      actions(system && nextSteps(run, buffers, groups)),
    ),
    refusedRows(run, to.importing()),
    run.entities.length > 0 && progress(run),
    matches.length > 0 && matchedRows(run, matches),
    (run.entities.length > 0 || faults.length > 0) && problems(run, faults, buffers),
    written && (hasWritten(run) || written.items.length > 0) && records(run, written, params),
    samples(run),
  ];
}

function progress(run) {
  const settled = ({ counts }) => counts.total - counts.remaining;
  const meter = (step) =>
    h("div", { role: "progressbar", "aria-label": step.entity, "aria-valuemax": step.counts.total, "aria-valuenow": settled(step) }, bar(step.counts));
  const measure = (name, show) => (step) => {
    const value = pace(run, step)[name];
    return value === null ? nothing : show(value);
  };
  const columns = [
    { name: "Entity", show: ({ entity }) => (!hasEntities(run) ? entity : h("a", { href: to.records(run.system, entity) }, entity)) },
    { name: "Outcome", class: "wide", show: (step) => [meter(step), step.counts.total ? summary(run, step.counts) : "no records"] },
    { name: "Records", class: "number half", show: (step) => `${number(settled(step))} of ${number(step.counts.total)}` },
    { name: "Rate", class: "number", show: measure("perSecond", rate) },
    isOpen(run) && { name: "Time left", class: "number", show: measure("secondsLeft", duration) },
  ];
  return card("Progress", actions(legend(onlyCompares(run) ? { failed: "different" } : {})),
    table("Progress by entity", columns.filter(Boolean), run.entities, ({ entity }) => entity),
  );
}

function matchedRows(run, groups) {
  const example = ({ key, detail }) => h("li", null, h("span", null, literal(key)), h("span", null, detail));
  return card("Matches", null,
    groups.map(({ entity, code, count, examples }) =>
      h("div", { class: "group", key: `${entity} ${code}` },
        h("div", { class: "heading" },
          h("h3", null, `${entity}: ${counted(count, "record")} ${FORESEEN[code]}`),
          actions(downloadButton(run, "problems", "Download list", { entity, code })),
        ),
        h("ul", { class: "examples" }, examples.map(example)),
      ),
    ),
  );
}

function problems(run, groups, buffers) {
  return card("Problems", groups.length > 0 && actions(downloadButton(run)),
    groups.length
      ? groups.map((group) => problemGroup(run, group, buffers))
      : h("p", { class: "muted" }, noProblems(run)),
  );
}

function noProblems(run) {
  const { total, remaining } = run.counts;
  if (isOpen(run)) return "None so far.";
  if (!remaining) return "No record had a problem.";
  return `${total > remaining ? `None among the ${counted(total - remaining, "record")} that it got to. ` : ""}It did not get to ${counted(remaining, "record")}.`;
}

function problemGroup(run, group, buffers) {
  const { entity, severity, code, field, count, examples, is_held: isHeld } = group;
  const isUndelivered = severity === "error" || isHeld || (run.counts.waiting > 0 && REASONS_TO_WAIT.includes(code));
  const buffer = delivers(run) && !isOpen(run) && buffers.find((view) => view.entity === entity && view.waiting + view.failed);
  const inBuffer = to.records(run.system, entity, code === "still_waiting" ? { state: "waiting" } : { code, field });
  const keyLink = (key) => (run.kind === "clone" ? literal(key) : h("a", { href: run.kind === "replay" ? to.events(run.system, { id: key }) : to.record(run.system, entity, key) }, literal(key)));
  return h("div", { class: "group", key: JSON.stringify([entity, severity, code, field]) },
    h("div", { class: "heading" },
      isHeld ? badge("warning", "Held") : badge(severity),
      h("h3", null, causeName(group, entity)),
      examples.some(({ key }) => key !== null) && h("span", { class: "muted" }, counted(count, "record")),
      actions(buffer && (isUndelivered || code === "still_waiting") && h("a", { href: inBuffer }, "Show in the buffer"), buffer && isUndelivered && !isHeld && downloadToMendButton(run.system, buffer, { code, field: field ?? "" }), isHeld && buffer?.held > 0 && allowButton(run.system, buffer, group)),
    ),
    h("ul", { class: "examples" },
      examples.map(({ key, detail }) => h("li", null, h("span", null, key === null ? nothing : [keyLink(key), whose(group.kept?.[key])]), h("span", null, detail))),
    ),
    count > examples.length && h("p", { class: "muted" },
      `And ${number(count - examples.length)} more. The CSV has ${isUndelivered ? "all that are not delivered" : "up to 100 of this warning"}.`,
    ),
  );
}

function records(run, { items, next_cursor: next }, params) {
  const { outcome } = params;
  const choices = WRITE_OUTCOMES.filter((name) => run.counts[name]).map((name) => [capitalised(name), name]);
  const columns = [
    { name: "Record", show: ({ entity, key }) => h("a", { href: to.record(run.system, entity, key) }, `${entity} `, literal(key)) },
    { name: "Outcome", class: "half", show: (write) => [badge(write.outcome), write.warnings.length > 0 && [" ", badge("warning")], " ", matchedBy(write)] },
    { name: "ID", class: "number half", show: ({ id }) => stringify(id) },
    { name: "Before → after", class: "wide", show: changes },
  ];
  return card("Records", actions(downloadButton(run, "records", "Download records")),
    tabs("Outcomes", [["All", undefined], ...choices], outcome, (name) => to.run(run.id, { outcome: name })),
    items.length
      ? table("Written records", columns, items, (write) => `${write.entity} ${write.key} ${write.at}`)
      : h("p", { class: "muted" }, "The history has none of them. It is kept for HistoryDays."),
    pager((place) => to.run(run.id, { outcome, ...place }), params, next, ["First records", "Previous records", "More records"]),
  );
}

function samples(run) {
  const steps = run.entities.filter((step) => step.samples.length);
  return steps.length > 0 && card("Sample payloads", null,
    h("p", { class: "muted" }, "What would be sent to Meadow. “(new)” stands for the ID of a parent that the same run would create."),
    steps.map((step, index) => jsonBlock(`${step.entity}: ${counted(step.samples.length, "payload")}`, step.samples, index === 0)),
  );
}
