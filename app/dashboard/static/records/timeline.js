// What was written to Meadow for a key, with what its row held before.

import { h } from "../elements/dom.js";
import { asText } from "../elements/downloads.js";
import { capitalised, inWords } from "../elements/format.js";
import { age, badge, literal, nothing, table } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { items } from "../service/api.js";
import { stringify } from "../service/json.js";

const MOST_CHARACTERS = 2000;
const MOST_IN_A_LIST = 60;
const TELLING_FIELDS = 3;
export const HELD_DELETES = ["deletes_held", "snapshot_cut", "has_children"];

/** `page` is a page of the key's history. */
export function timeline({ items: writes, next_cursor: hasMore }, system) {
  return writes.length > 0 && h("section", { "aria-label": "Timeline" },
    h("h3", null, "Timeline"),
    writes.map((write) =>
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
  return found.map(({ code, detail }) => h("p", { class: "line" }, badge("warning", capitalised(inWords(code))), h("span", null, detail)));
}

function columns(write) {
  const { sent, before } = write;
  if (!sent) return h("p", { class: "muted" }, "Its content is not kept.");
  const names = changedColumns(write);
  const same = Object.keys(sent).filter((name) => !names.includes(name));
  const value = (values) => (name) => (values && Object.hasOwn(values, name) ? shortened(stringify(values[name])) : nothing);
  const shown = [
    { name: "Column", show: literal },
    before && { name: "Before", class: "value", show: value(before) },
    { name: "After", class: "value", show: value(sent) },
  ];
  // A row that is deleted for good has only its last values to show.
  const listed = [...names, ...Object.keys(before ?? {}).filter((name) => !Object.hasOwn(sent, name))];
  return [
    listed.length > 0 && table("Before and after", shown.filter(Boolean), listed, (name) => name),
    same.length > 0 && h("p", { class: "muted" }, "Sent unchanged: ", literal(same.join(", "))),
  ];
}

function changedColumns({ sent, before }) {
  return Object.keys(sent ?? {}).filter((name) => !(before && Object.hasOwn(before, name) && isSame(before[name], sent[name])));
}

/** The first texts of a delivered record tell a person whose row a key has. */
export function whose(kept) {
  const texts = Object.entries(kept ?? {}).filter(([name, value]) => !/^(_?GUID|_Dest|\$)/i.test(name) && (value ?? "") !== "");
  const shown = texts.slice(0, TELLING_FIELDS).map(([name, value]) => `${name}: ${asText(value).slice(0, MOST_IN_A_LIST)}`);
  return shown.length > 0 && h("small", { class: "muted" }, literal(shown.join(", ")));
}

/** Each group of held deletes gets the delivered records of its examples, as `kept`. */
export function withKept(system, groups) {
  async function keptOf(entity, key) {
    const found = await items(["systems", system, "search"], { q: key, entity });
    return [key, found.find((record) => record.key === key)?.kept];
  }
  const added = async (group) => ({ ...group, kept: Object.fromEntries(await Promise.all(group.examples.filter(({ key }) => key).map(({ key }) => keptOf(group.entity, key)))) });
  return Promise.all(groups.map((group) => (HELD_DELETES.includes(group.code) ? added(group) : group)));
}

/** Each column that a write has changed gets a line. */
export function changes({ sent, before }) {
  const shown = (value) => shortened(stringify(value), MOST_IN_A_LIST);
  const had = (name) => before && Object.hasOwn(before, name);
  const names = changedColumns({ sent, before });
  if (!names.length) return nothing;
  return names.map((name) => h("div", { key: name }, `${name}: `, had(name) && [shown(before[name]), " → "], shown(sent[name])));
}

/** Meadow gives a flag, an amount or a date back in another form than it was sent in. */
function isSame(stored, sent) {
  if (typeof stored === "string" && typeof sent === "object" && sent && stored === JSON.stringify(sent)) return true;
  const plain = (value) => {
    const text = typeof value === "string" ? value : stringify(typeof value === "boolean" ? Number(value) : value);
    return text.replace(/^(\d{4}-\d\d-\d\d)T(.{8})(?:\.000|(\.\d+))Z$/, "$1 $2$3").replace(/^(-?\d+)(?:\.0+|(\.\d*?[1-9])0*)$/, "$1$2");
  };
  return plain(stored) === plain(sent);
}

const shortened = (text, most = MOST_CHARACTERS) => literal(text.length > most ? `${text.slice(0, most)}…` : text);
