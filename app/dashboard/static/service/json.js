// JSON whose numbers keep their digits: 12345678901234567890 and 1.10 are shown as they were posted.

export const keepsDigits = typeof JSON.rawJSON === "function";

export function parse(text) {
  if (!keepsDigits) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export function stringify(value) {
  return JSON.stringify(value, null, 2);
}

/** A parsed number may have been kept as its text, on which arithmetic does not work. */
export function toNumber(value) {
  return Number(stringify(value));
}
