// Buffered records that cannot be delivered as they are: mending one in place, and downloading all to mend them.

import { button } from "../elements/button.js";
import { h } from "../elements/dom.js";
import { asText, csv, save } from "../elements/downloads.js";
import { actions, literal } from "../elements/parts.js";
import { announce } from "../frame/notices.js";
import { file, post } from "../service/api.js";
import { keepsDigits, parse } from "../service/json.js";
import { may } from "../service/session.js";

export const PROBLEM_COLUMN = "Import problem";

/** The place and the command in a problem are for a log. The page shows both in its own way. */
export const plainly = (detail) => detail.replace(/^At .*?, \w+ \d+: /s, "").replace(/ It is held\. .*$/s, "");

export function mendForm(system, { entity, key, record, problem }) {
  const isKey = (name) => name.startsWith("$") || name.toLowerCase().replace(/^_/, "") === `guid${entity}`.toLowerCase();
  const names = Object.keys(record).filter((name) => !isKey(name));
  const id = JSON.stringify([system, entity, key]);
  async function send() {
    const typed = [...new FormData(document.getElementById(id))].filter(([name, text]) => withNewlines(text) !== withNewlines(record[name]));
    const path = ["systems", system, "entities", entity, "records"];
    announce({ run: (await post(path, { ...record, ...Object.fromEntries(typed) }, { run: true, retry_failed: false })).run });
  }
  const field = (name) =>
    h("label", { key: name }, literal(name), h(inputFor(record[name]), { name, ".value": asText(record[name]), "aria-invalid": name === problem.field && "true" }));
  // A browser that rounds long numbers would post other values than it was given.
  return may("ingest") && keepsDigits && names.length > 0 && h("details", null,
    h("summary", null, "Mend"),
    h("form", { id, onsubmit: (event) => event.preventDefault() },
      h("div", { class: "filters" }, names.map(field)),
      actions(button("ingest", "Save and deliver", { class: "solid" }, send)),
    ),
  );
}

/** An input would drop line breaks. */
export const inputFor = (value) => (/[\r\n]/.test(asText(value)) ? "textarea" : "input");

const withNewlines = (value) => asText(value).replace(/\r\n?/g, "\n");

/** `view` is the entity's entry in the system's list. */
export function downloadToMendButton(system, view, filters) {
  const title = "These records as a file that Import takes again";
  return button("read", "Download to mend", { title }, async () => {
    const lines = await (await file(["systems", system, "entities", view.entity, "records"], { ...filters, format: "ndjson" })).text();
    const buffered = lines.split("\n").filter(Boolean).map(parse);
    const names = Object.keys(buffered[0]?.record ?? {});
    const isTable = buffered.every(({ record }) => String(Object.keys(record).sort()) === String(names.toSorted()));
    // In a table, a field that a record lacks would be an empty cell, which clears it.
    if (!isTable) return save(`${view.entity}-to-mend.ndjson`, buffered.map(({ record }) => `${JSON.stringify(record)}\n`).join(""));
    const cells = ({ record, problem }) => [...names.map((name) => inFormat(record[name], name, view.options)), plainly(problem?.detail ?? "")];
    save(`${view.entity}-to-mend.csv`, csv([[...names, PROBLEM_COLUMN], ...buffered.map(cells)]));
  });
}

/** A number becomes text, which the entity's options will read. */
function inFormat(value, name, options) {
  const { DecimalSeparator: decimal, ThousandsSeparator: thousands } = { ...options, ...options.Formats[name] };
  const isNumber = typeof value === "number" || JSON.isRawJSON?.(value);
  return isNumber && (decimal === "," || thousands === ".") ? asText(value).replace(".", ",") : value;
}
