// One table of an import: its entity, how it is read, its mapping, and keeping that for the next file.

import { button } from "../elements/button.js";
import { h } from "../elements/dom.js";
import { save } from "../elements/downloads.js";
import { counted } from "../elements/format.js";
import { badge, literal } from "../elements/parts.js";
import { confirmed } from "../frame/confirmation.js";
import { announce } from "../frame/notices.js";
import { PROBLEM_COLUMN } from "../records/mending.js";
import { items, post } from "../service/api.js";
import { stringify } from "../service/json.js";
import { may } from "../service/session.js";
import { columnsForm } from "./columns.js";
import { change, draft, fitting, mappingOf, settle } from "./draft.js";

const READING = {
  charset: ["Character set", { list: "charsets", placeholder: "utf-8" }],
  header_row: ["Header row", { type: "number", min: 1 }],
  delimiter: ["Delimiter", { size: 4 }],
  row_path: ["XML element of a row", {}],
  widths: ["Fixed widths", { placeholder: "6,20,8" }],
};

export function tableCard(table) {
  const { name, label, mapping, error } = table;
  const asked = Object.keys(READING).filter((option) => error?.includes(option) || draft.settled[name]?.ReadWith?.[option]);
  const entity = mapping?.Entity ?? draft.settled[name]?.Entity ?? "";
  return h("section", { class: "card", key: label, "aria-label": label },
    h("div", { class: "heading" },
      h("h2", null, literal(label)),
      table.rows > 0 && h("span", { class: "muted" }, counted(table.rows, "row")),
      !mapping && badge(error ? "failed" : "skipped", error ? "Needs an answer" : "Left out"),
    ),
    error && h("div", { class: "reason failed" }, h("p", null, error), error.includes("charset") && h("p", null, "A CSV file from Excel on Windows is most often windows-1252. Check the accents in the first values.")),
    h("div", { class: "filters" },
      table.rows > 0 && h("label", null, "Entity in Meadow",
        h("input", { list: "entities", ".value": entity, placeholder: "None: leave it out", onchange: ({ target }) => settle(table, { Entity: target.value.trim() }) }),
      ),
      mapping && fitting(table).length > 0 && mappingChoice(table),
      asked.map((option) => readingOption(table, option)),
    ),
    notes(table),
    mapping && [columnsForm(table), unread(table)],
    h("details", null,
      h("summary", null, mapping ? "Save the mapping, or change how the file is read" : "Change how the file is read"),
      mapping && keeping(table),
      h("div", { class: "filters" }, Object.keys(READING).filter((option) => !asked.includes(option)).map((option) => readingOption(table, option))),
    ),
  );
}

/** A note goes once it is answered. The form itself shows what is left out or not used. */
function notes({ notes: all, source, mapping, suggested }) {
  const fields = Object.keys(mapping?.Mappings ?? {});
  const isSet = (name) => fields.some((field) => [name, `GUID${name.slice(2)}`].includes(field) || field.includes(`_${name}_`));
  const isAnswered = (note) =>
    /^Not used: | is left out\.$/.test(note) ||
    isSet(/^(\w+) is left out/.exec(note)?.[1] ?? "") ||
    Object.keys(mapping?.Formats?.[/Give (\w+) a /.exec(note)?.[1]] ?? {}).length > 0 ||
    (/^(No column is|The key is)/.test(note) && mapping.GUIDTemplate !== suggested.GUIDTemplate);
  const shown = source ? [] : all.filter((note) => !isAnswered(note));
  return shown.length > 0 && h("div", { class: "reason" }, shown.map((note) => h("p", null, note)));
}

function unread({ columns, mapping }) {
  const text = JSON.stringify(mapping);
  const isRead = (column) => [column.template, column.in_formula, `{Record.${column.name}}`].some((it) => text.includes(JSON.stringify(it).slice(1, -1)));
  const left = columns.filter((column) => !isRead(column) && column.name !== PROBLEM_COLUMN);
  const also = ["Where", "DeleteWhen", "Each", "Solvers", "Version"].filter((key) => mapping[key]);
  return [
    left.length > 0 && h("p", { class: "muted" }, "Not imported: ", left.map(({ name }, index) => [index > 0 && ", ", literal(name)])),
    also.map((key) => h("p", { class: "muted" }, `This mapping also has ${key}: `, literal(JSON.stringify(mapping[key])))),
  ];
}

function mappingChoice(table) {
  function onchange({ target: { value } }) {
    const named = fitting(table).find(({ name }) => name === value);
    change(() => Object.assign(table, { source: value, isChanged: true, mapping: structuredClone(named?.mapping ?? table.suggested) }));
  }
  return h("label", null, "Mapping",
    h("select", { ".value": table.source, onchange }, h("option", { value: "" }, "As suggested"), fitting(table).map(({ name }) => h("option", { value: name }, `From ${name}`))),
  );
}

function readingOption(table, option) {
  const [label, props] = READING[option];
  const given = draft.settled[table.name]?.ReadWith ?? {};
  function onchange({ target: { value } }) {
    const { [option]: _, ...others } = given;
    settle(table, { ReadWith: value ? { ...others, [option]: props.type === "number" ? Number(value) : value } : others });
  }
  return h("label", { key: option }, label, h("input", { ...props, ".value": String(given[option] ?? ""), onchange }));
}

function keeping(table) {
  const name = () => table.saveAs ?? table.name.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64);
  async function keep() {
    const path = ["systems", draft.system, "mappings"];
    const isTaken = (await items(path)).some((named) => named.name === name() && !named.is_configured);
    if (isTaken && !(await confirmed(`Replace the mapping “${name()}”?`, "Whatever posts with that name uses the new one from now on.", "Replace"))) return;
    await post([...path, name()], mappingOf(table), {}, "PUT");
    announce({ text: `Saved. Import offers it for files with these columns, and a program can post with ?mapping=${name()}.` });
  }
  return h("form", { class: "filters", onsubmit: (event) => event.preventDefault() },
    may("admin") && h("label", null, "Name of the mapping", h("input", { ".value": name(), oninput: ({ target }) => (table.saveAs = target.value) })),
    button("admin", "Save mapping", {}, keep),
    button("read", "Download mapping", { type: "button" }, () => save(`${name()}.json`, `${stringify(mappingOf(table))}\n`)),
  );
}
