// Files that the page hands to its user.

import { stringify } from "../service/json.js";

const GRACE_MS = 60_000;
const PLAIN_NUMBER = /^[-+]?[\d.,]{1,11}$/;
// A spreadsheet would run these as formulas, drop their zeros or digits, or take them for dates.
const AT_RISK = /^\s*[-+=@]|^[\t\r]|^0\d+$|^\d{12,}$|^\d+(?:[-/]|e\+?)\d+$/i;

export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), GRACE_MS);
}

export const asText = (value) => (typeof value === "string" ? value : (value ?? null) === null ? "" : stringify(value));

/** A cell at risk is written as ="007", which a spreadsheet shows as that text, and which an upload reads as it. */
export function csv(rows) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const kept = (text) => (AT_RISK.test(text) && !(/^-/.test(text) && PLAIN_NUMBER.test(text)) ? `=${quoted(text)}` : text);
  const cell = (text) => (/[",;\t|\r\n]/.test(text) ? quoted(text) : text);
  return `\ufeff${rows.map((row) => `${row.map(asText).map(kept).map(cell).join(",")}\r\n`).join("")}`;
}
