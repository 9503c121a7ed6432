// What the reader has chosen, and who draws it.
import { data, isComparison, layerNamed } from "./data.js";

export const sliceCount = data.timeline?.slices ?? 1;

export const state = {
  /** A layer's name; in a comparison, what a frame's width shows. */
  measure: isComparison ? "change" : (layerNamed(data.measure) ?? data.layers[0]).name,
  unit: data.byCount ? "blocks" : "bytes",
  split: data.by === "process" || data.by === "thread" ? data.by : "all",
  inverted: data.inverted,
  rows: data.by === "stack" ? "line" : data.by,
  search: "",
  /** The range is the slices from `from` up to, but not including, `to`. */
  from: 0,
  to: sliceCount,
};

/** @typedef {keyof typeof state} Choice */

/** @type {{choices: Choice[], draw: () => void}[]} */
const watchers = [];

/**
 * Calls `draw` now, and after any of these choices changes.
 * @param {Choice[]} choices
 * @param {() => void} draw
 */
export function watch(choices, draw) {
  watchers.push({ choices, draw });
  draw();
}

/** @param {Partial<typeof state>} wanted */
export function choose(wanted) {
  const old = { ...state };
  Object.assign(state, wanted);
  for (const { choices, draw } of watchers) {
    if (choices.some((choice) => state[choice] !== old[choice])) draw();
  }
}

export const isWholeRun = () => state.from === 0 && state.to === sliceCount;

/** @param {number} time */
export const isInRange = (time) =>
  (!state.from || time >= sliceTime(state.from)) &&
  (state.to === sliceCount || time < sliceTime(state.to));

/** When a slice begins; after the last, when the report ends. @param {number} slice */
export function sliceTime(slice) {
  const { start = 0, end = 0, sliceLength = 0 } = data.timeline ?? {};
  return slice < sliceCount ? start + slice * sliceLength : end;
}
