// Who is signed in, and what their key may do.

import { withdrawQuestion } from "../frame/confirmation.js";
import { signals } from "../frame/signals.js";
import { apiKey, forgetReplies } from "./api.js";

const ROLES = ["read", "ingest", "admin"];

export const session = { caller: null, needsKey: false, refusal: null };

export const may = (role) => ROLES.indexOf(session.caller?.role) >= ROLES.indexOf(role);
export const maySee = (system) => [null, system].includes(session.caller?.system);

export function admit(caller) {
  Object.assign(session, { caller, needsKey: false, refusal: null });
}

export function signOut(refusal = null) {
  withdrawQuestion();
  apiKey.clear();
  forgetReplies();
  signals.dispatchEvent(new Event("signout"));
  Object.assign(session, { caller: null, needsKey: true, refusal });
}

export function signIn(key) {
  // Anything else cannot be sent in a header.
  if (/^[!-~]+$/.test(key)) apiKey.set(key);
  else signOut("A key is printable ASCII without blanks.");
}
