// What stands above the view: trouble with the service, and the result of the last button.

import { h } from "../elements/dom.js";
import { isOpen, kindOf, stateOf, summary } from "../runs/outcomes.js";
import { get } from "../service/api.js";
import { to } from "./routes.js";
import { redraw } from "./signals.js";

let latest = null; // It is one of {text}, {failure} and {run}.

export function announce(notice) {
  latest = notice;
  redraw();
}

export const followsRun = () => Boolean(latest?.run && isOpen(latest.run));

export async function followRun() {
  const followed = latest;
  if (followsRun()) followed.run = await get(["runs", followed.run.id]);
}

// The live regions are always there, since screen readers only announce changes inside one.
export function notices(outage) {
  return [
    h("div", { role: "alert" },
      outage && h("p", { class: "notice bad" }, h("span", null, h("strong", null, outage.headline), " ", outage.detail)),
      latest?.failure && dismissible("bad", latest.failure),
    ),
    h("div", { role: "status" },
      latest?.text && dismissible("", latest.text),
      latest?.run && dismissible(latest.run.state === "failed" ? "bad" : "", runLine(latest.run)),
    ),
  ];
}

function runLine(run) {
  return [
    h("a", { href: to.run(run.id) }, `${kindOf(run)} ${stateOf(run)}`),
    `: ${summary(run)}. `,
    run.error,
  ];
}

function dismissible(tone, content) {
  return h("p", { class: `notice ${tone}` },
    h("span", null, content),
    h("button", { class: "small", onclick: () => announce(null) }, "Dismiss"),
  );
}
