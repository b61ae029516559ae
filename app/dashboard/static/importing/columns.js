// A table's mapping as a form: for the key and each of Meadow's columns, where it comes from and what that gives.

import { h } from "../elements/dom.js";
import { asText } from "../elements/downloads.js";
import { literal, nothing, table as grid } from "../elements/parts.js";
import { redraw } from "../frame/signals.js";
import { post, Refused } from "../service/api.js";
import { change, settle } from "./draft.js";

const KEY = { name: "Key", isKey: true };
const [FORMULA, TEMPLATE, SEVERAL] = ["=formula", "=template", "=several"];
const KINDS = { text: "text", integer: "whole number", decimal: "number", boolean: "yes or no", date: "date", json: "JSON" };
const PAUSE_MS = 250;
const SHOWN = 3;
const MOST_REPLACED = 20;
const MOST_CHARACTERS = 40;

export function columnsForm(table) {
  const known = table.meadow_columns.map((column) => fieldOf(table, column));
  const others = Object.keys(table.mapping.Mappings ?? {}).filter((name) => !known.includes(name)).map((name) => ({ name }));
  const columns = [
    { name: "In Meadow", show: target },
    { name: "Comes from", class: "wide choice", show: (column) => [source(table, column), format(table, column), replacements(table, column)] },
    { name: "First values", class: "wide", show: (column) => values(table, column) },
  ];
  return grid(`Columns of ${table.name}`, columns, [KEY, ...table.meadow_columns, ...others], (column) => `${column.isKey} ${column.name}`);
}

function target({ name, isKey, kind, is_link: isLink, parent }) {
  const what = isKey ? "tells the rows apart, and never changes" : isLink ? `link to ${parent ?? "another entity"}` : KINDS[kind];
  return [name, h("small", { class: "muted" }, what)];
}

/** A mapping may have a column under another name, or not have it at all. */
function fieldOf({ mapping }, { name, is_link: isLink }) {
  const spellings = isLink ? [`guid${name.slice(2)}`, name] : [name];
  const sets = (field) => spellings.some((spelling) => spelling.toLowerCase() === field.toLowerCase()) || field.startsWith(`_Dest_IDEntity_${name}_Via_`);
  return Object.keys(mapping.Mappings ?? {}).find(sets);
}

const ruleOf = (table, column) => (column.isKey ? table.mapping.GUIDTemplate : table.mapping.Mappings?.[fieldOf(table, column)]);

function setRule(table, column, rule) {
  const { mapping } = table;
  const { name, parent } = column;
  const old = fieldOf(table, column);
  const field = !column.is_link ? (old ?? name) : name === `ID${parent}` ? `GUID${parent}` : parent ? `_Dest_IDEntity_${name}_Via_Key${parent}` : old;
  change(() => {
    table.isChanged = true;
    if (column.isKey) return (mapping.GUIDTemplate = rule);
    const chosen = table.columns.find(({ template }) => template === rule);
    const form = !column.is_link && chosen?.formats[{ date: "date", integer: "number", decimal: "number" }[column.kind]];
    delete mapping.Mappings?.[old];
    if (rule === undefined || chosen || old !== field) delete mapping.Formats?.[old];
    if (rule !== undefined) mapping.Mappings = { ...mapping.Mappings, [field]: rule };
    if (form) mapping.Formats = { ...mapping.Formats, [field]: { ...form } };
  });
  const key = column.isKey && typeof rule === "string" && partsOf(table, rule);
  if (key && rule === key[0].template) settle(table, { Key: [key[0].name] }); // Other tables may link to it now.
}

/** A key has parts only if its template is nothing but columns, joined by hyphens. */
function partsOf(table, rule = "") {
  const parts = (rule.match(/\{~.*?~\}/g) ?? []).map((tag) => table.columns.find(({ template }) => template === tag));
  return parts.every(Boolean) && parts.map(({ template }) => template).join("-") === rule ? parts : null;
}

function source(table, column) {
  const rule = ruleOf(table, column);
  const replaced = replacedColumn(table, column);
  const parts = replaced ? [replaced] : typeof rule === "object" ? null : partsOf(table, rule);
  const mayBeSeveral = column.isKey || column.is_link;
  const isSeveral = mayBeSeveral && parts && (parts.length > 1 || table.withSeveral === column);
  const chosen = isSeveral ? SEVERAL : replaced ? replaced.template : typeof rule === "object" ? FORMULA : parts?.length < 2 ? (rule ?? "") : TEMPLATE;
  const label = `${column.name} of ${table.name}`;
  function onchange({ target: { value } }) {
    table.withSeveral = value === SEVERAL && column;
    const formula = { Formula: parts?.[0]?.in_formula ?? "" };
    setRule(table, column, value === FORMULA ? formula : value === SEVERAL ? (parts ? rule : undefined) : value || undefined);
  }
  const typed = (text, toRule) =>
    h("input", { class: "literal", ".value": text, "aria-label": `Formula for ${label}`, spellcheck: "false", autocomplete: "off", oninput: ({ target: { value } }) => setRule(table, column, toRule(value)) });
  const needsParent = column.is_link && !column.parent && !fieldOf(table, column);
  return [
    (needsParent || column.isParentTyped) && parentInput(table, column),
    !needsParent && h("select", { ".value": chosen, "aria-label": label, onchange },
      h("option", { value: "" }, column.isKey ? "Choose a column" : "Leave alone"),
      table.columns.map(({ name, template }) => h("option", { value: template }, name)),
      mayBeSeveral && h("option", { value: SEVERAL }, "Several columns…"),
      h("option", { value: FORMULA }, "A formula…"),
      chosen === TEMPLATE && h("option", { value: TEMPLATE }, "A template"),
    ),
    chosen === FORMULA && [typed(rule.Formula, (text) => ({ Formula: text })), h("small", { class: "muted" }, "For example ", examples(table).map((text) => [literal(text), "  "]))],
    chosen === TEMPLATE && typed(rule, (text) => text),
    isSeveral && h("div", { class: "line", role: "group", "aria-label": `Parts of the ${column.isKey ? "key" : column.name} of ${table.name}` }, table.columns.map((part) => keyPart(table, column, parts, part))),
  ];
}

function examples({ columns }) {
  const [first, last] = [columns[0], columns.at(-1)].map((column) => column.in_formula);
  return [`JOIN(' ', ${first}, ${last})`, `${last} * 100`, `${last} == 'A' ? 'one' :: 'other'`];
}

const lookupOf = (column, source) => ({ Formula: `LOOKUP('${column.name}', ${source.in_formula})` });

function replacedColumn(table, column) {
  return table.columns.find((source) => lookupOf(column, source).Formula === ruleOf(table, column)?.Formula);
}

/** A column of a few codes can be given a word for each, without a formula. */
function replacements(table, column) {
  const source = replacedColumn(table, column) ?? table.columns.find(({ template }) => template === ruleOf(table, column));
  if (!source || source.values.length > MOST_REPLACED || !["text", "boolean"].includes(column.kind)) return null;
  const own = replacedColumn(table, column) ? table.mapping.Lookups?.[column.name] : {};
  const words = { "": "", ...Object.fromEntries(source.values.map((value) => [value, value])), ...own };
  function set(changed) {
    table.mapping.Lookups = { ...table.mapping.Lookups, [column.name]: { ...words, ...changed } };
    setRule(table, column, lookupOf(column, source));
  }
  const field = (value) => h("label", { key: value }, [literal(value), " becomes"], h("input", { size: 10, ".value": asText(words[value]), oninput: ({ target }) => set({ [value]: target.value }) }));
  return h("details", null,
    h("summary", null, replacedColumn(table, column) ? "Values are replaced" : "Replace values"),
    h("div", { class: "filters", role: "group", "aria-label": `Values of ${column.name}` }, source.values.map(field)),
  );
}

function parentInput(table, column) {
  function onchange({ target: { value } }) {
    const rule = ruleOf(table, column);
    Object.assign(column, { parent: value.trim() || null, isParentTyped: true });
    setRule(table, column, column.parent ? rule : undefined);
  }
  return h("input", { list: "entities", placeholder: "The entity that it links to", "aria-label": `Entity that ${column.name} links to`, onchange });
}

/** A key has its parts in the file's order, so that it is the same each time. A link needs them in its parent's order. */
function keyPart(table, column, parts, part) {
  function onchange({ target: { checked } }) {
    table.withSeveral = column;
    const now = checked ? [...parts, part] : parts.filter((other) => other !== part);
    if (column.isKey) now.sort((first, second) => table.columns.indexOf(first) - table.columns.indexOf(second));
    setRule(table, column, now.map(({ template }) => template).join("-") || undefined);
  }
  return h("label", { key: part.name }, h("input", { type: "checkbox", ".checked": parts.includes(part), onchange }), " ", part.name);
}

function format(table, column) {
  const field = fieldOf(table, column);
  if (column.isKey || column.is_link || !field || !["date", "integer", "decimal"].includes(column.kind)) return null;
  const given = table.mapping.Formats?.[field] ?? {};
  function set(option, value) {
    const now = Object.fromEntries(Object.entries({ ...given, [option]: value }).filter(([, it]) => it?.length));
    if (option === "DecimalSeparator") delete now.ThousandsSeparator;
    if (option === "DecimalSeparator" && value === ".") now.ThousandsSeparator = ",";
    change(() => {
      table.isChanged = true;
      table.mapping.Formats = { ...table.mapping.Formats, [field]: now };
    });
  }
  const text = (option, label, props) => h("label", null, label, h("input", { ".value": given[option] ?? "", onchange: ({ target }) => set(option, target.value.trim()), ...props }));
  const decimal = given.DecimalSeparator ?? (given.ThousandsSeparator === "," ? "." : "");
  const stated = [given.DateFormat, given.TimeZone, { ".": "1,234.50", ",": "1.234,50" }[decimal], given.Currency, given.NullValues && `${given.NullValues[0]} is empty`];
  return h("details", { open: table.notes.some((note) => note.includes(`Give ${field} a `)) },
    h("summary", null, `Format: ${stated.filter(Boolean).join(", ") || "automatic"}`),
    h("div", { class: "filters", role: "group", "aria-label": `Format of ${column.name}` },
      column.kind === "date"
        ? [text("DateFormat", "Date format", { list: "date-formats", placeholder: "%d/%m/%Y" }), text("TimeZone", "Time zone", { placeholder: "Europe/Berlin" })]
        : [
            h("label", null, "Numbers look like",
              h("select", { ".value": decimal, onchange: ({ target }) => set("DecimalSeparator", target.value) },
                [["", "Automatic"], [".", "1,234.50"], [",", "1.234,50"]].map(([value, name]) => h("option", { value }, name)),
              ),
            ),
            text("Currency", "Currency", { size: 4 }),
          ],
      text("NullValues", "Counts as empty", { size: 8, ".value": given.NullValues?.join(", ") ?? "", onchange: ({ target }) => set("NullValues", target.value.split(",").map((mark) => mark.trim()).filter(Boolean)) }),
    ),
  );
}

function values(table, column) {
  const rule = ruleOf(table, column);
  if (rule === undefined) return column.isKey ? h("span", { class: "bad" }, "A key is needed.") : nothing;
  const form = column.isKey ? undefined : table.mapping.Formats?.[fieldOf(table, column)];
  const plain = table.columns.find(({ template }) => template === rule);
  const { results, fault } = plain && !form ? { results: plain.values } : computed(table, column, rule, form);
  const shown = (text) => h("li", null, literal(text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text || "(empty)"));
  return h("div", { "aria-live": "polite" }, h("ul", { class: "samples" }, [...new Set(results)].slice(0, SHOWN).map(shown)), fault && h("p", { class: "bad" }, fault));
}

/** It gives the last results at once, and asks the service for new ones when typing has paused. */
function computed(table, column, rule, form) {
  const mapping = { Entity: "Row", GUIDTemplate: "{~D:Record.$row~}", Lookups: table.mapping.Lookups, Mappings: { Value: rule }, Formats: form && { Value: form } };
  const known = (table.results[`${column.isKey} ${column.name}`] ??= { results: [] });
  const asked = JSON.stringify(mapping);
  async function ask() {
    const rows = table.samples.map((row, index) => ({ ...row, $row: index }));
    const answer = await post(["transform"], { mapping, rows }).then(
      ({ comprehension, bad_rows: bad }) => ({ results: Object.values(comprehension.Row).map(({ Value }) => asText(Value)), fault: bad[0]?.detail.replace(/^Value\b/, column.name) }),
      (error) => ({ results: [], fault: error instanceof Refused ? error.message.replace('In the field "Value": ', "") : null }),
    );
    if (known.asked === asked) Object.assign(known, answer);
    redraw();
  }
  if (known.asked !== asked) {
    clearTimeout(known.timer);
    Object.assign(known, { asked, timer: setTimeout(ask, PAUSE_MS) });
  }
  return known;
}
