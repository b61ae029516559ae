// Whether each system's Meadow answers. A silent one takes seconds to say so, so no view waits for this.

import { redraw } from "../frame/signals.js";
import { get } from "./api.js";

const FRESH_MS = 3000;
const STALE_MS = 20_000;

let latest = { statuses: {}, at: -Infinity };
let isAsking = false;

export const meadowOf = (system) => (performance.now() < latest.at + STALE_MS ? latest.statuses[system] : undefined);

export async function probe() {
  if (isAsking || performance.now() < latest.at + FRESH_MS) return;
  isAsking = true;
  // The view's own calls report an unreachable service or a refused key.
  latest = { statuses: await get(["meadow"]).catch(() => ({})), at: performance.now() };
  isAsking = false;
  redraw();
}
