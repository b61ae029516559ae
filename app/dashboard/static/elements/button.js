// A button that acts. It is absent for a key whose role may not press it.

import { announce } from "../frame/notices.js";
import { reload } from "../frame/signals.js";
import { Unreachable } from "../service/api.js";
import { may } from "../service/session.js";
import { h } from "./dom.js";

export function button(role, label, props, act) {
  // A pressed button is not made `disabled`, which would drop the keyboard's focus.
  async function onclick({ currentTarget: pressed, detail: clicks }) {
    // By the second click of a double click, another button may have taken the first one's place.
    if (pressed.ariaDisabled || clicks > 1) return;
    pressed.ariaDisabled = "true";
    try {
      await act();
    } catch (error) {
      const outcome = error instanceof Unreachable ? "got no reply from the service, and may or may not have happened." : `failed. ${error.message}`;
      announce({ failure: `“${label}” ${outcome}` });
    } finally {
      pressed.ariaDisabled = null;
      reload();
    }
  }
  return may(role) && h("button", { ...props, key: label, onclick }, label);
}
