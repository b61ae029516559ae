// The buttons. Each is absent for a key whose role may not press it.

import { file, get, post, remove, Unreachable } from "./api.js";
import { confirmed } from "./confirmation.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { announce } from "./notices.js";
import { isOpen, summary } from "./outcomes.js";
import { go, to } from "./routes.js";
import { may } from "./session.js";
import { reload } from "./signals.js";

const DOWNLOAD_GRACE_MS = 60_000;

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
  const title = "Undo this run’s writes in Meadow";
  const consequence = "Old values and deleted rows return, and the rows that the run created are deleted. A row that has changed since is left alone.";
  return button("admin", "Revert…", { title, class: "danger" }, () =>
    afterDryRun(run.system, { kind: "revert", run: run.id }, "Revert this run?", consequence, "Revert"),
  );
}

/** Stays on the view, where the record can be seen to land. A parent that has been posted since goes along. */
export function deliverButton(system, { entity, state, problem }) {
  const entities = [...new Set([entity, [system, ""].includes(problem?.parent?.system) ? problem.parent.entity : entity])];
  const title = `Start a run over ${entities.join(" and ")}`;
  return button("ingest", state === "pending" ? "Run" : "Retry", { title, class: "solid" }, async () =>
    announce({ run: await start(system, { entities, retry_failed: state !== "pending" }) }),
  );
}

export function consentButton(system, entity) {
  return button("ingest", "Allow deletes…", { class: "danger" }, async () => {
    const consequence = `This starts a real run that sends every delete buffered for ${entity} in ${system}, however many there are by then, along with its other pending records.`;
    if (await confirmed(`Delete these ${entity} rows from Meadow?`, consequence, "Delete the rows")) {
      await open(system, { entities: [entity], retry_failed: false, allow_deletes: true });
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

export function discardAllButton(system, entity, state, count) {
  return button("admin", `Discard all ${state}…`, { class: "danger" }, () =>
    discard(system, entity, { state }, `Discard every ${state} ${entity} (now ${counted(count, "record")})?`),
  );
}

/** Without an `id`, all of the system's rejected events. */
export function replayButton(system, id) {
  const title = "Map again with today’s configuration; the next run delivers the records";
  return button("ingest", id ? "Replay" : "Replay all", { title, class: "solid" }, async () => {
    const { accepted, stale, ignored, rejected } = await post(["systems", system, "events", "replay"], {}, { id });
    const parts = [
      `${counted(accepted, "record")} buffered`,
      stale > 0 && `${counted(stale, "record")} stale`,
      ignored > 0 && `${counted(ignored, "event")} wanted by no mapping`,
      rejected.length > 0 && `still rejected: ${rejected[0].detail}`,
    ];
    announce({ text: `Replayed: ${parts.filter(Boolean).join("; ")}` });
  });
}

export function discardEventsButton(system, id, count) {
  return button("admin", id ? "Discard…" : "Discard all…", { class: "danger" }, async () => {
    const question = id ? `Discard event ${id}?` : `Discard every rejected event of ${system} (now ${counted(count, "event")})?`;
    if (await confirmed(question, "Its sender was told that it arrived, and will not send it again by itself.", "Discard")) {
      const { discarded } = await remove(["systems", system, "events"], { id });
      announce({ text: `Discarded ${counted(discarded, "event")}.` });
    }
  });
}

/** A plain link could not send the key. */
export function downloadButton(run, list = "problems", label = "Download CSV", filters = {}) {
  return button("read", label, {}, async () => {
    const href = URL.createObjectURL(await file(["runs", run.id, list], { ...filters, format: "csv" }));
    Object.assign(document.createElement("a"), { href, download: `${list}-${run.id}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
  });
}

const start = (system, request) => post(["systems", system, "runs"], request);

async function open(system, request) {
  go(to.run((await start(system, request)).id));
}

/** Asks with the counts of a dry run. Someone who leaves the view meanwhile is not asked. */
async function afterDryRun(system, request, question, consequence, verb) {
  const view = location.hash;
  let run = await start(system, { ...request, dry_run: true });
  while (isOpen(run) && location.hash === view) {
    announce({ run });
    run = await get(["runs", run.id], { wait: 5 });
  }
  if (location.hash !== view) return;
  announce({ run });
  if (!["succeeded", "partial"].includes(run.state)) return;
  if (await confirmed(question, `A dry run expects: ${summary(run)}. ${consequence}`, verb)) await open(system, request);
}

async function discard(system, entity, which, question) {
  const consequence = "What is discarded is never delivered, unless it is posted again. Meadow is left alone.";
  if (await confirmed(question, consequence, "Discard")) {
    const { discarded, in_flight } = await remove(["systems", system, "entities", entity, "records"], which);
    const sent = in_flight ? ` ${counted(in_flight, "record")} had been sent already, and may still land.` : "";
    announce({ text: discarded || in_flight ? `Discarded ${counted(discarded, "record")}.${sent}` : `Nothing was discarded: it is no longer ${which.state}.` });
  }
}

function button(role, label, props, act) {
  // Not `disabled`, which would drop the keyboard's focus.
  async function onclick({ currentTarget: pressed }) {
    if (pressed.ariaDisabled) return;
    pressed.ariaDisabled = "true";
    try {
      await act();
    } catch (error) {
      const outcome = error instanceof Unreachable ? "got no reply from the service, and may or may not have happened." : `failed. ${error.message}`;
      announce({ failure: `“${label}” ${outcome}` });
    } finally {
      pressed.ariaDisabled = null;
      reload();
    }
  }
  return may(role) && h("button", { ...props, key: label, onclick }, label);
}
