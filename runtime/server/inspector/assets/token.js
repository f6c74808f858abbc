// The bearer token. It is kept for this tab only, and asked for when there is none that works.

import { fill, h } from "./dom.js";
import { tabStorage } from "./storage.js";

const KEY = "perdure-token";

/** @type {((token: string) => void)[]} */
const waiting = [];

const input = h("input", {
  type: "password",
  required: true,
  autocomplete: "off",
});
const refusal = h("p", { class: "refusal", role: "alert" });

// It opens over whatever is on the page, so that a form which is half typed is still there after it.
export const signIn = h(
  "dialog",
  { class: "sign-in", "aria-label": "Sign in", closedby: "none" },
  h(
    "form",
    {
      onsubmit: (event) => {
        event.preventDefault();
        keepToken(input.value.trim());
      },
    },
    h("h1", { class: "brand" }, h("img", { src: "/assets/icon.svg", alt: "" }), "Perdure"),
    h(
      "p",
      { class: "muted" },
      "Paste the token that ",
      h("code", {}, "perdure serve"),
      " printed, or the value of ",
      h("code", {}, "PERDURE_TOKEN"),
      ".",
    ),
    h("label", { class: "field" }, h("span", {}, "Token"), input),
    refusal,
    h("button", { class: "primary" }, "Open the inspector"),
  ),
);

/** @param {string} token */
export function keepToken(token) {
  tabStorage.set(KEY, token);
  input.value = "";
  signIn.close();
  waiting.splice(0).forEach((resolve) => resolve(token));
}

/** @param {string} token */
export function forgetToken(token) {
  if (tabStorage.get(KEY) === token) {
    tabStorage.remove(KEY);
    fill(refusal, "The server refused the token. Unless one is set, each start makes a new one.");
  }
}

/** @returns {Promise<string>} */
export async function currentToken() {
  const token = tabStorage.get(KEY);
  if (token) {
    return token;
  }
  if (!signIn.open) {
    signIn.showModal();
  }
  return new Promise((resolve) => waiting.push(resolve));
}
