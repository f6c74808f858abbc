// The bearer token. It is kept for this tab only, and asked for when there is none that works.

import { fill, h } from "./dom.js";

const KEY = "perdure-token";

/** @type {((token: string) => void)[]} */
const waiting = [];

const input = h("input", {
  type: "password",
  required: true,
  autocomplete: "off",
});
const refusal = h("p", { class: "refusal", role: "alert" });

export const signIn = h(
  "main",
  { class: "sign-in" },
  h(
    "form",
    {
      class: "card",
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
  sessionStorage.setItem(KEY, token);
  input.value = "";
  document.body.classList.remove("signed-out");
  waiting.splice(0).forEach((resolve) => resolve(token));
}

/** @param {string} token */
export function forgetToken(token) {
  if (sessionStorage.getItem(KEY) === token) {
    sessionStorage.removeItem(KEY);
    fill(refusal, "The server refused the token. Unless one is set, each start makes a new one.");
  }
}

/** @returns {Promise<string>} */
export async function currentToken() {
  const token = sessionStorage.getItem(KEY);
  if (token) {
    return token;
  }
  document.querySelector("dialog")?.close(); // It would keep the focus from the form.
  document.body.classList.add("signed-out");
  input.focus();
  return new Promise((resolve) => waiting.push(resolve));
}
