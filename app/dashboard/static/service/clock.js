// The service's time, so that ages and rates are right on a machine whose clock is not.

const TOLERANCE_MS = 5000; // A Date header is only good to a second or two.

let skew = 0;

export function synchronise(dateHeader) {
  const difference = Date.parse(dateHeader) - Date.now();
  if (!Number.isNaN(difference)) skew = Math.abs(difference) > TOLERANCE_MS ? difference : 0;
}

/** Both moments are in ISO 8601. Without an `end`, the span lasts until now. */
export function secondsBetween(start, end) {
  return Math.max(0, ((end ? Date.parse(end) : Date.now() + skew) - Date.parse(start)) / 1000);
}
