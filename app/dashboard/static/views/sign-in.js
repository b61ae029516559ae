// Takes an API key.

import { h } from "../elements/dom.js";
import { reload } from "../frame/signals.js";
import { session, signIn } from "../service/session.js";

export function signInForm() {
  function onsubmit(event) {
    event.preventDefault();
    signIn(document.getElementById("api-key").value.trim());
    reload();
  }
  return h("form", { class: "card sign-in", onsubmit },
    h("h1", { tabindex: "-1" }, "Sign in"),
    h("p", { class: "muted" }, "Whoever runs this service can give you a key. It is kept in this tab only."),
    h("label", { for: "api-key" }, "API key"),
    h("input", { id: "api-key", type: "password", required: true, autocomplete: "off", "aria-describedby": "refusal" }),
    h("p", { id: "refusal", class: "bad", role: "alert" }, session.refusal),
    h("button", { class: "solid" }, "Sign in"),
  );
}
