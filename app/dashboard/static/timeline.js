// What was written to Meadow for a key, with what its row held before.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { stringify } from "./json.js";
import { age, badge, literal, nothing, table } from "./parts.js";
import { to } from "./routes.js";

const MOST_CHARACTERS = 2000;

/** `page` is a page of the key's history. */
export function timeline({ items, next_cursor: hasMore }) {
  return items.length > 0 && h("section", { "aria-label": "Timeline" },
    h("h3", null, "Timeline"),
    items.map((write) =>
      h("div", { class: "group", key: `${write.run_id} ${write.at}` },
        h("p", { class: "line" }, badge(write.outcome), age(write.at), h("a", { href: to.run(write.run_id) }, "Run ", literal(write.run_id.slice(-8))), matchedBy(write)),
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

const shortened = (text) => literal(text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);
