// Whether each system's Meadow answers. A silent one takes seconds to say so, so no view waits for this.

import { get } from "./api.js";
import { redraw } from "./signals.js";

const FRESH_MS = 5000;

const probes = new Map();
let queue = Promise.resolve(); // One at a time, or silent servers would take all of the browser's connections.

export const meadowOf = (system) => probes.get(system)?.status;

export function probe(system) {
  const known = probes.get(system) ?? { dueAt: 0 };
  if (performance.now() < known.dueAt) return;
  probes.set(system, { ...known, dueAt: Infinity });
  queue = queue.then(async () => {
    // The view's own calls report an unreachable service or a refused key.
    const status = await get(["systems", system, "meadow"]).catch(() => undefined);
    probes.set(system, { status, dueAt: performance.now() + FRESH_MS });
    redraw();
  });
}
