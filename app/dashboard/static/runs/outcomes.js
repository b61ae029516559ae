// What a run's state and counts mean, in words and figures.

import { duration, number } from "../elements/format.js";
import { secondsBetween } from "../service/clock.js";

const OUTCOMES = ["created", "updated", "unchanged", "deleted", "skipped", "waiting", "failed", "remaining"];
const KINDS = { integrate: "Run", reconcile: "Reconcile", clone: "Clone", revert: "Revert", replay: "Replay" };
export const WRITE_OUTCOMES = ["created", "updated", "deleted"];
export const REASONS_TO_WAIT = ["missing_reference", "no_match", "match_pending"];
const WOULD = { created: "would be created", updated: "would be updated", deleted: "would be deleted", skipped: "would be skipped", waiting: "would wait", failed: "would fail", remaining: "not looked at" };
const REPLAYED = { updated: "gave records", unchanged: "stale", skipped: "ignored", failed: "rejected" };
const RECONCILED = { unchanged: "in agreement", failed: "different" };

export const isOpen = (run) => run.state === "queued" || run.state === "running";
export const delivers = (run) => run.kind === "integrate" && !run.dry_run;
export const onlyCompares = (run) => run.kind === "reconcile" && !run.request.repair;
export const hasEntities = (run) => run.kind !== "clone" && run.kind !== "replay";
export const writes = (run) => !run.dry_run && hasEntities(run) && !onlyCompares(run);
export const hasWritten = (run) => writes(run) && WRITE_OUTCOMES.some((outcome) => run.counts[outcome]);
export const stateOf = (run) => (isOpen(run) && run.cancel_requested ? "cancelling" : run.state);
export const took = (run) => run.started_at && duration(secondsBetween(run.started_at, run.finished_at));

export function kindOf(run) {
  const kind = run.request.repair ? "Repair" : (KINDS[run.kind] ?? run.kind);
  return run.dry_run ? `Dry ${kind.toLowerCase()}` : kind;
}

/** An outcome that no record had is left out. */
export function outcomes(run, counts = run.counts) {
  const labels = onlyCompares(run) ? RECONCILED : run.kind === "replay" ? REPLAYED : run.dry_run ? WOULD : {};
  return OUTCOMES.filter((name) => counts[name]).map((name) => ({ name, label: labels[name] ?? name, count: counts[name] }));
}

export function summary(run, counts = run.counts) {
  const parts = outcomes(run, counts).map(({ label, count }) => `${number(count)} ${label}`);
  return parts.join(", ") || (isOpen(run) ? "not started" : "no records");
}

/** A bar is drawn in these four parts. */
export function shares({ total, waiting, failed, remaining }) {
  return { done: total - waiting - failed - remaining, waiting, failed, remaining };
}

/** An entity at work is timed up to now, so that a stall lowers its rate and lengthens its time left. */
export function pace(run, { counts, started_at, advanced_at }) {
  const done = counts.total - counts.remaining;
  if (!done || !started_at || !advanced_at) return { perSecond: null, secondsLeft: null };
  const atWork = run.state === "running" && counts.remaining > 0;
  const perSecond = done / Math.max(0.001, secondsBetween(started_at, atWork ? null : advanced_at));
  return { perSecond, secondsLeft: atWork ? counts.remaining / perSecond : null };
}
