// The lines that differ between two texts, by Myers's algorithm.

/** @typedef {{sign: " " | "-" | "+", text: string, before?: number, after?: number}} Line */

// Time and memory grow with the square of the edits. Past this many, all is shown as replaced.
const MOST_EDITS = 2000;
const CONTEXT = 3;

/**
 * Each line keeps its end, so that a missing last one is a difference.
 * @param {string} text
 * @returns {string[]}
 */
const linesOf = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/**
 * Whether a diagonal is best reached by adding a line, from the row of one edit fewer.
 * A row holds the furthest x on each diagonal from -edits to edits, in steps of two.
 * @param {Int32Array} previous
 * @param {number} index
 */
const adds = (previous, index) =>
  index === 0 || (index < previous.length && previous[index - 1] < previous[index]);

/**
 * @param {string[]} a
 * @param {string[]} b
 * @returns {string} One sign for each line of the diff.
 */
function signsOf(a, b) {
  /** @type {Int32Array[]} */
  const rows = [];
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    const previous = rows.at(-1) ?? Int32Array.of(0);
    const row = new Int32Array(edits + 1);
    rows.push(row);
    for (let index = 0; index <= edits; index++) {
      const k = 2 * index - edits;
      let x = adds(previous, index) ? previous[index] : previous[index - 1] + 1;
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) {
        x++;
      }
      row[index] = x;
      if (x >= a.length && x - k >= b.length) {
        return traceBack(rows, index);
      }
    }
  }
  return "-".repeat(a.length) + "+".repeat(b.length);
}

/**
 * @param {Int32Array[]} rows
 * @param {number} index Where the last row reached the end.
 */
function traceBack(rows, index) {
  let signs = "";
  for (let edits = rows.length - 1; edits > 0; edits--) {
    const previous = rows[edits - 1];
    const added = adds(previous, index);
    const start = added ? previous[index] : previous[index - 1] + 1;
    signs = (added ? "+" : "-") + " ".repeat(rows[edits][index] - start) + signs;
    index -= added ? 0 : 1;
  }
  return " ".repeat(rows[0][0]) + signs;
}

/**
 * @param {string} before
 * @param {string} after
 * @returns {Line[][]} Each run of changes, with a few unchanged lines around it.
 */
export function hunks(before, after) {
  const a = linesOf(before);
  const b = linesOf(after);
  const signs = signsOf(a, b);
  /** @type {Line[][]} */
  const found = [[]];
  let x = 0;
  let y = 0;
  for (let index = 0; index < signs.length; index++) {
    const sign = /** @type {Line["sign"]} */ (signs[index]);
    const text = sign === "+" ? b[y] : a[x];
    const line = {
      sign,
      text,
      before: sign === "+" ? undefined : ++x,
      after: sign === "-" ? undefined : ++y,
    };
    const hunk = found[found.length - 1];
    if (signs.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).trim()) {
      hunk.push(line);
    } else if (hunk.length > 0) {
      found.push([]);
    }
  }
  return found.filter((hunk) => hunk.length > 0);
}
