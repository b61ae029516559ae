// An entity's buffered records by cause, and what can be done about each group.

import { allowButton, discardGroupButton, exportButton, retryGroupButton } from "../actions.js";
import { h } from "../elements/dom.js";
import { capitalised, counted, inWords, shareOfRows } from "../elements/format.js";
import { actions, badge, card, literal } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { downloadToMendButton } from "./mending.js";
import { whose } from "./timeline.js";

/** An empty `field` selects the problems that have none. */
export const filtersOf = ({ state, code, field }) => ({ state, code, field: field ?? "" });

export const causeName = ({ code, field }, entity) => [
  capitalised(inWords(code)),
  entity && ` in ${entity}`,
  field ? [", field ", literal(field)] : null,
];

/** Deletes are told as a share of the rows, since that is what makes them doubtful. */
export const sizeOf = ({ count, deletes, held }, view) => (held && deletes === count ? shareOfRows(count, view.mapped) : counted(count, "record"));

/** `view` is the entity's entry in the system's list. */
export function causes(system, view, groups, shown) {
  return groups.length > 0 && card("Causes", null,
    groups.map((group) => cause(system, view, group, group.code === shown.code && (group.field ?? "") === (shown.field ?? ""))),
  );
}

function cause(system, view, group, isShown) {
  const { code, field, deletes, held, examples } = group;
  const filters = filtersOf(group);
  return h("div", { class: "group", role: "group", key: JSON.stringify([code, field]), "aria-label": [code, field].filter(Boolean).join(" ") },
    h("div", { class: "heading" },
      h("h3", null, h("a", { href: to.records(system, view.entity, filters), "aria-current": isShown && "page" }, causeName(group))),
      badge(group.state, sizeOf(group, view)),
      held > 0 && badge("warning", "Held"),
      deletes > 0 && badge("delete", counted(deletes, "delete")),
      actions(
        held ? allowButton(system, view, group) : retryGroupButton(system, view, group),
        exportButton(system, view.entity, filters),
        !deletes && downloadToMendButton(system, view, filters),
        discardGroupButton(system, group),
      ),
    ),
    examples.map(({ key, detail }) => h("p", { class: "muted" }, "For example ", literal(key), whose(group.kept?.[key]), ": ", detail)),
  );
}
