// What an import would do to Meadow.

import { h } from "../elements/dom.js";
import { capitalised, counted, number } from "../elements/format.js";
import { badge, figures, literal, table } from "../elements/parts.js";
import { causeName } from "../records/causes.js";
import { plainly } from "../records/mending.js";
import { changes, HELD_DELETES, whose } from "../records/timeline.js";
import { REASONS_TO_WAIT } from "../runs/outcomes.js";
import { change, draft, show } from "./draft.js";

const LABELS = { created: "to create", restored: "to restore", updated: "to change", unchanged: "unchanged", deleted: "to delete", held: "held", waiting: "without a parent", failed: "would fail", refused: "refused" };
const TABS = { created: "New rows", restored: "Deleted rows that return", updated: "Changed rows", deleted: "Rows to delete" };

/** Without an `entity`, the counts are those of the whole import. */
export function countsOf({ run, rows, problems, restored }, entity) {
  const counts = entity ? run.entities.find((step) => step.entity === entity)?.counts : run.counts;
  const { updated = 0, waiting = 0 } = counts ?? {};
  const isIts = (thing) => !entity || thing.entity === entity;
  const total = (groups) => groups.filter(isIts).reduce((sum, { count }) => sum + count, 0);
  const of = (outcome) => rows.filter((row) => row.outcome === outcome && row.problems.some(isIts)).length;
  const held = Math.min(waiting, of("held") + total(problems.filter((group) => group.is_held && HELD_DELETES.includes(group.code))));
  const returning = total(Object.entries(restored).map(([name, count]) => ({ entity: name, count })));
  return { ...counts, restored: returning, updated: updated - returning, held, waiting: waiting - held, refused: of("refused") };
}

const inWords = (counts) => Object.entries(LABELS).filter(([name]) => counts[name]).map(([name, label]) => `${number(counts[name])} ${label}`).join(", ");

export function previewCard(preview) {
  const { run, problems, warnings = [], writes } = preview;
  const counts = countsOf(preview);
  const told = problems.filter(({ severity, code }) => severity === "warning" && !REASONS_TO_WAIT.includes(code));
  const ofFiles = warnings.filter(({ code }) => code !== "unread_source" && !problems.some((group) => group.code === code));
  const shown = Object.entries(LABELS).filter(([name]) => counts[name] || ["created", "updated"].includes(name));
  return h("section", { class: `card${draft.isCurrent ? "" : " outdated"}`, "aria-label": "Preview" },
    h("h2", { id: "preview", tabindex: "-1" }, "Preview"),
    run.error && h("div", { class: "reason failed" }, h("p", null, run.error)),
    figures(shown.map(([name, label]) => ({ name, label, count: counts[name] }))),
    h("ul", null, run.request.entities.map((entity) => h("li", null, h("strong", null, entity), `: ${inWords(countsOf(preview, entity)) || "no rows"}`))),
    told.map(doubt),
    ofFiles.map(({ detail }) => h("p", { class: "line" }, badge("warning", "Note"), h("span", null, detail))),
    writes.length > 0 && writesTable(writes, counts),
  );
}

function doubt(group) {
  const { entity, code, count, examples, is_held: isHeld } = group;
  const isAllowed = draft.allow.includes(code);
  const onchange = ({ target }) => change(() => (draft.allow = target.checked ? [...draft.allow, code] : draft.allow.filter((other) => other !== code)));
  return h("div", { class: "group", key: JSON.stringify([entity, code, group.field]) },
    h("div", { class: "heading" },
      badge("warning", isHeld ? "Held" : "Note"),
      h("h3", null, causeName(group, entity)),
      h("span", { class: "muted" }, counted(count, "record")),
      (isHeld || isAllowed) && h("label", { class: "actions" }, h("input", { type: "checkbox", ".checked": isAllowed, onchange }), "Allow: this is right"),
    ),
    h("ul", { class: "examples" }, examples.map(({ key, detail }) => h("li", null, h("span", null, literal(key ?? ""), whose(group.kept?.[key])), h("span", null, plainly(detail))))),
  );
}

function writesTable(writes, counts) {
  const choices = Object.keys(TABS).filter((outcome) => writes.some((write) => write.outcome === outcome));
  const tab = draft.tab ?? choices.at(-1);
  const own = writes.filter(({ outcome }) => outcome === tab);
  const columns = [
    { name: "Record", show: ({ entity, key }) => [`${entity} `, literal(key)] },
    { name: tab === "updated" ? "Before → after" : "Values", class: "wide", show: (write) => changes(tab === "deleted" ? { sent: write.before } : write) },
  ];
  const choose = (outcome) => h("button", { "aria-pressed": String(outcome === tab), onclick: () => show({ tab: outcome }) }, TABS[outcome]);
  return h("div", { class: "group" },
    h("div", { class: "line" }, choices.map(choose), own.length < counts[tab] && h("span", { class: "muted" }, `The first ${number(own.length)} of ${number(counts[tab])}`)),
    h("div", { class: "scrolls", tabindex: "0", role: "group", "aria-label": TABS[tab] }, table(capitalised(LABELS[tab]), columns, own, ({ entity, key }) => `${entity} ${key}`)),
  );
}
