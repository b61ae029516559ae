// Asks before something that cannot be undone. Escape and the button that has the focus both mean no.
// The second half of the double click that opened the question does not answer it.

import { h, render } from "../elements/dom.js";

export function confirmed(question, consequence, verb) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  dialog.setAttribute("aria-describedby", "consequence");
  render(dialog, [
    h("h2", { id: "question" }, question),
    h("p", { id: "consequence" }, consequence),
    h("div", { class: "actions" },
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Go back"),
      h("button", { class: "danger solid", onclick: ({ detail: clicks }) => clicks > 1 || dialog.close("yes") }, verb),
    ),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** A question must not outlive the view that it is about. */
export function withdrawQuestion() {
  document.querySelector("dialog[open]")?.close();
}
