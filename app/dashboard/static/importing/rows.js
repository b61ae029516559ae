// The rows of an import that would not be written, each with its cells to mend.

import { button } from "../elements/button.js";
import { h } from "../elements/dom.js";
import { asText, csv, save } from "../elements/downloads.js";
import { counted, number } from "../elements/format.js";
import { actions, badge, card, literal } from "../elements/parts.js";
import { inputFor, plainly, PROBLEM_COLUMN } from "../records/mending.js";
import { change, draft, show } from "./draft.js";

const PAGE = 20;
const OUTCOMES = { refused: ["failed", "Refused"], failed: ["failed", "Would fail"], held: ["warning", "Held"], waiting: ["waiting", "No parent"] };

export function rowsToMend(all) {
  const { first } = draft;
  const bad = all.filter(({ outcome }) => outcome !== "waiting");
  const rows = draft.showsWaiting || !bad.length ? all : bad;
  const turnTo = (label, index) => h("button", { key: label, onclick: () => show({ first: index }) }, label);
  return card("Rows to mend", actions(downloadButtons(all)),
    h("p", { class: "muted" }, "Correct the cells here, and check again. Your files are not changed."),
    rows.slice(first, first + PAGE).map(rowForm),
    rows.length < all.length && h("p", { class: "line" },
      `${counted(all.length - rows.length, "more row")} would wait for a parent, which may be among those above. Mend those first.`,
      h("button", { class: "small", onclick: () => show({ showsWaiting: true }) }, "Show them"),
    ),
    rows.length > PAGE && h("div", { class: "line" },
      first > 0 && turnTo("Previous rows", first - PAGE),
      first + PAGE < rows.length && turnTo("Next rows", first + PAGE),
      h("span", { class: "muted" }, `${number(first + 1)} to ${number(Math.min(first + PAGE, rows.length))} of ${number(rows.length)}`),
    ),
  );
}

const isShort = ({ problems }) => problems.some(({ code }) => code === "short_row");
const editOf = ({ table, index }) => draft.edits[table]?.[index];

function edit({ table, index }, cells) {
  change(() => (draft.edits[table] = { ...draft.edits[table], [index]: cells }));
}

function rowForm(row) {
  const { mapping, columns } = draft.tables.find(({ name }) => name === row.table);
  const isLeftOut = editOf(row) === null;
  const rules = row.problems.map(({ field }) => JSON.stringify(mapping.Mappings?.[field] ?? (field === `GUID${mapping.Entity}` && mapping.GUIDTemplate)));
  function cell([name, value]) {
    const column = columns.find((other) => other.name === name);
    const isRead = (rule) => [column.template, column.in_formula].some((it) => rule.includes(JSON.stringify(it).slice(1, -1)));
    const isFaulty = !column || row.problems.some(({ field }) => field === name) || rules.some(isRead);
    const oninput = ({ target }) => edit(row, { ...editOf(row), [name]: target.value });
    const text = editOf(row)?.[name] ?? asText(value);
    return name !== PROBLEM_COLUMN && h("label", { key: name }, literal(name),
      h(inputFor(value), { ".value": text, "aria-invalid": isFaulty && "true", disabled: isLeftOut, oninput }),
    );
  }
  const leaveOut = h("input", { type: "checkbox", ".checked": isLeftOut, onchange: ({ target }) => edit(row, target.checked ? null : undefined) });
  return h("div", { class: "group", role: "group", key: JSON.stringify([row.table, row.index]), "aria-label": row.place },
    h("div", { class: "heading" },
      badge(...OUTCOMES[row.outcome]),
      h("h3", null, literal(row.place)),
      !draft.isSnapshot && actions(h("label", null, leaveOut, " Leave out")),
    ),
    row.problems.map(({ detail }) => h("p", null, plainly(detail).replace(/Post it, and run again.*/s, "Correct this cell, or add the file that has it."))),
    h("div", { class: "filters" }, Object.entries({ ...Object.fromEntries(isShort(row) ? columns.map(({ name }) => [name, ""]) : []), ...row.cells }).map(cell)),
  );
}

/** Each table gets a file with its own header. A row stays too long or too short, so that it is stopped again. */
function downloadButtons(rows) {
  return Object.entries(Object.groupBy(rows, ({ table }) => table)).map(([name, own]) =>
    button("read", `Download the rows of ${name}`, { title: "As a file to correct and import again" }, () => {
      const header = draft.tables.find((table) => table.name === name).columns.map((column) => column.name).filter((column) => column !== PROBLEM_COLUMN);
      function line(row) {
        const cells = { ...row.cells, ...editOf(row) };
        const surplus = Object.keys(cells).filter((column) => !header.includes(column) && column !== PROBLEM_COLUMN).map((column) => cells[column]);
        const had = isShort(row) ? header.filter((column) => column in cells) : header;
        return [`${row.place}: ${row.problems.map(({ detail }) => plainly(detail)).join(" ")}`, ...had.map((column) => cells[column]), ...surplus.filter(asText)];
      }
      save(`${name.replace(/-to-mend$/, "")}-to-mend.csv`, csv([[PROBLEM_COLUMN, ...header], ...own.map(line)]));
    }),
  );
}

/** The run has no trace of the rows that were refused, so its page tells of them from here. */
export function refusedRows(run, address) {
  const rows = draft.imported === run.id ? (draft.preview?.rows ?? []).filter(({ outcome }) => outcome === "refused") : [];
  return rows.length > 0 && h("section", { class: "card", "aria-label": "Refused rows" },
    h("div", { class: "heading" }, h("h2", null, `Not imported: ${number(rows.length)} refused`), actions(h("a", { href: address }, "Mend them"), downloadButtons(rows))),
    h("p", { class: "muted" }, "They are not stored, and are listed only while this tab stays open."),
  );
}
