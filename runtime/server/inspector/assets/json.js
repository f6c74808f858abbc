// JSON in which numbers keep their digits. A double would turn 18446744073709551617 into another
// number, and a person would approve one amount and send another.

const { rawJSON, isRawJSON } = /** @type {any} */ (JSON);

export const keepsDigits = rawJSON !== undefined;

/**
 * A number that would not be written back as it came is an opaque value, for `stringify`.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keep = (_key, value, context) =>
    typeof value === "number" && String(value) !== context?.source
      ? rawJSON(context?.source)
      : value;
  return JSON.parse(text, keep);
}

/** @param {unknown} value */
export const stringify = (value) => JSON.stringify(value, null, 2);

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isRawJSON(value);

/**
 * Arguments are stored as they arrived, which need not be JSON.
 * @param {string} text
 */
export function parseOrKeep(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/**
 * What a person typed where an object is wanted.
 * @param {string} text
 * @param {string} what
 */
export function parseObject(text, what) {
  const value = parseOrKeep(text);
  if (!isObject(value)) {
    throw new Error(`${what} must be a JSON object`);
  }
  return value;
}
