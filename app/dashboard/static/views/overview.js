// Each system: its Meadow, its buffers by entity, and its recent runs.

import { allowButton, discardGroupButton, dryRunButton, reconcileButton, repairButton, retryButton, runButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { capitalised, counted, duration, number, shareOfRows } from "../elements/format.js";
import { actions, age, badge, empty, figures, heading, literal, nothing, table } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { causeName, filtersOf, sizeOf } from "../records/causes.js";
import { chart, CHARTED_RUNS } from "../runs/chart.js";
import { delivers, isOpen, kindOf, stateOf, summary } from "../runs/outcomes.js";
import { items } from "../service/api.js";
import { toNumber } from "../service/json.js";
import { meadowOf, probe } from "../service/probes.js";
import { may, session } from "../service/session.js";

const STATES = ["pending", "waiting", "failed"];
const LISTED_RUNS = 4;

export const title = () => "Overview";
export const isLive = (systems) => systems.some(({ runs }) => runs.some(isOpen));

export async function load() {
  probe();
  const systems = await items(["systems"]);
  return Promise.all(
    systems.map(async (view) => {
      const [entities, runs] = await Promise.all([
        items(["systems", view.system, "entities"]),
        items(["runs"], { system: view.system, limit: 3 * CHARTED_RUNS }),
      ]);
      const causes = await Promise.all(entities.filter(({ held }) => held).map(({ entity }) => items(["systems", view.system, "entities", entity, "problem-groups"])));
      return { ...view, entities, runs, holds: causes.flat().filter(({ held }) => held) };
    }),
  );
}

export function draw(systems) {
  // `default` always exists, and should not stand in front of the systems that are in use.
  const isUnused = (view) => Number(!view.entities.length && !(view.rejected_events > 0));
  return [heading("Overview"), systems.toSorted((a, b) => isUnused(a) - isUnused(b)).map(systemCard)];
}

function systemCard(view) {
  const { system, entities, runs } = view;
  const withFailures = entities.filter((entity) => entity.failed).map((entity) => entity.entity);
  return h("section", { class: "card", key: system, "aria-label": `System ${system}` },
    h("div", { class: "heading" },
      h("h2", null, h("span", { class: "muted" }, "System "), system),
      entities.length > 0 && actions(
        runButton(system),
        dryRunButton(system),
        withFailures.length > 0 && retryButton(system, withFailures),
        reconcileButton(system),
        repairButton(system),
      ),
    ),
    meadowLines(view),
    troubleLine(view),
    autoRunLine(view),
    eventsLine(view),
    holdLines(view),
    deleteLines(view),
    entities.length
      ? [figures([...STATES, "mapped"].map((name) => ({ name, label: name, count: view[name] }))), entityTable(view)]
      : firstSteps(system),
    (entities.length > 0 || runs.length > 0) && recentRuns(view),
  );
}

function meadowLines({ system, options }) {
  const servers = meadowOf(system)?.servers ?? [{ url: options.ServerURL }];
  return servers.map(({ url, answers, confirmed, detail }) => {
    const name = url.includes("/sandbox/") ? "Sandbox Meadow" : "Meadow";
    const verdict = () => {
      if (!answers) return badge("failed", `Trouble with ${name}`);
      return confirmed ? badge("succeeded", `${name} answers`) : badge("unconfirmed", `${name} is not confirmed`);
    };
    return h("p", { class: "line", key: url },
      detail ? verdict() : badge("queued", `Asking ${name}…`),
      h("span", { class: "muted" }, literal(url)),
      detail && h("span", { class: answers ? "muted" : "bad" }, detail),
    );
  });
}

function troubleLine({ runs }) {
  const run = runs.find(({ trouble }) => trouble);
  return run && h("p", { class: "line" },
    badge("failed", "A run is in trouble"),
    h("a", { href: to.run(run.id) }, `${counted(run.retries, "request")} repeated`),
    h("span", { class: "bad" }, run.trouble),
  );
}

function holdLines({ system, entities, holds }) {
  return holds.map((group) => {
    const view = entities.find(({ entity }) => entity === group.entity);
    return h("div", { class: "line", key: JSON.stringify([group.entity, filtersOf(group)]) },
      badge("warning", "Held"),
      h("a", { href: to.records(system, group.entity, filtersOf(group)) }, causeName(group, group.entity), `: ${sizeOf(group, view)}`),
      actions(allowButton(system, view, group), discardGroupButton(system, group)),
    );
  });
}

function deleteLines({ system, entities, holds }) {
  return entities.map((view) => {
    const free = holds.filter(({ entity }) => entity === view.entity).reduce((rest, { deletes }) => rest - deletes, view.deletes);
    return free > 0 && h("div", { class: "line", key: view.entity },
      badge("delete", "Deletes buffered"),
      h("a", { href: to.records(system, view.entity, { is_delete: true }) }, shareOfRows(free, view.mapped, view.entity)),
    );
  });
}

function autoRunLine({ auto_run: rule, auto_run_paused: paused }) {
  if (!rule) return null;
  if (paused) {
    return h("p", { class: "line" }, badge("warning", "Automatic runs paused"), "The last run was cancelled. Starting a run resumes them.");
  }
  const triggers = [
    rule.IntervalSeconds !== null && (toNumber(rule.IntervalSeconds) < 1 ? "as records arrive" : `every ${duration(toNumber(rule.IntervalSeconds))}`),
    rule.PendingRecords && `at ${counted(rule.PendingRecords, "pending record")}`,
  ];
  return h("p", { class: "line muted" }, `Runs start by themselves ${triggers.filter(Boolean).join(", or ")}.`);
}

function eventsLine({ system, rejected_events: count, has_events: hasEvents }) {
  const rejected = count > 0 && [badge("failed", "Rejected"), h("a", { href: to.events(system) }, `${counted(count, "event")} could not be mapped`)];
  return (hasEvents || count > 0) && h("p", { class: "line" }, rejected, h("a", { href: to.events(system, { state: "all" }) }, "All events"));
}

function entityTable({ system, entities }) {
  const depth = (state) => ({
    name: capitalised(state),
    class: "number",
    show: ({ entity, [state]: count }) =>
      count
        ? h("a", { class: `count ${state}`, href: to.records(system, entity, { state }), "aria-label": `${number(count)} ${state} ${entity}` }, number(count))
        : h("span", { class: "muted" }, "0"),
  });
  const columns = [
    { name: "Entity", show: ({ entity }) => h("a", { href: to.records(system, entity) }, entity) },
    ...STATES.map(depth),
    { name: "Mapped", class: "number", show: ({ mapped }) => number(mapped) },
    { name: "Oldest record", class: "number footnote", show: ({ oldest_buffered_at: since }) => (since ? age(since, "") : nothing) },
  ];
  return table(`Entities of ${system}`, columns, entities, ({ entity }) => entity);
}

function firstSteps(system) {
  const url = new URL(`v1/systems/${system}/entities/Customer/records?run=true`, document.baseURI);
  const command = [
    `curl '${url}'`,
    session.caller.keys_required && '-H "Authorization: Bearer $KEY"',
    "-H 'Content-Type: application/json'",
    `-d '{"GUIDCustomer": "c1", "Name": "Ada"}'`,
  ];
  return empty(
    "No records have been posted to this system.",
    may("ingest") && h("p", null, h("a", { href: to.importing({ system }) }, "Import a file"), ", or post a record."),
    "To post one, put an entity of your Meadow in place of Customer:",
    h("pre", { tabindex: "0" }, command.filter(Boolean).join(" \\\n  ")),
  );
}

function recentRuns({ system, runs }) {
  const deliveries = runs.filter(delivers).slice(0, CHARTED_RUNS);
  const none = empty("No recent deliveries.", "Records stay buffered until a run delivers them.");
  return h("div", { class: "halves" },
    h("div", null, h("h3", null, "Records per run ", h("small", { class: "muted" }, "square-root scale")), deliveries.length ? chart(deliveries) : none),
    runs.length > 0 && h("div", null,
      h("div", { class: "heading" }, h("h3", null, "Latest runs"), actions(h("a", { href: to.runs({ system }) }, "All runs"))),
      h("ul", { class: "latest" }, runs.slice(0, LISTED_RUNS).map(runItem)),
    ),
  );
}

function runItem(run) {
  return h("li", { key: run.id },
    badge(stateOf(run)),
    h("a", { href: to.run(run.id) }, `${kindOf(run)}: ${summary(run)}`),
    h("span", { class: "muted" }, age(run.created_at)),
  );
}
