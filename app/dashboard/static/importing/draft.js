// The import that is being prepared: its files, each table's mapping, the mended cells and the last preview.
// It lives in this tab's memory, since the service stores nothing before the import itself.

import { redraw, signals } from "../frame/signals.js";
import { PROBLEM_COLUMN } from "../records/mending.js";
import { items, Refused, upload } from "../service/api.js";

const LAST_USED = "the last import";

export const draft = {};
let lastUsed = [];
let turn = 0; // Every change raises it.
let asked = 0; // Every question to the service raises it.

export function startOver(system = draft.system) {
  asked++;
  Object.assign(draft, { system, files: [], tables: [], entities: [], named: [], settled: {}, edits: {}, allow: [], isSnapshot: false });
  Object.assign(draft, { preview: null, isCurrent: false, imported: null, busy: null, failure: null, tab: null, first: 0 });
}

/** Whatever changes what would be imported goes through this, so that an old preview cannot be imported. */
export function change(edit) {
  edit();
  turn++;
  Object.assign(draft, { isCurrent: false, failure: null });
  redraw();
}

/** This changes only what is in view. */
export function show(view) {
  Object.assign(draft, view);
  redraw();
}

export const mapped = () => draft.tables.filter((table) => table.mapping);

export function mappingOf({ name, mapping }) {
  const { ReadWith: _, ...rest } = mapping;
  const readWith = draft.settled[name]?.ReadWith ?? {};
  return { ...rest, From: name, ...(Object.keys(readWith).length > 0 && { ReadWith: readWith }) };
}

export async function addFiles(files) {
  if (draft.imported) startOver();
  // The copy can be sent again even if its file is saved anew meanwhile.
  const copies = await Promise.all([...files].map(async (file) => new File([await file.arrayBuffer()], file.name)));
  await setFiles([...draft.files.filter(({ name }) => !copies.some((copy) => copy.name === name)), ...copies]);
}

export function setFiles(files) {
  const gone = draft.files.filter((file) => !files.includes(file));
  for (const table of draft.tables.filter((table) => gone.some(({ name }) => table.label.startsWith(name)))) {
    delete draft.edits[table.name];
    delete draft.settled[table.name]?.Key;
  }
  Object.assign(draft, { files, preview: null });
  return suggest();
}

export function settle(table, choice) {
  draft.settled[table.name] = { ...draft.settled[table.name], ...choice };
  if (choice.ReadWith) delete draft.edits[table.name];
  if (!choice.Key) delete draft.settled[table.name].Key;
  draft.preview = null;
  return suggest();
}

export async function suggest() {
  if (!draft.files.length) return change(() => startOver());
  if (!draft.system) return redraw();
  const isAnswered = await work("Reading the files…", async () => {
    const [reply, named] = await Promise.all([
      upload(["suggest"], draft.files, { tables: draft.settled }, { system: draft.system }),
      items(["systems", draft.system, "mappings"]),
    ]);
    return () => {
      draft.named = [...named, ...lastUsed.filter(({ system }) => system === draft.system)];
      Object.assign(draft, { entities: reply.entities, tables: reply.tables.map(withMapping) });
    };
  });
  for (const table of draft.tables.filter(({ mapping }) => isAnswered && !mapping)) {
    const settled = draft.settled[table.name] ?? {};
    const forIt = draft.named.find(({ mapping }) => mapping.From === table.name && mapping.ReadWith);
    if (table.error && forIt && !settled.ReadWith) return settle(table, { ReadWith: forIt.mapping.ReadWith });
    const entities = new Set(fitting(table).map(({ mapping }) => mapping.Entity));
    if (!table.error && settled.Entity === undefined && entities.size === 1) return settle(table, { Entity: [...entities][0] });
  }
}

/** A named mapping fits a table if it reads only columns which the table has. */
export function fitting(table) {
  const tags = (mapping) => JSON.stringify(mapping).match(/\{~D:Record.*?~\}/g) ?? [];
  const own = table.columns.map(({ template }) => JSON.stringify(template).slice(1, -1));
  const fits = ({ mapping }) => tags(mapping).length > 0 && tags(mapping).every((tag) => own.includes(tag));
  return draft.named.filter((named) => fits(named) && (!table.mapping || named.mapping.Entity === table.mapping.Entity));
}

/** The last import may have been of another kind of file, and a file's own values know best how they are written. */
function goesUnasked({ header, mapping }, table) {
  const differs = ([field, format]) => Object.entries(format).some(([option, value]) => (mapping.Formats?.[field]?.[option] ?? value) !== value);
  const readsOtherwise = ([field, format]) => mapping.Formats?.[field]?.DecimalSeparator === "," && format.ThousandsSeparator === ",";
  const formats = Object.entries(table.mapping.Formats ?? {});
  return (header ?? headerOf(table)) === headerOf(table) && !formats.some(differs) && !formats.some(readsOtherwise);
}

const headerOf = ({ columns }) => JSON.stringify(columns.map(({ name }) => name).filter((name) => name !== PROBLEM_COLUMN));

/** A person's changes outlast a new suggestion. A mapping that they have named or used goes before one. */
function withMapping(table) {
  const old = draft.tables.find(({ name }) => name === table.name);
  const isSame = (other) => other?.mapping?.Entity === table.mapping?.Entity && headerOf(other) === headerOf(table);
  const fresh = { ...table, suggested: table.mapping, results: {} };
  if (old?.mapping && old.isChanged && isSame(old)) {
    // Another table's key may have made a link known since.
    const newLinks = Object.entries(table.mapping.Mappings).filter(([field]) => /^(GUID|_Dest)/.test(field) && !(field in old.suggested.Mappings) && !old.source);
    const mapping = { ...old.mapping, Mappings: { ...Object.fromEntries(newLinks), ...old.mapping.Mappings } };
    return { ...old, ...fresh, mapping, meadow_columns: old.meadow_columns };
  }
  const choices = table.mapping ? fitting(table).filter((named) => goesUnasked(named, table)) : [];
  const known = choices.find(({ mapping }) => mapping.From === table.name) ?? choices.find(({ name }) => name === LAST_USED) ?? (choices.length === 1 && choices[0]);
  return { ...fresh, mapping: structuredClone(known ? known.mapping : table.mapping), source: known ? known.name : "" };
}

export function check() {
  return work("Comparing with Meadow. Nothing is written…", async () => {
    const mine = turn;
    const preview = await send({ dry_run: true }).catch(async (error) => {
      // A snapshot takes no bad row, so its rows are shown without its deletes until they are mended.
      if (!(draft.isSnapshot && error instanceof Refused && error.code === "invalid_records")) throw error;
      return send({ dry_run: true, snapshot: false, partial: true });
    });
    // The service no longer sees a row that is left out, and the person may want it back.
    preview.leftOut = [...(draft.preview?.rows ?? []), ...(draft.preview?.leftOut ?? [])].filter(({ table, index }) => draft.edits[table]?.[index] === null);
    return () => Object.assign(draft, { preview, isCurrent: mine === turn, first: 0, tab: null, showsWaiting: false });
  });
}

/** It gives the run, unless the import was refused. */
export async function importFiles() {
  let run;
  const { system } = draft;
  const used = mapped().map((table) => ({ name: LAST_USED, system, header: headerOf(table), mapping: mappingOf(table) }));
  await work("Uploading the files…", async () => {
    ({ run } = await send({ run: true }));
    lastUsed = [...used, ...lastUsed.filter((old) => !used.some(({ mapping }) => mapping.Entity === old.mapping.Entity))];
    return () => (draft.imported = run.id);
  });
  return run;
}

function send(query) {
  const { system, files, edits, allow, isSnapshot } = draft;
  const options = { snapshot: isSnapshot, partial: !isSnapshot, retry_failed: false, allow, ...query };
  const ofMapped = Object.fromEntries(mapped().map(({ name }) => [name, edits[name] ?? {}]));
  return upload(["systems", system, "imports"], files, { mappings: mapped().map(mappingOf), edits: ofMapped }, options);
}

/** `ask` gives the function that takes its answer in. Only the last question's answer is taken. */
async function work(busy, ask) {
  change(() => (draft.busy = busy));
  const mine = ++asked;
  const answer = await ask().catch((error) => error);
  if (mine !== asked) return false;
  draft.busy = null;
  if (answer instanceof Error) draft.failure = answer instanceof Refused ? answer.message : `The service gave no reply. ${answer.message}`;
  else answer();
  redraw();
  return !draft.failure;
}

signals.addEventListener("signout", () => {
  lastUsed = [];
  startOver(null);
});
startOver(null);
