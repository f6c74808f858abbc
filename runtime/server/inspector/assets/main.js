// Puts the page together, and shows what the address names.

import { startSession } from "./actions.js";
import { connection } from "./api.js";
import { fill, h } from "./dom.js";
import { button } from "./forms.js";
import { keepsDigits } from "./json.js";
import { currentRoute, takeToken } from "./route.js";
import { sessionList } from "./session_list.js";
import { sessionPage } from "./session_page.js";
import { keepToken, signIn } from "./token.js";
import { empty } from "./widgets.js";

const welcome = () =>
  h(
    "div",
    { class: "welcome" },
    h("img", { src: "/assets/icon.svg", alt: "" }),
    h("h1", {}, "Choose a session"),
    h("p", { class: "muted" }, "See its plan, each turn, and exactly what the model was sent."),
    button("Start a session", startSession),
  );

function connectionNotice() {
  const notice = h("p", { class: "connection", role: "status" });
  connection.addEventListener("lost", () => fill(notice, "The server is away. Reconnecting…"));
  connection.addEventListener("restored", () => fill(notice));
  return notice;
}

function start() {
  /** @type {ReturnType<typeof sessionPage> | undefined} */
  let page;
  const main = h("main", { tabindex: -1 });
  const list = sessionList(
    (summaries) => page?.compare(summaries),
    () => page?.parents() ?? [],
  );

  function navigate() {
    const token = takeToken();
    if (token) {
      keepToken(token);
    }
    const route = currentRoute();
    if (!route.session || route.session !== page?.id) {
      page?.close();
      page = route.session ? sessionPage(route.session, list.refresh) : undefined;
      fill(main, page?.element ?? welcome());
    }
    page?.show(route);
    list.choose(route.session);
    document.title = route.session ? `${route.session} · Perdure` : "Perdure";
    document.body.classList.toggle("in-session", page !== undefined);
  }

  const skip = h("button", { class: "skip", onclick: () => main.focus() }, "Skip the list");
  fill(document.body, signIn, h("div", { class: "app" }, skip, list.element, main));
  document.body.append(connectionNotice());
  window.addEventListener("hashchange", () => {
    navigate();
    main.focus();
  });
  navigate();
  list.watch();
}

if (keepsDigits) {
  start();
} else {
  takeToken();
  fill(document.body, empty("This browser would round large numbers in JSON. Use a newer one."));
}
