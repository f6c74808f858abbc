// Puts the page together, and shows what the address names.

import { startSession } from "./actions.js";
import { connection } from "./api.js";
import { fill, h } from "./dom.js";
import { button, closeModals } from "./forms.js";
import { keepsDigits } from "./json.js";
import { OVERVIEWS } from "./overviews.js";
import { currentRoute, link, takeToken } from "./route.js";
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
  connection.addEventListener("lost", () =>
    fill(notice, "The server does not answer. Reconnecting…"),
  );
  connection.addEventListener("restored", () => fill(notice));
  return notice;
}

function start() {
  /** @type {ReturnType<typeof sessionPage> | undefined} */
  let page;
  /** @type {string | undefined} */
  let place;
  let leaving = new AbortController();
  const main = h("main", { tabindex: -1 });
  const list = sessionList(
    () => page?.refresh(),
    () => page?.parents() ?? [],
  );

  function navigate() {
    const token = takeToken();
    if (token) {
      keepToken(token);
    }
    const route = currentRoute();
    const { session, view } = route;
    const overview = session ? undefined : OVERVIEWS.get(view);
    if (place !== link({ session, view })) {
      place = link({ session, view });
      closeModals();
      leaving.abort();
      leaving = new AbortController();
      page = session ? sessionPage(session, leaving.signal, list.refresh) : undefined;
      fill(main, page?.element ?? overview?.page(leaving.signal) ?? welcome());
    }
    page?.show(route);
    list.choose(route);
    const name = session ?? overview?.name;
    document.title = name ? `${name} · Perdure` : "Perdure";
    document.body.classList.toggle("has-page", Boolean(name));
  }

  const skip = h("button", { class: "skip", onclick: () => main.focus() }, "Skip the list");
  fill(document.body, h("div", { class: "app" }, skip, list.element, main), signIn);
  document.body.append(connectionNotice());
  window.addEventListener("hashchange", () => {
    navigate();
    main.focus();
  });
  navigate();
}

if (keepsDigits) {
  start();
} else {
  takeToken();
  fill(document.body, empty("This browser would round large numbers in JSON. Use a newer one."));
}
