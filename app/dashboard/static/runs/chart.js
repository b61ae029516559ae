// Bars of outcomes. Each outcome has a pattern and a fixed place in the bar, so none depends on colour.

import { h } from "../elements/dom.js";
import { capitalised, compact } from "../elements/format.js";
import { sign } from "../elements/parts.js";
import { to } from "../frame/routes.js";
import { shares, stateOf, summary } from "./outcomes.js";

export const CHARTED_RUNS = 12;

export function bar(counts) {
  const present = Object.entries(shares(counts)).filter(([, count]) => count);
  return h("span", { class: "bar", "aria-hidden": "true" },
    present.map(([name, count]) => h("span", { key: name, class: `fill ${name}`, "--share": count })),
  );
}

export function legend(names = {}) {
  return h("ul", { class: "legend", "aria-hidden": "true" },
    ["done", "waiting", "failed", "remaining"].map((name) =>
      h("li", null, h("span", { class: `fill ${name}` }), capitalised(names[name] ?? name)),
    ),
  );
}

/** `runs` come newest first. Heights follow the square root of the total, so small runs show beside large ones. */
export function chart(runs) {
  const largest = Math.max(1, ...runs.map((run) => run.counts.total));
  return h("figure", null,
    h("ol", { class: "chart", "aria-label": "Outcomes of recent runs, oldest first", "--slots": CHARTED_RUNS },
      runs.toReversed().map((run) => column(run, Math.sqrt(run.counts.total / largest))),
    ),
    h("figcaption", null, legend()),
  );
}

function column(run, height) {
  const label = `${capitalised(stateOf(run))}, ${new Date(run.created_at).toLocaleString()}: ${summary(run)}`;
  return h("li", { key: run.id },
    h("a", { href: to.run(run.id), title: label, "aria-label": label, "--height": height },
      h("span", { class: "total" }, compact(run.counts.total)),
      bar(run.counts),
      sign(run.state),
    ),
  );
}
