// What was written to Meadow for a key, with what its row held before.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { stringify } from "./json.js";
import { age, badge, literal, nothing, table } from "./parts.js";
import { to } from "./routes.js";

const MOST_CHARACTERS = 2000;
const MOST_IN_A_LIST = 60;

/** `page` is a page of the key's history. */
export function timeline({ items, next_cursor: hasMore }, system) {
  return items.length > 0 && h("section", { "aria-label": "Timeline" },
    h("h3", null, "Timeline"),
    items.map((write) =>
      h("div", { class: "group", key: `${write.run_id} ${write.at}` },
        h("p", { class: "line" }, badge(write.outcome), age(write.at), h("a", { href: to.run(write.run_id) }, "Run ", literal(write.run_id.slice(-8))), matchedBy(write),
          write.events.map(stringify).map((id) => h("a", { href: to.events(system, { id }) }, `Event ${id}`))),
        columns(write),
        warnings(write.warnings),
      ),
    ),
    hasMore && h("p", { class: "muted" }, "The API has the older writes."),
  );
}

export const matchedBy = ({ matched_by: by }) => by && h("span", { class: "muted" }, "Row matched by ", literal(by));

export function warnings(found) {
  return found.map(({ code, detail }) => h("p", { class: "line" }, badge("warning", capitalised(code.replaceAll("_", " "))), h("span", null, detail)));
}

function columns({ sent, before }) {
  if (!sent) return h("p", { class: "muted" }, "Its content is not kept.");
  const names = Object.keys({ ...sent, ...before });
  const value = (values) => (name) => (values && Object.hasOwn(values, name) ? shortened(stringify(values[name])) : nothing);
  const shown = [
    { name: "Column", show: literal },
    before && { name: "Before", class: "value", show: value(before) },
    { name: "After", class: "value", show: value(sent) },
  ];
  return names.length > 0 && table("Before and after", shown.filter(Boolean), names, (name) => name);
}

/** One line for each column that a write has changed. */
export function changes({ sent, before }) {
  const shown = (value) => shortened(stringify(value), MOST_IN_A_LIST);
  const had = (name) => before && Object.hasOwn(before, name);
  const names = Object.keys(sent ?? {}).filter((name) => !had(name) || !isSame(before[name], sent[name]));
  if (!names.length) return nothing;
  return names.map((name) => h("div", { key: name }, `${name}: `, had(name) && [shown(before[name]), " → "], shown(sent[name])));
}

/** Meadow gives a flag, an amount or a date back in another form than it was sent in. */
function isSame(stored, sent) {
  const plain = (value) => {
    const text = typeof value === "string" ? value : stringify(typeof value === "boolean" ? Number(value) : value);
    return text.replace(/^(\d{4}-\d\d-\d\d)T(.{8})(?:\.000|(\.\d+))Z$/, "$1 $2$3").replace(/^(-?\d+)(?:\.0+|(\.\d*?[1-9])0*)$/, "$1$2");
  };
  return plain(stored) === plain(sent);
}

const shortened = (text, most = MOST_CHARACTERS) => literal(text.length > most ? `${text.slice(0, most)}…` : text);
