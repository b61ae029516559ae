// The import that is being prepared: its files, each table's mapping, the mended cells and the last preview.
// It lives in this tab's memory, since the service stores nothing before the import itself.

import { items, Refused, upload } from "../api.js";
import { redraw, signals } from "../signals.js";

const LAST_USED = "the last import";

export const draft = {};
let lastUsed = [];
let turn = 0;

export function startOver(system = draft.system) {
  turn++;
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
  for (const table of draft.tables.filter((table) => gone.some(({ name }) => table.label.startsWith(name)))) delete draft.edits[table.name];
  Object.assign(draft, { files, preview: null });
  return suggest();
}

export function settle(table, choice) {
  draft.settled[table.name] = { ...draft.settled[table.name], ...choice };
  if (choice.ReadWith) delete draft.edits[table.name];
  draft.preview = null;
  return suggest();
}

export async function suggest() {
  if (!draft.files.length) return change(() => startOver());
  await work("Reading the files…", async () => {
    const [reply, named] = await Promise.all([
      upload(["suggest"], draft.files, { tables: draft.settled }, { system: draft.system }),
      items(["systems", draft.system, "mappings"]),
    ]);
    return () => {
      draft.named = [...named, ...lastUsed.filter(({ system }) => system === draft.system)];
      Object.assign(draft, { entities: reply.entities, tables: reply.tables.map(withMapping) });
    };
  });
  const unnamed = draft.tables.find((table) => !table.mapping && !table.error && !draft.settled[table.name] && fitting(table).length === 1);
  if (unnamed) await settle(unnamed, { Entity: fitting(unnamed)[0].mapping.Entity });
}

/** The named mappings that read only columns which the table has. */
export function fitting(table) {
  const tags = (mapping) => JSON.stringify(mapping).match(/\{~D:Record.*?~\}/g) ?? [];
  const own = table.columns.map(({ template }) => JSON.stringify(template).slice(1, -1));
  const fits = ({ mapping }) => tags(mapping).length > 0 && tags(mapping).every((tag) => own.includes(tag));
  return draft.named.filter((named) => fits(named) && (!table.mapping || named.mapping.Entity === table.mapping.Entity));
}

/** A person's changes outlast a new suggestion. A mapping that they have named or used goes before one. */
function withMapping(table) {
  const old = draft.tables.find(({ name }) => name === table.name);
  const isSame = (other) => other?.mapping?.Entity === table.mapping?.Entity && String(other?.columns.map(({ name }) => name)) === String(table.columns.map(({ name }) => name));
  const fresh = { ...table, suggested: table.mapping, results: {} };
  if (old?.isChanged && isSame(old)) return { ...old, rows: table.rows, samples: table.samples, columns: table.columns };
  const choices = table.mapping ? fitting(table) : [];
  const known = choices.find(({ mapping }) => mapping.From === table.name) ?? choices.find(({ name }) => name === LAST_USED) ?? (choices.length === 1 && choices[0]);
  return { ...fresh, mapping: structuredClone(known ? known.mapping : table.mapping), source: known ? known.name : "" };
}

export function check() {
  return work("Comparing with Meadow. Nothing is written…", async () => {
    const preview = await send({ dry_run: true }).catch(async (error) => {
      // A snapshot takes no bad row, so its rows are shown without its deletes until they are mended.
      if (!(draft.isSnapshot && error instanceof Refused && error.code === "invalid_records")) throw error;
      return send({ dry_run: true, snapshot: false, partial: true });
    });
    return () => Object.assign(draft, { preview, isCurrent: true, first: 0, tab: null, showsWaiting: false });
  });
}

/** It gives the run, unless the import was refused. */
export async function importFiles() {
  let run;
  const { system } = draft;
  const used = mapped().map((table) => ({ name: LAST_USED, system, mapping: mappingOf(table) }));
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
  return upload(["systems", system, "imports"], files, { mappings: mapped().map(mappingOf), edits }, options);
}

/** `ask` gives the function that takes its answer in. An answer to a question that has changed since is dropped. */
async function work(busy, ask) {
  change(() => (draft.busy = busy));
  const mine = turn;
  try {
    const takeIn = await ask();
    if (mine === turn) takeIn();
  } catch (error) {
    if (mine === turn) draft.failure = error instanceof Refused ? error.message : `The service gave no reply. ${error.message}`;
  }
  if (mine === turn || draft.busy === busy) draft.busy = null;
  redraw();
}

signals.addEventListener("signout", () => {
  lastUsed = [];
  startOver(null);
});
startOver(null);
