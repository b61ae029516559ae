// What a run's state means, what follows from it, and the buttons for that.

import { allowRestButton, forceRestButton, repairButton, repeatButton, retryButton, revertButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { counted, number } from "../elements/format.js";
import { to } from "../frame/routes.js";
import { delivers, hasWritten, isOpen, kindOf, onlyCompares, stateOf } from "../runs/outcomes.js";

export function meaningOf(run) {
  if (run.state === "queued") return "Queued. It starts when a worker is free and the system’s earlier runs have ended.";
  if (stateOf(run) === "cancelling") return run.dry_run ? "Stopping." : "Stopping. The requests that have left for Meadow may still land.";
  if (run.dry_run) return `A dry run writes nothing. ${reachOf(run)}`;
  if (run.kind === "clone") return "A clone copies Meadow’s tables into another database. It never writes to Meadow.";
  if (run.kind === "replay") return "A replay maps kept events again, and counts events. The next run delivers their records.";
  if (onlyCompares(run)) return "A reconcile compares Meadow with what was delivered, and corrects the map. It never writes to Meadow.";
  if (run.kind !== "integrate") {
    const what = run.kind === "revert" ? ["It undoes ", h("a", { href: to.run(run.request.run) }, "an earlier run"), "."] : "It sends again what Meadow has lost or changed.";
    return [what, run.state !== "succeeded" && !isOpen(run) && " Some rows were left as they are, for the reasons below."];
  }
  if (run.state === "succeeded" && !run.counts.total) return "There was nothing to deliver. Failed records are only taken by a retry.";
  return {
    succeeded: "Every record is settled.",
    partial: "Some records failed, wait or are held. They stay buffered, with the reasons below.",
    failed: "The run could not go on. What it had not delivered stays buffered.",
    cancelled: "The run was cancelled. What it had not delivered stays buffered.",
  }[run.state];
}

function reachOf(run) {
  const { total, remaining } = run.counts;
  const share = `${number(total - remaining)} of ${counted(total, "record")}`;
  if (isOpen(run)) return `So far it has looked at ${share}.`;
  if (["failed", "cancelled"].includes(run.state)) return `It stopped after looking at ${share}, and says nothing about the rest.`;
  return `It looked at ${total ? "all " : ""}${counted(total, "record")}, and shows what a real run would do.`;
}

export function troubleOf({ trouble, retries }) {
  const repeated = retries > 0 && `${counted(retries, "request")} to Meadow had to be repeated.`;
  if (trouble) return h("div", { class: "reason failed" }, h("p", null, trouble), repeated && h("p", { class: "muted" }, repeated));
  return repeated && h("p", { class: "muted" }, repeated);
}

/** `system` is absent if it is no longer configured. `queued` are its runs that have yet to start. */
export function consequencesOf(run, system, queued) {
  const next = queued.findLast(({ id }) => id !== run.id);
  const lines = [
    run.in_flight > 0 && `Up to ${counted(run.in_flight, "more record")} may have landed: their requests had left, and got no answer. They count as remaining, and the next run finds out.`,
    run.reverted_by && ["This run has been reverted: ", h("a", { href: to.run(run.reverted_by) }, "see its revert"), "."],
    !system && `The system ${run.system} is no longer configured.`,
    run.cancel_requested && next && ["Another run is queued, and the cancel does not stop it: ", h("a", { href: to.run(next.id) }, `see that ${kindOf(next).toLowerCase()}`), "."],
    run.cancel_requested && system?.auto_run && (system.auto_run_paused ? "Automatic runs are paused until someone starts a run." : "Automatic runs go on, and deliver what is buffered."),
  ];
  return lines.map((line) => line && h("div", { class: "reason" }, h("p", null, line)));
}

/** The buttons go by what is buffered now, which may be less than the run left behind. */
export function nextSteps(run, buffers, groups) {
  if (isOpen(run)) return [];
  if (onlyCompares(run)) return [run.counts.failed > 0 && repairButton(run.system, run.request.entities ?? undefined)];
  const { waiting, failed, remaining } = run.counts;
  const revert = (hasWritten(run) || (delivers(run) && waiting + failed + remaining > 0)) && revertButton(run);
  if (run.kind === "revert" && !run.dry_run) {
    const has = (...codes) => groups.some(({ code }) => codes.includes(code));
    const isCutOff = ["failed", "cancelled"].includes(run.state);
    return [isCutOff && repeatButton(run), has("deletes_held") && allowRestButton(run), !run.request.force && has("changed_since", "link_broken") && forceRestButton(run), revert];
  }
  if (run.kind !== "integrate") return [run.dry_run && run.kind !== "clone" && repeatButton(run), revert];
  const ours = buffers.filter(({ entity }) => run.request.entities?.includes(entity) ?? true);
  const takesFailed = run.request.retry_failed;
  const withFailures = ours.filter(({ entity, failed }) => failed && run.entities.some((step) => step.entity === entity)).map(({ entity }) => entity);
  return [
    ours.some(({ pending, waiting, failed }) => pending + waiting || (failed && takesFailed && run.dry_run)) && repeatButton(run),
    !run.dry_run && withFailures.length > 0 && retryButton(run.system, withFailures),
    revert,
  ];
}
