// Places the steps of a plan in columns, each to the right of all that it needs.

/** @import { Step } from "./types.js" */

/**
 * A slot holds a step, or is a lane in which a step's edges cross a column without touching a box.
 * @typedef {{id: string, step?: Step, column: number, from: Slot[], y: number}} Slot
 */

export const BOX_HEIGHT = 72;
const LANE_HEIGHT = 4;
const GAP = 10;

/**
 * @param {Step[]} steps Needs that are not among them are ignored.
 * @returns {Slot[][]}
 */
function inColumns(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  /** @type {Slot[][]} */
  const columns = [];
  /** @type {Map<string, Slot[]>} A step's slot, then its lanes. */
  const tracks = new Map();

  /** @param {Omit<Slot, "y">} slot */
  function add(slot) {
    const placed = { ...slot, y: 0 };
    (columns[slot.column] ??= []).push(placed);
    return placed;
  }

  /** @type {(track: Slot[], column: number) => Slot} */
  function extend(track, column) {
    const [{ id, column: first }] = track;
    while (first + track.length <= column) {
      track.push(add({ id, column: first + track.length, from: track.slice(-1) }));
    }
    return track[column - first];
  }

  /** @type {(step: Step) => Slot[]} */
  function trackOf(step) {
    let track = tracks.get(step.id);
    if (!track) {
      const needed = step.needs.flatMap((id) => byId.get(id) ?? []).map(trackOf);
      const column = Math.max(-1, ...needed.map(([slot]) => slot.column)) + 1;
      const from = needed.map((other) => extend(other, column - 1));
      track = [add({ id: step.id, step, column, from })];
      tracks.set(step.id, track);
    }
    return track;
  }

  steps.forEach(trackOf);
  return columns;
}

/** @param {Slot} slot */
const heightOf = (slot) => (slot.step ? BOX_HEIGHT : LANE_HEIGHT);

/** @param {Slot} slot */
const pull = ({ from }) => from.reduce((sum, other) => sum + other.y, 0) / (from.length || 1);

/**
 * `y` is the middle of a slot. Each goes level with what it comes from, as far as there is room.
 * @param {Step[]} steps
 */
export function layOut(steps) {
  const columns = inColumns(steps);
  let height = 0;
  for (const column of columns) {
    let free = 0;
    column.sort((a, b) => pull(a) - pull(b) || heightOf(b) - heightOf(a));
    for (const slot of column) {
      const level = Math.min(...slot.from.map((other) => other.y));
      slot.y = Math.max(free + heightOf(slot) / 2, slot.from.length ? level : 0);
      free = slot.y + heightOf(slot) / 2 + GAP;
    }
    height = Math.max(height, free - GAP);
  }
  return { slots: columns.flat(), columns: columns.length, height };
}
