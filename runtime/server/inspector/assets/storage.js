// What this tab remembers across a reload. What is too large for that lasts only until then.

/** @type {Map<string, string>} */
const overflow = new Map();

export const tabStorage = {
  /** @param {string} name */
  get: (name) => overflow.get(name) ?? sessionStorage.getItem(name),
  /**
   * @param {string} name
   * @param {string} value
   */
  set(name, value) {
    tabStorage.remove(name);
    try {
      sessionStorage.setItem(name, value);
    } catch {
      overflow.set(name, value);
    }
  },
  /** @param {string} name */
  remove(name) {
    overflow.delete(name);
    sessionStorage.removeItem(name);
  },
};
