// One run: progress by entity, problems by cause, and a dry run's payloads.

import { cancelButton, consentButton, downloadButton, repairButton, retryButton, revertButton, runButton } from "../actions.js";
import { get, items } from "../api.js";
import { bar, legend } from "../chart.js";
import { secondsBetween } from "../clock.js";
import { h } from "../dom.js";
import { capitalised, counted, duration, number, rate } from "../format.js";
import { stringify } from "../json.js";
import { isOpen, kindOf, onlyCompares, outcomes, pace, stateOf, summary, writes } from "../outcomes.js";
import { actions, age, badge, empty, facts, figures, heading, jsonBlock, literal, nothing, pager, table } from "../parts.js";
import { to } from "../routes.js";
import { matchedBy } from "../timeline.js";

const FORESEEN = { matched: "would take a row that is already in Meadow", not_matched: "would match no row, and get a new one" };
const RECORDS = 25;
const WRITE_OUTCOMES = ["created", "updated", "deleted"];

const hasWritten = (run) => writes(run) && WRITE_OUTCOMES.some((outcome) => run.counts[outcome]);

export const title = ({ id }) => `Run ${id.slice(-8)}`;
export const isLive = ({ run }) => isOpen(run);

export async function load({ id, outcome, cursor }) {
  // The run first: once it is seen to have ended, what follows is final too.
  const run = await get(["runs", id]);
  const [groups, buffers] = await Promise.all([items(["runs", id, "problem-groups"]), items(["systems", run.system, "entities"])]);
  const written = writes(run) && (await get(["runs", id, "records"], { outcome, cursor, limit: RECORDS }));
  return { run, groups, buffers, written };
}

export function draw({ run, groups, buffers, written }, params) {
  const took = run.started_at && duration(secondsBetween(run.started_at, run.finished_at));
  const meaning = meaningOf(run);
  const [matches, faults] = [true, false].map((wanted) => groups.filter(({ code }) => Object.hasOwn(FORESEEN, code) === wanted));
  return [
    heading(`${kindOf(run)} of ${run.system}`, h("span", { role: "status" }, badge(stateOf(run))), actions(nextSteps(run, buffers))),
    h("section", { class: "card", "aria-label": "Summary" },
      run.error && h("div", { class: "reason failed" }, h("p", null, run.error)),
      meaning && h("p", null, meaning),
      run.counts.total > 0 && figures([{ name: "total", label: "total", count: run.counts.total }, ...outcomes(run)]),
      facts({ Requested: age(run.created_at), [isOpen(run) ? "Running for" : "Took"]: took, "Run ID": literal(run.id) }),
    ),
    run.entities.length > 0 && progress(run),
    matches.length > 0 && matchedRows(run, matches),
    (run.entities.length > 0 || faults.length > 0) && problems(run, faults, buffers),
    hasWritten(run) && records(run, written, params),
    samples(run),
  ];
}

function meaningOf(run) {
  if (run.state === "queued") return "Queued. It starts when a worker is free and the system’s earlier runs have ended.";
  if (stateOf(run) === "cancelling") return "Stopping after the requests in flight.";
  if (run.kind === "clone") return "A clone copies Meadow’s tables into another database. It never writes to Meadow.";
  if (onlyCompares(run)) {
    return `A reconcile compares Meadow with what was delivered${run.dry_run ? "" : ", and corrects the map"}. It never writes to Meadow.`;
  }
  if (run.kind !== "integrate" && !run.dry_run) {
    const what = run.kind === "revert" ? ["It undoes ", h("a", { href: to.run(run.request.run) }, "this run"), "."] : "It sends again what Meadow has lost or changed.";
    return [what, run.state !== "succeeded" && !isOpen(run) && " Some rows were left as they are; start it again once the cause is mended."];
  }
  if (run.state === "succeeded" && !run.counts.total) return "There was nothing to deliver. Failed records are only taken by a retry.";
  if (run.dry_run) return "Nothing is written to Meadow, the buffer or the map. These are the outcomes that a real run would have.";
  return {
    succeeded: "Every record is settled.",
    partial: "Some records failed or wait. They stay buffered, with the reasons below.",
    failed: "The run could not go on. What it had not delivered stays buffered.",
    cancelled: "The run was cancelled. What it had not delivered stays buffered.",
  }[run.state];
}

/** By what is buffered now, which may be less than the run left behind. */
function nextSteps(run, buffers) {
  if (isOpen(run)) return [cancelButton(run)];
  if (onlyCompares(run)) return [run.counts.failed > 0 && repairButton(run.system, run.request.entities ?? undefined)];
  const revert = hasWritten(run) && revertButton(run);
  if (run.kind !== "integrate") return [revert];
  const ours = buffers.filter(({ entity }) => !run.entities.length || run.entities.some((step) => step.entity === entity));
  const withFailures = ours.filter(({ failed }) => failed).map(({ entity }) => entity);
  return [
    ours.some(({ pending, waiting }) => pending + waiting) && runButton(run.system, run.dry_run ? ours.map(({ entity }) => entity) : undefined),
    withFailures.length > 0 && retryButton(run.system, withFailures),
    revert,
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
    { name: "Entity", show: ({ entity }) => (run.kind === "clone" ? entity : h("a", { href: to.records(run.system, entity) }, entity)) },
    { name: "Outcome", class: "wide", show: (step) => [meter(step), step.counts.total ? summary(run, step.counts) : "no records"] },
    { name: "Records", class: "number half", show: (step) => `${number(settled(step))} of ${number(step.counts.total)}` },
    { name: "Rate", class: "number", show: measure("perSecond", rate) },
    isOpen(run) && { name: "Time left", class: "number", show: measure("secondsLeft", duration) },
  ];
  return h("section", { class: "card", "aria-label": "Progress" },
    h("div", { class: "heading" }, h("h2", null, "Progress"), actions(legend(onlyCompares(run) ? { failed: "different" } : {}))),
    table("Progress by entity", columns.filter(Boolean), run.entities, ({ entity }) => entity),
  );
}

function matchedRows(run, groups) {
  const example = ({ key, detail }) => h("li", null, h("span", null, literal(key)), h("span", null, detail));
  return h("section", { class: "card", "aria-label": "Matches" },
    h("h2", null, "Matches"),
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
  return h("section", { class: "card", "aria-label": "Problems" },
    h("div", { class: "heading" }, h("h2", null, "Problems"), groups.length > 0 && actions(downloadButton(run))),
    groups.length
      ? groups.map((group) => problemGroup(run, group, buffers))
      : h("p", { class: "muted" }, isOpen(run) ? "None so far." : "No record had a problem."),
  );
}

function problemGroup(run, { entity, severity, code, field, count, examples }, buffers) {
  const isHeld = code === "deletes_held" && run.kind === "integrate" && buffers.some((buffer) => buffer.entity === entity && buffer.waiting);
  const keyLink = (key) => (run.kind === "clone" ? literal(key) : h("a", { href: to.record(run.system, entity, key) }, literal(key)));
  return h("div", { class: "group", key: JSON.stringify([entity, severity, code, field]) },
    h("div", { class: "heading" },
      badge(severity),
      h("h3", null, `${capitalised(code.replaceAll("_", " "))} in ${entity}`, field !== null && [", field ", literal(field)]),
      examples.some(({ key }) => key !== null) && h("span", { class: "muted" }, counted(count, "record")),
      isHeld && !isOpen(run) && actions(consentButton(run.system, entity)),
    ),
    h("ul", { class: "examples" },
      examples.map(({ key, detail }) => h("li", null, h("span", null, key === null ? nothing : keyLink(key)), h("span", null, detail))),
    ),
    count > examples.length && h("p", { class: "muted" },
      `And ${number(count - examples.length)} more. The CSV has ${severity === "error" ? "them all" : "up to 100 of this warning"}.`,
    ),
  );
}

function records(run, { items, next_cursor: next }, { outcome, cursor }) {
  const tab = (name, label) => h("a", { href: to.run(run.id, { outcome: name }), "aria-current": name === outcome && "page" }, label);
  const columns = [
    { name: "Record", show: ({ entity, key }) => h("a", { href: to.record(run.system, entity, key) }, `${entity} `, literal(key)) },
    { name: "Outcome", class: "half", show: (write) => [badge(write.outcome), write.warnings.length > 0 && [" ", badge("warning")], " ", matchedBy(write)] },
    { name: "ID", class: "number half", show: ({ id }) => stringify(id) },
    { name: "Columns", class: "wide", show: ({ sent }) => (sent ? Object.keys(sent).join(", ") : nothing) },
  ];
  return h("section", { class: "card", "aria-label": "Records" },
    h("div", { class: "heading" }, h("h2", null, "Records"), actions(downloadButton(run, "records", "Download records"))),
    h("nav", { class: "tabs", "aria-label": "Outcomes" },
      tab(undefined, "All"),
      WRITE_OUTCOMES.filter((name) => run.counts[name]).map((name) => tab(name, capitalised(name))),
    ),
    items.length
      ? table("Written records", columns, items, (write) => `${write.entity} ${write.key} ${write.at}`)
      : h("p", { class: "muted" }, "The history has none of them. It is kept for HistoryDays."),
    pager(cursor && to.run(run.id, { outcome }), next && to.run(run.id, { outcome, cursor: next }), ["First records", "More records"]),
  );
}

function samples(run) {
  const steps = run.entities.filter((step) => step.samples.length);
  return steps.length > 0 && h("section", { class: "card", "aria-label": "Sample payloads" },
    h("h2", null, "Sample payloads"),
    h("p", { class: "muted" }, "What would be sent to Meadow. “(new)” stands for the ID of a parent that the same run would create."),
    steps.map((step, index) => jsonBlock(`${step.entity}: ${counted(step.samples.length, "payload")}`, step.samples, index === 0)),
  );
}
