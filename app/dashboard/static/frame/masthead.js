// The bar at the top: navigation, search and sign-out.

import { h } from "../elements/dom.js";
import { may, session, signOut } from "../service/session.js";
import { go, to } from "./routes.js";
import { reload } from "./signals.js";

export function masthead(route) {
  const { caller } = session;
  const link = (name, label) => h("a", { href: to[name](), "aria-current": route.name === name && "page" }, label);
  return [
    h("button", { class: "skip", onclick: () => document.querySelector("h1")?.focus() }, "Skip to content"),
    h("span", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "", width: 26, height: 26 }), "Meadow Bridge"),
    caller && [
      h("nav", { "aria-label": "Main" }, link("overview", "Overview"), link("runs", "Runs"), may("ingest") && link("importing", "Import"), h("a", { href: "docs" }, "API")),
      searchForm(route.name === "search" ? (route.params.q ?? route.params.key) : null),
      caller.keys_required && h("span", { class: "caller" },
        h("span", { class: "muted" }, `Role: ${caller.role}`, caller.system && ` in ${caller.system}`),
        h("button", { class: "small", onclick: leave }, "Sign out"),
      ),
    ],
  ];
}

export function focusSearchOnSlash(event) {
  const box = document.getElementById("search");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !box || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  box.focus();
  box.select();
}

function searchForm(text) {
  function onsubmit(event) {
    event.preventDefault();
    go(to.search({ q: document.getElementById("search").value }));
  }
  const label = "Key, GUID or ID";
  return h("form", { role: "search", onsubmit },
    h("input", {
      key: text ?? "", // A new search gets a new box, since one that has been typed in ignores `value`.
      value: text,
      id: "search",
      type: "search",
      placeholder: label,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      "aria-label": label,
      "aria-keyshortcuts": "/",
    }),
    h("button", null, "Find"),
  );
}

function leave() {
  signOut();
  reload();
}
