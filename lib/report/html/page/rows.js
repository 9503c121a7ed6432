// Which line, function, module, process or thread each frame and cell belongs to.
import { cellThread, data, firstAlike, frames, stackFrame, stackParent } from "./data.js";
import { state } from "./state.js";
import { placeText } from "./units.js";

/** @param {import("./data.js").Frame} frame */
const moduleOf = (frame) => frame.module || frame.file || "[no module]";

/** @type {Record<string, (frame: import("./data.js").Frame) => string>} */
const ROW_KEYS = {
  line: (frame) => `${frame.label}\n${frame.file}\n${frame.line}`,
  function: (frame) => `${frame.label}\n${frame.file}`,
  module: moduleOf,
  graph: (frame) => ROW_KEYS[frame.python ? "line" : "function"](frame),
};

/** @param {string} kind */
export const isOwnerKind = (kind) => kind === "process" || kind === "thread";

/** @type {Record<string, Int32Array>} */
const frameRows = {};

/** For each frame, the first that is in the same row. @param {string} kind */
export const rowsOfFrames = (kind) => (frameRows[kind] ??= firstAlike(frames, ROW_KEYS[kind]));

export const joinsAllLines = () => state.rows === "function";

/** The graph joins the lines of a native function. It keeps Python's apart, unless rows are functions. */
export const graphFrames = () => rowsOfFrames(joinsAllLines() ? "function" : "graph");

/** @type {(kind: string, cell: number) => number} */
export const ownerOf = (kind, cell) =>
  kind === "thread" ? cellThread[cell] : data.threads[cellThread[cell]][1];

/** @type {(kind: string, row: number) => {label: string, place: string}} */
export function rowName(kind, row) {
  if (kind === "thread") return { label: data.threads[row][0], place: "" };
  if (kind === "process") return { label: data.processes[row], place: "" };
  if (kind === "module") return { label: moduleOf(frames[row]), place: "" };
  return { label: frames[row].label, place: placeText(frames[row], kind === "line") };
}

/** For each stack, the innermost part of it that ends in a marked frame, or 0. @param {boolean[]} marked */
export function innermostMarked(marked) {
  const found = new Int32Array(stackParent.length);
  for (let stack = 1; stack < found.length; stack++) {
    found[stack] = marked[stackFrame[stack]] ? stack : found[stackParent[stack]];
  }
  return found;
}
