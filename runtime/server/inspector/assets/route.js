// What is shown lives in the fragment, so that it can be linked to and survives a reload.

/** @typedef {{session?: string, turn?: number, tab?: string}} Route No turn means the latest. */

/** @returns {Route} */
export function currentRoute() {
  const { session, turn, tab } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { session, turn: /^[1-9]\d{0,8}$/.test(turn) ? Number(turn) : undefined, tab };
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
