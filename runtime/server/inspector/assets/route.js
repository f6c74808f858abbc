// What is shown lives in the fragment, so that it can be linked to and survives a reload.

/**
 * A session, or else a `view` of the whole store. No turn means whichever is the latest.
 * @typedef {{session?: string, turn?: number, tab?: string, view?: string}} Route
 */

/** @returns {Route} */
export function currentRoute() {
  const named = new URLSearchParams(location.hash.slice(1));
  const { session, turn, tab, view } = Object.fromEntries(named);
  return { session, turn: /^[1-9]\d{0,8}$/.test(turn) ? Number(turn) : undefined, tab, view };
}

/** @param {Route} route */
export function link(route) {
  const pairs = Object.entries(route).filter(([, value]) => value);
  return `#${new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Changes the address without adding to the history, so that Back leaves the session.
 * @param {Route} route
 */
export const rewrite = (route) => history.replaceState(null, "", link(route));

/**
 * As a click on a link, but the new page is shown by the time this returns.
 * @param {Route} route
 */
export function go(route) {
  history.pushState(null, "", link(route));
  window.dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Takes the token out of the address, where it would be bookmarked and shared. */
export function takeToken() {
  // The server prints it as it is, so a plus sign is not a space.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token !== null) {
    rewrite(currentRoute());
  }
  return token;
}

/**
 * A subagent's session is named PARENT:CALL.
 * @param {string} id
 */
export const parentOf = (id) => id.slice(0, Math.max(0, id.lastIndexOf(":")));

/** @type {(id: string) => string[]} */
export const ancestorsOf = (id) =>
  parentOf(id) ? [...ancestorsOf(parentOf(id)), parentOf(id)] : [];
