// Small pieces that several views show.

import { secondsBetween } from "../service/clock.js";
import { keepsDigits, stringify } from "../service/json.js";
import { h } from "./dom.js";
import { capitalised, duration, number } from "./format.js";

const MOST_CHARACTERS = 50_000;

// Every state has a sign as well as a colour.
const STATES = {
  succeeded: ["good", "✓"],
  delivered: ["good", "✓"],
  partial: ["warn", "!"],
  waiting: ["warn", "…"],
  warning: ["warn", "!"],
  missing: ["bad", "✕"],
  delete: ["bad", "−"],
  created: ["good", "+"],
  updated: ["good", "✓"],
  failed: ["bad", "✕"],
  error: ["bad", "✕"],
  running: ["busy", "▸"],
  queued: ["busy", "○"],
  pending: ["busy", "○"],
};

export function sign(state) {
  const [tone, glyph] = STATES[state] ?? ["plain", "–"];
  return h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, glyph);
}

export function badge(state, label = capitalised(state)) {
  return h("span", { class: `badge ${STATES[state]?.[0] ?? "plain"}` }, sign(state), h("span", null, label));
}

export function heading(title, ...beside) {
  return h("div", { class: "heading" }, h("h1", { tabindex: "-1" }, title), beside);
}

export const actions = (...buttons) => h("div", { class: "actions" }, buttons);

export function card(title, beside, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("div", { class: "heading" }, h("h2", null, title), beside), content);
}

export function reason({ detail, code, field }, tone, entity) {
  return h("div", { class: `reason ${tone}` },
    h("p", null, detail),
    h("p", { class: "muted" }, literal(code), entity && [" for ", literal(entity)], field !== null && [" in the field ", literal(field)]),
  );
}

export function empty(headline, ...advice) {
  return h("div", { class: "empty" }, h("p", null, h("strong", null, headline)), advice.filter(Boolean).map((line) => (line.tag ? line : h("p", null, line))));
}

export function age(moment, suffix = " ago") {
  const title = new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  return h("time", { datetime: moment, title }, duration(secondsBetween(moment)) + suffix);
}

export const nothing = h("span", { class: "muted" }, "–");

/** The text is isolated, so that a right-to-left key cannot reorder the text around it. */
export const literal = (text) => h("bdi", { class: "literal" }, text);

export function figures(entries) {
  return h("dl", { class: "figures" },
    entries.map(({ name, label, count }) =>
      h("div", { key: name, class: count > 0 && name }, h("dt", null, capitalised(label)), h("dd", null, number(count))),
    ),
  );
}

export function facts(entries) {
  const shown = Object.entries(entries).filter(([, value]) => value);
  return h("dl", { class: "facts" }, shown.map(([name, value]) => h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}

/** The first column heads its row. On a narrow screen each cell shows its column's name. */
export function table(label, columns, rows, keyOf) {
  const cell = (row) => (column, index) =>
    h(index ? "td" : "th", { scope: !index && "row", class: column.class, "data-label": column.name }, column.show(row));
  return h("table", { "aria-label": label },
    h("thead", null, h("tr", null, columns.map((column) => h("th", { scope: "col", class: column.class }, column.name)))),
    h("tbody", null, rows.map((row) => h("tr", { key: keyOf(row) }, columns.map(cell(row))))),
  );
}

/** A cursor only leads forwards, so the address also keeps the cursors of the pages `before` this one. */
export function pager(addressOf, { cursor, before }, next, [firstLabel, previousLabel, nextLabel]) {
  const earlier = before?.split(".") ?? [];
  const pageOf = (cursors) => addressOf({ cursor: cursors.at(-1), before: cursors.slice(0, -1).join(".") || null });
  return Boolean(cursor || next) && h("nav", { class: "pager", "aria-label": "Pages" },
    earlier.length > 0 && h("a", { href: pageOf([]) }, firstLabel),
    cursor && h("a", { href: pageOf(earlier) }, previousLabel),
    next && h("a", { href: pageOf([...earlier, cursor, next].filter(Boolean)) }, nextLabel),
  );
}

/** Each choice is a label and the value that it sets. */
export function tabs(label, choices, current, addressOf) {
  return h("nav", { class: "tabs", "aria-label": label },
    choices.map(([text, value]) => h("a", { key: text, href: addressOf(value), "aria-current": value === current && "page" }, text)),
  );
}

export function jsonBlock(summary, value, open) {
  const text = stringify(value);
  return h("details", { open },
    h("summary", null, summary),
    h("pre", { tabindex: "0" }, text.slice(0, MOST_CHARACTERS)),
    text.length > MOST_CHARACTERS && h("p", { class: "muted" }, `The first ${number(MOST_CHARACTERS)} of ${number(text.length)} characters. The API gives all of it.`),
    !keepsDigits && h("p", { class: "muted" }, "This browser rounds numbers of more than 15 digits. The stored ones are exact."),
  );
}
