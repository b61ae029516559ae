// One record: where it stands, why, and what can be done about it.

import { deliverButton, discardButton, repairButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { counted } from "../elements/format.js";
import { actions, age, badge, facts, jsonBlock, literal, reason } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { stringify } from "../service/json.js";
import { maySee } from "../service/session.js";
import { mendForm } from "./mending.js";
import { timeline, warnings, whose } from "./timeline.js";

const ADDRESS_MARK = "_GUID:"; // This starts the key of a record that is named by its Meadow GUID.

const MEANINGS = {
  pending: "Accepted and stored. The next run delivers it.",
  delivered: "It is in Meadow, and nothing newer is buffered.",
  deleted: "Its row in Meadow is deleted. Posting the record again restores it.",
  skipped: "Its last post was dropped, since PerformUpserts or PerformDeletes is off.",
};

const PENDING_DELETE = "Accepted and stored. The next run deletes its row in Meadow.";

/** `found` is a search result, or a buffered record with its `entity`. */
export function recordCard(system, found, { open = false, note, history } = {}) {
  const { entity, key, state, problem, record, last_delivery: last } = found;
  const parent = problem?.parent?.system && problem.parent; // A parent that is named by its values has no page.
  const meaning = found.is_delete ? PENDING_DELETE : MEANINGS[state];
  const allHeld = found.held && problem && h("a", { href: to.records(system, entity, { state, code: problem.code, field: problem.field }) }, "All held for this cause");
  return h("article", { class: "card", key: JSON.stringify([system, entity, key]), "aria-label": `${entity} ${key}` },
    h("div", { class: "heading" },
      h("h2", null, `${entity} `, h("a", { href: to.record(system, entity, key) }, literal(key))),
      badge(state),
      found.held && badge("warning", "Held"),
      found.is_delete && badge("delete"),
      found.warnings?.length > 0 && badge("warning", counted(found.warnings.length, "warning")),
      note && h("span", { class: "muted" }, note),
      record && actions(found.held ? open && allHeld : deliverButton(system, found), discardButton(system, found)),
      !record && problem && actions(repairButton(system, [entity])),
    ),
    found.is_delete && found.kept && h("p", null, whose(found.kept)),
    problem ? reason(problem, state === "missing" ? "failed" : state) : h("p", null, meaning),
    found.parent_state && h("p", null, adviceOn(system, parent, found.parent_state)),
    record && warnings(found.warnings),
    facts({
      From: found.place && literal(found.place),
      "Waits for": state === "waiting" && parent && parentLink(system, parent, found.parent_state),
      "Missing parent": state !== "waiting" && problem?.code !== "no_match" && parent && parentLink(system, parent, found.parent_state),
      System: last !== undefined && h("a", { href: to.records(system, entity) }, `${system} / ${entity}`),
      Received: found.received_at && age(found.received_at),
      GUID: found.guid && literal(found.guid),
      ID: found.id && literal(stringify(found.id)),
      "Matched by": found.matched_by && literal(found.matched_by),
      "Last delivery": last !== undefined && lastDelivery(last),
    }),
    record && problem && !found.held && !found.is_delete && mendForm(system, found),
    record && jsonBlock("Buffered record", record, open),
    found.kept && jsonBlock("Delivered record", found.kept, false),
    history && timeline(history, system),
  );
}

/** The reason above it is as old as the record's last run, and the parent may have been posted since. */
function adviceOn(system, parent, state) {
  if (state === "delivered") return "Its parent has arrived since. Retry delivers this record.";
  if (state !== "pending") return `Its parent has been posted, and ${state === "failed" ? "has failed" : "waits"} itself. Start there.`;
  return `Its parent has been posted since. ${parent.system === system ? "Retry delivers both." : `Run ${parent.system} first.`}`;
}

function parentLink(system, parent, state) {
  const isAddress = parent.key.startsWith(ADDRESS_MARK);
  const text = isAddress ? parent.key.slice(ADDRESS_MARK.length) : parent.key;
  const name = [`${parent.entity} `, literal(text), parent.system !== system && ` of ${parent.system}`];
  const href = isAddress
    ? to.search({ q: text, system: parent.system, entity: parent.entity })
    : to.record(parent.system, parent.entity, parent.key);
  return [maySee(parent.system) ? h("a", { href }, name) : name, state && [" ", badge(state)]];
}

function lastDelivery(last) {
  if (!last) return "None";
  return [last.at && [age(last.at), ", "], h("a", { href: to.run(last.run_id) }, "in this run")];
}
