// Each view's address. It is all in the fragment, so the page works under any path prefix.

import { queryString } from "../service/api.js";

const PATTERNS = {
  overview: /^\/?$/,
  runs: /^\/runs$/,
  run: /^\/runs\/(?<id>\w+)$/,
  records: /^\/systems\/(?<system>[^/]+)\/entities\/(?<entity>[^/]+)$/,
  events: /^\/systems\/(?<system>[^/]+)\/events$/,
  search: /^\/search$/,
  importing: /^\/import$/,
};

export const to = {
  overview: () => "#/",
  importing: (query) => `#/import${queryString(query)}`,
  runs: (query) => `#/runs${queryString(query)}`,
  run: (id, query) => `#/runs/${id}${queryString(query)}`,
  records: (system, entity, query) =>
    `#/systems/${encodeURIComponent(system)}/entities/${encodeURIComponent(entity)}${queryString(query)}`,
  events: (system, query) => `#/systems/${encodeURIComponent(system)}/events${queryString(query)}`,
  search: (query) => `#/search${queryString(query)}`,
  /** This finds one record, and leaves out those whose ID happens to equal its key. */
  record: (system, entity, key) => to.search({ key, system, entity }),
};

export function currentRoute() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  for (const [name, pattern] of Object.entries(PATTERNS)) {
    const match = pattern.exec(path);
    if (!match) continue;
    try {
      const named = Object.entries(match.groups ?? {}).map(([part, text]) => [part, decodeURIComponent(text)]);
      // An empty filter is no filter, except that an empty `field` selects the problems that have none.
      const given = [...new URLSearchParams(query)].filter(([part, text]) => text || part === "field");
      return { name, params: Object.fromEntries([...given, ...named]) };
    } catch {
      break; // The address has a broken escape.
    }
  }
  return { name: "unknown", params: {} };
}

export function go(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
