// How the parts ask the page for a new look without importing it.

export const signals = new EventTarget();

/** Draw again from what is known. */
export const redraw = () => signals.dispatchEvent(new Event("redraw"));

/** Ask the service now. */
export const reload = () => signals.dispatchEvent(new Event("reload"));
