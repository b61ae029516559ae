// Files to Meadow: choose them, confirm their columns, see what would happen, mend the bad rows, and import.

import { button } from "../elements/button.js";
import { h } from "../elements/dom.js";
import { counted } from "../elements/format.js";
import { actions, heading, literal } from "../elements/parts.js";
import { confirmed } from "../frame/confirmation.js";
import { announce } from "../frame/notices.js";
import { go, to } from "../frame/routes.js";
import { redraw } from "../frame/signals.js";
import { addFiles, change, check, draft, importFiles, mapped, setFiles, startOver, suggest } from "../importing/draft.js";
import { countsOf, previewCard } from "../importing/preview.js";
import { rowsToMend } from "../importing/rows.js";
import { tableCard } from "../importing/table-card.js";
import { withKept } from "../records/timeline.js";
import { items, Refused } from "../service/api.js";
import { may } from "../service/session.js";

const CHARSETS = ["utf-8", "windows-1252", "utf-16", "iso-8859-1", "windows-1250", "windows-1251", "shift_jis"];
const DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "unix", "unix_ms"];
const ORDERS = { "%d": "Day first", "%m": "Month first" };

export const title = () => "Import";

export async function load({ system }) {
  if (!may("ingest")) throw new Refused(403, "Importing needs a key with the role ingest or admin.");
  const systems = await items(["systems"]);
  const names = systems.map((view) => view.system);
  if (names.includes(system) && !draft.files.length) draft.system = system;
  // The wrong system would make every row a second time, so it is never guessed.
  if (!names.includes(draft.system)) draft.system = names.length > 1 ? null : names[0];
  return names;
}

export function draw(systems) {
  const { files, tables, preview, imported } = draft;
  return [
    heading("Import", files.length > 0 && actions(button("ingest", "Start over", {}, () => { startOver(); announce(null); }))),
    imported && h("div", { class: "reason" }, h("p", null, "These files were imported by a run: ", h("a", { href: to.run(imported) }, "see that run"), ".")),
    filesCard(systems),
    tables.map(tableCard),
    preview && [previewCard(preview), preview.rows.length + preview.leftOut.length > 0 && rowsToMend([...preview.rows, ...preview.leftOut])],
    files.length > 0 && nextStep(),
    Object.entries({ entities: draft.entities, charsets: CHARSETS, "date-formats": DATE_FORMATS }).map(([id, values]) =>
      h("datalist", { id }, values.map((value) => h("option", { value, label: id === "date-formats" && ORDERS[value.slice(0, 2)] }))),
    ),
  ];
}

function filesCard(systems) {
  function ondrop(event) {
    event.preventDefault();
    addFiles(event.dataTransfer.files);
  }
  function onchange({ target }) {
    addFiles([...target.files]).then(() => (target.value = ""));
  }
  function chooseSystem({ target }) {
    Object.assign(draft, { system: target.value, preview: null });
    suggest();
  }
  const remove = (file) => h("button", { class: "small", "aria-label": `Remove ${file.name}`, onclick: () => setFiles(draft.files.filter((other) => other !== file)) }, "Remove");
  return h("section", { class: "card", "aria-label": "Files", ondrop, ondragover: (event) => event.preventDefault() },
    h("label", { class: "drop" },
      h("strong", null, "Drop files here, or choose them"),
      h("span", { class: "muted" }, "CSV, Excel, JSON, XML or a zip of those. Add files that refer to each other together."),
      h("input", { type: "file", multiple: true, onchange }),
    ),
    h("ul", { class: "line" }, draft.files.map((file) => h("li", { key: file.name }, literal(file.name), " ", remove(file)))),
    systems.length > 1 && h("div", { class: "filters" },
      h("label", null, "System that the files come from", h("select", { ".value": draft.system ?? "", onchange: chooseSystem }, h("option", { value: "", disabled: true }, "Choose one"), systems.map((name) => h("option", null, name)))),
    ),
  );
}

function whatIsMissing() {
  if (!draft.system) return "Choose the system that the files come from.";
  const keyless = mapped().find(({ mapping }) => !mapping.GUIDTemplate);
  const unread = draft.tables.find(({ name, error, rows }) => error && draft.settled[name]?.Entity !== "" && (rows || /option/.test(error)));
  if (unread) return `Answer the question about ${unread.label}, or remove its file.`;
  return keyless ? `Choose the key of ${keyless.label}.` : !mapped().length && "Name the entity of at least one table.";
}

function nextStep() {
  const { busy, failure, preview, isCurrent, isSnapshot } = draft;
  const missing = !busy && whatIsMissing();
  const isRefused = isCurrent && isSnapshot && preview.rejected.length > 0;
  const isReady = isCurrent && !isRefused && !preview.run.error;
  const advice = isRefused ? "Complete files cannot have a refused row, since it would be deleted. Mend those first." : preview && !isCurrent && !draft.imported && "The preview is out of date.";
  const onchange = ({ target }) => change(() => (draft.isSnapshot = target.checked));
  return h("section", { class: "card next-step", "aria-label": "Next step" },
    h("div", { role: "alert" }, failure && h("div", { class: "reason failed" }, h("p", null, failure))),
    h("div", { class: "heading" },
      h("label", null, h("input", { type: "checkbox", ".checked": isSnapshot, onchange }), " The files are complete: delete the rows that they no longer have"),
      h("span", { role: "status", class: "muted" }, busy ? [h("progress"), " ", busy] : missing || advice),
      !missing && actions(
        button("ingest", preview ? "Check again" : "Preview", { class: isReady ? "" : "solid", "aria-disabled": busy && "true" }, showPreview),
        isReady && button("ingest", "Import", { class: "solid" }, start),
      ),
    ),
  );
}

async function showPreview() {
  await check();
  if (!draft.preview) return;
  document.getElementById("preview")?.focus();
  draft.preview.problems = await withKept(draft.system, draft.preview.problems);
  redraw();
}

async function start() {
  const { refused, failed, held, waiting, deleted } = countsOf(draft.preview);
  const consequences = [
    ...draft.tables.filter(({ mapping, name }) => !mapping && draft.settled[name]?.Entity !== "").map(({ label }) => `${label} has no entity, and is left out.`),
    deleted > 0 && `${counted(deleted, "row")} will be deleted from Meadow.`,
    refused > 0 && `${counted(refused, "refused row")} will not be stored. Download them to keep them.`,
    failed + held + waiting > 0 && `${counted(failed + held + waiting, "record")} will stay in the buffer, to be mended later.`,
  ].filter(Boolean);
  if (consequences.length && !(await confirmed("Import now?", consequences.join(" "), "Import"))) return;
  const run = await importFiles();
  if (run) go(to.run(run.id));
}
