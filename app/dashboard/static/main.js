// Wires the page: loads the view that the address names, draws it, and keeps it fresh.
//
// A view is a module with `title(params)`, `load(params)`, `draw(data, params)` and, optionally, `isLive(data)`.

import { h, render } from "./elements/dom.js";
import { empty, heading } from "./elements/parts.js";
import { withdrawQuestion } from "./frame/confirmation.js";
import { keepPlace } from "./frame/focus.js";
import { focusSearchOnSlash, masthead } from "./frame/masthead.js";
import { announce, followRun, followsRun, notices } from "./frame/notices.js";
import { currentRoute, to } from "./frame/routes.js";
import { signals } from "./frame/signals.js";
import { apiKey, forgetReplies, get, Refused, Unreachable } from "./service/api.js";
import { admit, session, signOut } from "./service/session.js";
import * as events from "./views/events.js";
import * as importing from "./views/import.js";
import * as overview from "./views/overview.js";
import * as records from "./views/records.js";
import * as run from "./views/run.js";
import * as runs from "./views/runs.js";
import * as search from "./views/search.js";
import { signInForm } from "./views/sign-in.js";

const VIEWS = { events, importing, overview, records, run, runs, search };
const LIVE_MS = 1000;
const IDLE_MS = 3000;

let route = currentRoute();
let shown = null; // It is {data, at} or {refusal}, once the view has loaded.
let outage = null;
let wantsFocus = false;
let turn = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const view = VIEWS[route.name];
  if (session.needsKey && !apiKey.get()) return drawSignedOut();
  try {
    // The caller is read each time, since a restart can change a key's role.
    const caller = await get(["caller"]);
    if (mine !== turn) return;
    wantsFocus ||= session.needsKey;
    admit(caller);
    await followRun();
    const data = await view?.load(route.params);
    if (mine !== turn) return;
    shown = view ? { data, at: new Date() } : { refusal: "The status page has no view at this address." };
    outage = null;
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) {
      signOut(apiKey.get() && "The service does not accept that key.");
      return drawSignedOut();
    }
    noteFailure(error);
  }
  const isLive = !outage && (followsRun() || (shown?.data && view.isLive?.(shown.data)));
  timer = setTimeout(() => document.hidden || refresh(), isLive ? LIVE_MS : IDLE_MS);
  draw();
}

function noteFailure(error) {
  if (error instanceof Refused && error.status < 500) {
    shown = { refusal: error.message };
    outage = null;
  } else {
    const headline = error instanceof Unreachable ? "Meadow Bridge cannot be reached." : "This view could not be loaded.";
    const stale = shown?.at ? ` What you see is from ${shown.at.toLocaleTimeString()}.` : "";
    outage = { headline, detail: `${error.message}${stale} The page keeps trying.` };
  }
}

function drawSignedOut() {
  shown = outage = null;
  withdrawQuestion();
  announce(null);
  document.getElementById("api-key").select();
}

function draw() {
  const restoreFocus = keepPlace();
  const title = session.needsKey ? "Sign in" : (VIEWS[route.name]?.title(route.params) ?? "Not found");
  document.title = `${title} · Meadow Bridge`;
  document.body.classList.toggle("stale", Boolean(outage && shown));
  render(document.getElementById("masthead"), masthead(route));
  render(document.getElementById("notices"), notices(outage));
  render(document.getElementById("view"), session.needsKey ? signInForm() : content());
  if (!shown) return;
  if (wantsFocus) document.querySelector("h1").focus({ preventScroll: true });
  else restoreFocus();
  wantsFocus = false;
}

function content() {
  if (!shown) return h("p", { class: "loading muted" }, outage ? "Nothing to show until the service answers." : "Loading…");
  if (shown.data) return VIEWS[route.name].draw(shown.data, route.params);
  const back = h("p", null, h("a", { href: to.overview() }, "Go to the overview"));
  return [heading("Nothing to show"), h("div", { class: "card" }, empty(shown.refusal, back))];
}

addEventListener("hashchange", () => {
  route = currentRoute();
  shown = null;
  wantsFocus = true;
  forgetReplies();
  withdrawQuestion();
  announce(null);
  scrollTo(0, 0);
  refresh();
});
addEventListener("keydown", focusSearchOnSlash);
// Someone who has moved on while a view loads keeps their place.
addEventListener("focusin", () => (wantsFocus = false));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
signals.addEventListener("redraw", draw);
signals.addEventListener("reload", refresh);
draw();
refresh();
