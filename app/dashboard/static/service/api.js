// Calls to the JSON API, with the key that this tab signed in with.

import { synchronise } from "./clock.js";
import { parse } from "./json.js";

const ROOT = new URL("../../v1/", import.meta.url);
const KEY_ITEM = `meadow-bridge-key:${ROOT.pathname}`;
const PATIENCE_MS = 20_000;

// Replies are kept here by ETag, since the browser's own cache would leave records on disk after sign-out.
const replies = new Map();

/** The service answered with a problem document. */
export class Refused extends Error {
  constructor(status, detail, code) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

/** Nothing answered, or something other than the service did. */
export class Unreachable extends Error {}

export const apiKey = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (key) => sessionStorage.setItem(KEY_ITEM, key),
  clear: () => sessionStorage.removeItem(KEY_ITEM),
};

export function forgetReplies() {
  replies.clear();
}

/** `path` is a list of segments. */
export async function get(path, query) {
  const url = address(path, query);
  const known = replies.get(url);
  const { response, body } = await exchange(url, { headers: known && { "If-None-Match": known.etag } });
  if (response.status === 304) return known.value;
  const value = await decode(body);
  const etag = response.headers.get("ETag");
  if (etag) replies.set(url, { etag, value });
  return value;
}

export async function items(path, query) {
  return (await get(path, query)).items;
}

export async function post(path, value = {}, query = {}, method = "POST") {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  return decode((await exchange(address(path, query), options)).body);
}

/** `fields` go as JSON beside the files. An upload takes as long as it takes. */
export async function upload(path, files, fields, query) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, new Blob([JSON.stringify(value)]));
  for (const each of files) body.append("file", each);
  return decode((await exchange(address(path, query), { method: "POST", body, signal: null })).body);
}

export async function remove(path, query) {
  return decode((await exchange(address(path, query), { method: "DELETE" })).body);
}

/** An export takes as long as it takes. */
export async function file(path, query) {
  return (await exchange(address(path, query), { signal: null })).body;
}

export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => (value ?? null) !== null)));
  return text && `?${text}`;
}

function address(path, query) {
  return ROOT + path.map(encodeURIComponent).join("/") + queryString(query);
}

async function exchange(url, options) {
  const key = apiKey.get();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  let response, body;
  try {
    response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS), ...options, headers });
    body = await response.blob();
  } catch (cause) {
    throw new Unreachable("It does not answer.", { cause });
  }
  synchronise(response.headers.get("Date"));
  if (response.ok || response.status === 304) return { response, body };
  if (!body.type.startsWith("application/problem+json")) {
    throw new Unreachable(`Something in front of it answers with HTTP ${response.status}.`);
  }
  const { detail, code } = await decode(body);
  throw new Refused(response.status, detail, code);
}

async function decode(body) {
  try {
    return parse(await body.text());
  } catch (cause) {
    throw new Unreachable("Something other than the service answers at its address.", { cause });
  }
}
