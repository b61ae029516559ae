// What each button does.

import { button } from "./elements/button.js";
import { save } from "./elements/downloads.js";
import { counted, inWords, shareOfRows } from "./elements/format.js";
import { confirmed } from "./frame/confirmation.js";
import { announce } from "./frame/notices.js";
import { go, to } from "./frame/routes.js";
import { isOpen, summary } from "./runs/outcomes.js";
import { file, get, items, post, remove } from "./service/api.js";
import { session } from "./service/session.js";

const DRY_EVENTS = 1000;

export function runButton(system, entities) {
  const title = "Deliver the pending and waiting records";
  return button("ingest", "Run", { title, class: "solid" }, () => open(system, { entities, retry_failed: false }));
}

export function dryRunButton(system, entities, retry_failed = false) {
  const title = `Show what ${retry_failed ? "Retry" : "Run"} would do, and change nothing`;
  return button("ingest", "Dry run", { title }, () => open(system, { entities, retry_failed, dry_run: true }));
}

export function retryButton(system, entities) {
  const title = "Deliver the failed records too";
  return button("ingest", "Retry failed", { title }, () => open(system, { entities, retry_failed: true }));
}

export function reconcileButton(system, entities) {
  const title = "Check the GUID map against Meadow and correct the map; Meadow is not written to";
  return button("ingest", "Reconcile", { title }, () => open(system, { entities, kind: "reconcile" }));
}

export function repairButton(system, entities) {
  const title = "Send again what Meadow has lost or changed";
  const consequence = "Lost rows return, edits made in Meadow to the columns that we write are overwritten, and rows that we deleted are deleted again.";
  return button("ingest", "Repair…", { title }, () =>
    afterDryRun(system, { entities, kind: "reconcile", repair: true }, `Repair every ${entities ? entities.join(" and ") : "record"} of ${system}?`, consequence, "Repair"),
  );
}

export function revertButton(run) {
  const isRevert = run.kind === "revert";
  const title = "Undo this run’s writes in Meadow";
  const consequence = isRevert
    ? "The values of the run that it has undone come back."
    : "Old values and deleted rows return, the rows that the run created are deleted, and the records that it left buffered are withdrawn. What has changed since is left alone.";
  return button("admin", isRevert ? "Undo this revert…" : "Revert…", { title, class: isRevert ? "" : "danger" }, () =>
    afterDryRun(run.system, { kind: "revert", run: run.id }, isRevert ? "Undo this revert?" : "Revert this run?", consequence, "Revert"),
  );
}

/** This starts the same revert again. What it has undone already stays so. */
export function forceRestButton(run) {
  const consequence = "Later writes and edits made in Meadow are overwritten in the columns that the run wrote, and its new rows are deleted even if others link to them.";
  return button("admin", "Force the rest…", { class: "danger solid" }, () =>
    afterDryRun(run.system, { ...run.request, force: true }, "Revert what has changed since, too?", consequence, "Force"),
  );
}

export function allowRestButton(run) {
  return button("admin", "Allow the deletes…", { class: "danger solid" }, () =>
    afterDryRun(run.system, { ...run.request, allow_deletes: true }, "Delete the rows that the run created?", "They are more than MaxDeleteFraction allows.", "Delete the rows"),
  );
}

/** This starts the run's own request for real. Whatever needed consent asks again. */
export function repeatButton(run) {
  const request = { ...run.request, dry_run: false, retry_waiting: true };
  const title = run.dry_run ? "Do for real what this dry run shows" : "Start the same run again";
  return button(run.kind === "revert" ? "admin" : "ingest", "Run", { title, class: "solid" }, async () => {
    const allowed = [...request.allow, ...(request.allow_deletes ? ["deletes"] : [])].map(inWords).join(", ");
    const shown = run.dry_run ? `The dry run shows: ${summary(run)}.` : "It goes on with what is left.";
    if (run.kind !== "integrate" && !(await confirmed("Do this for real?", shown, "Run"))) return;
    if (allowed && !(await confirmed(`Allow ${allowed}?`, "This run has that consent, also for records that were posted since.", "Allow"))) return;
    await open(run.system, request);
  });
}

/** The page stays on its view, where the record can be seen to land. No other failed or waiting record goes along. */
export function deliverButton(system, { entity, key, state, problem }) {
  const title = `Start a run over ${entity} and the entities that it refers to`;
  return button("ingest", state === "pending" ? "Run" : "Retry", { title, class: "solid" }, async () => {
    const view = (await items(["systems", system, "entities"])).find((known) => known.entity === entity) ?? { entity, ancestors: [] };
    announce({ run: await start(system, { ...requestFor(view, { state, ...problem }), ...(problem && { key }) }) });
  });
}

export function retryGroupButton(system, view, group) {
  const title = `Try these ${counted(group.count, "record")} again, and no others that failed`;
  return button("ingest", "Retry group", { title, class: "solid" }, async () => announce({ run: await start(system, requestFor(view, group)) }));
}

/** The question tells what the buffer holds now, which may differ from what the view shows. */
export function allowButton(system, view, { code, field }) {
  return button("ingest", "Allow…", { class: "danger" }, async () => {
    const cause = { code, field: field ?? "" };
    const groups = (await items(["systems", system, "entities", view.entity, "problem-groups"], cause)).filter(({ held }) => held);
    if (!groups.length) return announce({ text: "Nothing is held for this cause any more." });
    const [count, deletes] = ["held", "deletes"].map((name) => groups.reduce((sum, group) => sum + group[name], 0));
    const question = deletes === count ? `Delete ${shareOfRows(count, view.mapped, view.entity)} from Meadow?` : `Write ${counted(count, `held ${view.entity} record`)} to Meadow?`;
    const consequence = `This starts a real run over ${view.entity} that allows ${inWords(code)}, also for its pending records and any that arrive before it starts.`;
    if (await confirmed(question, consequence, deletes === count ? "Delete the rows" : "Write the records")) {
      await open(system, { entities: [view.entity], retry_failed: false, allow: [code], ...(!deletes && cause) }); // New keys may be held with the deletes.
    }
  });
}

export function cancelButton(run) {
  const title = "Stop between batches; the rest stays buffered";
  return !run.cancel_requested && button("admin", "Cancel run", { title, class: "danger" }, () => post(["runs", run.id, "cancel"]));
}

/** The state goes along, so that a record which was corrected while the question stood is kept. */
export function discardButton(system, { entity, key, state }) {
  return button("admin", "Discard…", { class: "danger" }, () =>
    discard(system, entity, { key, state }, `Discard the ${state} ${entity} “${key}”?`),
  );
}

/** A discard takes what its question has counted, and nothing that is posted while that stands. */
export function discardAllButton(system, entity, state, groups) {
  const count = groups.reduce((sum, group) => sum + group.count, 0);
  return button("admin", `Discard all ${state}…`, { class: "danger" }, () =>
    discard(system, entity, { state, up_to: Math.max(0, ...groups.map((group) => group.up_to)) }, `Discard every ${state} ${entity} (now ${counted(count, "record")})?`),
  );
}

export function discardGroupButton(system, { entity, state, code, field, count, up_to }) {
  const cause = [inWords(code), field].filter(Boolean).join(", field ");
  return button("admin", "Discard group…", { class: "danger" }, () =>
    discard(system, entity, { state, code, field: field ?? "", up_to }, `Discard ${counted(count, `${state} ${entity} record`)} (${cause})?`),
  );
}

/** `selection` has the filters of the events. */
export function replayButton(system, selection, label) {
  const title = "Map again with today’s configuration; the next run delivers the records";
  const path = ["systems", system, "events", "replay"];
  const outcome = ({ accepted, stale, ignored, rejected }) =>
    [
      `${counted(accepted, "record")} buffered`,
      stale > 0 && `${counted(stale, "record")} stale`,
      ignored > 0 && `${counted(ignored, "event")} wanted by no mapping`,
      rejected.length > 0 && `rejected: ${rejected[0].detail}`,
    ].filter(Boolean).join("; ");
  return button("ingest", label, { title, class: "solid" }, async () => {
    const dry = await post(path, {}, { ...selection, dry_run: true });
    const tried = dry.events > DRY_EVENTS ? `A dry run of the first ${counted(DRY_EVENTS, "event")}` : "A dry run";
    if (!(await confirmed(`Replay ${counted(dry.events, "event")}?`, `${tried}: ${summary(dry.run)}. ${outcome(dry)}`, "Replay"))) return;
    const done = await post(path, {}, selection);
    if (done.replay) go(to.run(done.replay.id));
    else announce({ text: `Replayed: ${outcome(done)}` });
  });
}

export function discardEventsButton(system, id, count) {
  return button("admin", id ? "Discard…" : "Discard all…", { class: "danger" }, async () => {
    const [newest] = id ? [] : await items(["systems", system, "events"], { order: "newest", limit: 1 });
    const question = id ? `Discard event ${id}?` : `Discard every rejected event of ${system} (now ${counted(count, "event")})?`;
    if (await confirmed(question, "Its sender was told that it arrived, and will not send it again by itself.", "Discard")) {
      const { discarded } = await remove(["systems", system, "events"], { id, up_to: newest?.id });
      announce({ text: `Discarded ${counted(discarded, "event")}.` });
    }
  });
}

export function downloadButton(run, list = "problems", label = "Download CSV", filters = {}) {
  return button("read", label, {}, () => download(["runs", run.id, list], filters, `${list}-${run.id}`));
}

export function exportButton(system, entity, filters, label = "Export") {
  const name = [entity, ...Object.values(filters)].filter(Boolean).join("-");
  return button("read", label, { title: "As CSV" }, () => download(["systems", system, "entities", entity, "records"], filters, name));
}

/** A plain link could not send the key. */
async function download(path, filters, name) {
  save(`${name}.csv`, await file(path, { ...filters, format: "csv", spreadsheet: true }));
}

/** Pending parents go along, or the records would only wait for them. */
function requestFor({ entity, ancestors }, { state, code, field }) {
  return { entities: [entity, ...ancestors], retry_failed: state === "failed", ...(code && { code, field: field ?? "" }) };
}

const start = (system, request) => post(["systems", system, "runs"], request);

async function open(system, request) {
  go(to.run((await start(system, request)).id));
}

/** The question has the counts of a dry run. Someone who leaves the view meanwhile is not asked. */
async function afterDryRun(system, request, question, consequence, verb) {
  const view = location.hash;
  const isWatched = () => location.hash === view && !session.needsKey;
  let run = await start(system, { ...request, dry_run: true });
  while (isOpen(run) && isWatched()) {
    announce({ run });
    run = await get(["runs", run.id], { wait: 5 });
  }
  if (!isWatched()) return;
  announce({ run });
  if (!["succeeded", "partial"].includes(run.state)) return;
  const advice = run.kind === "revert" && run.counts.failed > 0 ? " If later runs have built on it, go back and revert those first." : "";
  if (await confirmed(question, `A dry run shows: ${summary(run)}.${advice} ${consequence}`, verb)) await open(system, request);
}

async function discard(system, entity, which, question) {
  const consequence = "What is discarded is never delivered, unless it is posted again. Meadow is left alone.";
  if (await confirmed(question, consequence, "Discard")) {
    const { discarded, in_flight } = await remove(["systems", system, "entities", entity, "records"], which);
    const sent = in_flight ? ` ${counted(in_flight, "record")} had been sent already, and may still land.` : "";
    announce({ text: discarded || in_flight ? `Discarded ${counted(discarded, "record")}.${sent}` : `Nothing was discarded: it is no longer ${which.state}.` });
  }
}
