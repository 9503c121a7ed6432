// What the reader has chosen, and who draws it.
import { LIFETIMES, data, isComparison, layerNamed } from "./data.js";

export const sliceCount = data.timeline?.slices ?? 1;

const ownerKinds = [
  ...(data.knowsProcesses ? ["process"] : []),
  ...(data.knowsThreads ? ["thread"] : []),
];

function listMeasures() {
  if (isComparison) return ["change", "before", "after"];
  if (!data.timeline) return [data.layers[0].name];
  const measures = ["peak", "resident", "leaked", "lost", "allocated", "temporary"];
  return [...measures.filter(layerNamed), ...(layerNamed("unfreed") ? ["lifetimes"] : [])];
}

/** The values of each choice that has only a few. */
export const OPTIONS = {
  measure: listMeasures(),
  life: ["all", ...LIFETIMES.map(({ key }) => key)],
  unit: ["bytes", "blocks"],
  split: ["all", ...ownerKinds],
  rows: ["line", "function", "module", ...ownerKinds],
  trend: isComparison ? ["all", "grew", "shrank"] : ["all"],
  theme: ["system", "light", "dark"],
};

/** How the page opens. */
export const FIRST_STATE = {
  /** In a comparison, what a frame's width shows. */
  measure: OPTIONS.measure.includes(data.measure) ? data.measure : OPTIONS.measure[0],
  life: "all",
  unit: data.byCount ? "blocks" : "bytes",
  split: ownerKinds.includes(data.by) ? data.by : "all",
  inverted: data.inverted,
  rows: data.by === "stack" ? "line" : data.by,
  /** Which changes the table lists. */
  trend: "all",
  /** The column that orders the table, if not the unit's. */
  sort: "",
  reversed: false,
  search: "",
  /** "KIND.ID" of the row whose stacks the graph keeps to. */
  only: "",
  /** "CELL.DEPTH": a cell whose stack has the frame, and how deep. That lasts through any range. */
  zoom: "",
  /** The range is the slices from `from` up to, but not including, `to`. */
  from: 0,
  to: sliceCount,
  theme: "system",
};

export const state = { ...FIRST_STATE };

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

/** Changes the view, but is no step of the browser's history. @param {Partial<typeof state>} wanted */
export function preview(wanted) {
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
